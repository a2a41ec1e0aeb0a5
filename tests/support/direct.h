#pragma once

#include <string>

#include "core/tiers/context.h"
#include "core/tiers/read_settings.h"
#include "io/engine/scheduler.h"
#include "support/sandbox.h"
#include "support/silent_reporter.h"

namespace stage {

// A Context on the tiers and the spy of a Sandbox, for what is tested below the commands.
class Direct final : private SilentReporter {
 public:
  explicit Direct(Sandbox& site)
      : caller{.environment = {{"HOME", site / "home"},
                               {"WORK", site / "work"},
                               {"SCRATCH", site / "scratch"},
                               {"FAST", site / "fast"},
                               {"TMPDIR", site / "local"}},
               .user = current_user(),
               .working_folder = site.path(),
               .now = [] { return Time(std::chrono::system_clock::now()); }},
        engine(open_serial_engine(), site.spy),
        context(caller, read_settings(caller, std::nullopt, {}), scheduler, *this, false) {}

  Caller caller;
  SpyEngine engine;
  Scheduler scheduler{engine};
  Context context;
};

}  // namespace stage
