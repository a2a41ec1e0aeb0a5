#pragma once

#include <string>
#include <vector>

#include "core/export/input.h"

namespace stage {

// The tensors that DeepSpeed's get_fp32_state_dict_from_zero_checkpoint() gives for the tag at
// `folder`, and under ZeRO-1 also the frozen parameters, which that function loses. Without ZeRO's
// optimizer files, they are the tensors of the saved module.
std::vector<ModelTensor> read_deepspeed(const ExportInput& input, const std::string& folder);

}  // namespace stage
