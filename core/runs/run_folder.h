#pragma once

#include <cstdint>
#include <string>

#include "core/locations/location.h"
#include "core/runs/run_id.h"
#include "core/tiers/context.h"

namespace stage {

// The run whose saves lie in the resolved `folder`: that folder, or the one above a folder that a
// trainer made for them.
std::string run_holding(Context& context, const std::string& folder);

// Ultralytics, SpeechBrain and Ray Train save into a subfolder of the output folder that their user
// knows. If `place` is such an output folder, this is that subfolder, and otherwise `place` itself.
Place run_inside(Context& context, Place place);

// run_holding(), in its present generation.
RunId run_id_holding(Context& context, const std::string& folder);

// For a save that is about to leave `folder`: keeps each run that it may count for from being taken
// for a new one, whatever becomes of its copies.
void remember_finished_save(Context& context, const std::string& folder, const std::string& name);

enum class Reserve : std::uint8_t { kNo, kYes };

// The folder for a run's copies under a tier's resolved `checkpoints`. The first run with a name
// gets that name, and later ones NAME@ID. A run keeps its folder when it is renamed.
std::string folder_for_run(Context& context, const std::string& checkpoints, const RunId& run,
                           Reserve reserve);

}  // namespace stage
