#pragma once

#include <functional>

#include "core/tiers/context.h"

namespace stage {

struct ServiceRequest {
  Duration interval;
  Duration sweep_every;
  bool deletes_at_once = false;
  std::function<Settings()> read_settings;
  // Called before a sweep or a reload, so that their warnings are printed even if they were before.
  std::function<void()> start_afresh;
};

// Watches every tracked path and sweeps, until it throws Failure::kStopped. It follows `track` and
// `untrack` by itself, and reads the settings again whenever take_hangup() says so.
[[noreturn]] void serve(Context& context, const ServiceRequest& request);

}  // namespace stage
