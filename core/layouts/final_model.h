#pragma once

#include <optional>

#include "core/layouts/series.h"

// The model that a trainer saves when it has finished.
namespace stage {

// Finds a model that lies at the top of a run, beside the checkpoints in `scan`. Its members are
// only the files of the weights, the configuration and the tokenizer.
std::optional<FoundCheckpoint> model_at_top(const Entries& folder, const FolderScan& scan);

// Marks the checkpoints that are named "final", and the best.pt of a finished Ultralytics run.
void mark_final_checkpoints(const View& view, FolderSeries& found);

// Takes the mark off a final model if a checkpoint was saved after it. If that model lies at the
// top of its run, it is removed from the scan and noted as a leftover.
void settle_final_models(const View& view, FolderScan& scan);

// Whether a model's folder is also the output folder of a trainer, with logs or secrets in it.
bool is_trainers_output(const Entries& folder);

}  // namespace stage
