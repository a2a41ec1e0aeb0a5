#pragma once

#include <optional>
#include <string>

#include "core/tiers/context.h"
#include "policies/room.h"

namespace stage {

// The settings that decide how fast a copy is.
struct TrialSettings {
  std::string engine;
  TuningChoices tuning;
};

// All figures are per second. Writes are timed until they are durable.
struct Throughput {
  double bytes_written = 0;
  double bytes_read = 0;
  double small_files = 0;
};

// Writes large files, reads them back, and writes small files, all through a pipeline as a copy
// does. Each of the three phases stops after `span`, or at the size `most`. The files are left in
// the resolved `folder`, which must be empty.
Throughput run_trial(const Context& context, const std::string& folder,
                     const TrialSettings& settings, Duration span, Amount most);

}  // namespace stage
