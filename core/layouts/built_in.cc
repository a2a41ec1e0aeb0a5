#include "core/layouts/built_in.h"

namespace stage {

std::vector<std::unique_ptr<Layout>> built_in_layouts() {
  std::vector<std::unique_ptr<Layout>> layouts;
  // A layout comes before those that it wraps, and before those that would take its files' names.
  for (const auto make : {
           accelerate_layout,
           orbax_layout,
           nemo_layout,
           megatron_layout,
           deepspeed_layout,
           lightning_layout,
           dcp_layout,
           trainer_layout,
           tensorflow_layout,
           keras_layout,
           torch_files_layout,
           peft_layout,
           model_layout,
       }) {
    layouts.push_back(make());
  }
  return layouts;
}

}  // namespace stage
