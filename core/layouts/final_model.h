#pragma once

#include <optional>

#include "core/layouts/series.h"

// The model that a trainer saves when it has finished.
namespace stage {

// The model that lies at the top of a run, with the model's, the configuration's and the
// tokenizer's files alone. `run` has the saves that have been found there.
std::optional<Save> model_at_top(const Entries& folder, const Run& run);

// Marks the saves that are called final, and the best of a finished run of Ultralytics.
void mark_final_saves(const View& view, FolderSaves& found);

// A model is not final if a checkpoint was saved after it. One at the top of its run is then no
// save at all.
void settle_final_models(const View& view, Run& run);

// Whether a model's folder is also the output folder of a trainer, with logs or secrets in it.
bool is_trainers_output(const Entries& folder);

}  // namespace stage
