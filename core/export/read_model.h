#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/export/input.h"
#include "policies/model_part.h"

namespace stage {

struct SavedModel {
  std::string folder;  // The folder that holds its files.
  std::string stem;    // How its loader expects the names of the exported files to begin.
  std::vector<ModelTensor> tensors;  // In the order in which they were saved. They are not checked.
};

// Finds the model in a checkpoint, from its metadata alone. `key` is the value of --key: a part of
// the state, one of several saved states, or both as STATE:PART.
SavedModel read_model(const ExportInput& input, const std::optional<std::string>& key);

}  // namespace stage
