#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/layouts/layout.h"

// Each built-in layout, and the parts of it that other layouts wrap.
namespace stage {

std::unique_ptr<Layout> accelerate_layout();
std::unique_ptr<Layout> dcp_layout();
std::unique_ptr<Layout> deepspeed_layout();
std::unique_ptr<Layout> keras_layout();
std::unique_ptr<Layout> lightning_layout();
std::unique_ptr<Layout> megatron_layout();
std::unique_ptr<Layout> model_layout();
std::unique_ptr<Layout> nemo_layout();
std::unique_ptr<Layout> orbax_layout();
std::unique_ptr<Layout> peft_layout();
std::unique_ptr<Layout> tensorflow_layout();
std::unique_ptr<Layout> torch_files_layout();
std::unique_ptr<Layout> trainer_layout();

// Whether there is a file of the weights that save_pretrained writes: whole, a shard or an index.
bool has_model_weights(const Entries& folder);
void inspect_model_weights(const Entries& folder, Inspector& inspector);
// The configuration and tokenizer files that are there.
void inspect_model_settings(const Entries& folder, Inspector& inspector);

// The adapters in `folder`: "" for its own, and the subfolder of each that has a name.
std::vector<std::string> adapters_in(const Entries& folder);
void inspect_adapter(const Entries& folder, Inspector& inspector);

bool has_dcp_files(const Entries& folder);
// Returns whether it holds an optimizer's state.
bool inspect_dcp(const Entries& folder, Inspector& inspector);

// The files that Accelerate writes for FSDP. Returns whether the weights are in shards.
bool has_fsdp_files(const Entries& folder);
bool inspect_fsdp(const Entries& folder, Inspector& inspector);

struct DeepSpeedFacts {
  bool is_zero3 = false;  // If so, the optimizer's files hold the only weights in the tag.
  bool gathers_weights = false;
  bool lacks_scheduler = false;
  std::int64_t ranks = 0;  // If it is recorded.
  PickleValue state;       // Of the first rank, with what the caller of DeepSpeed added.
};
// The tag `tag` of `folder`, and the `latest` beside it by which a loader finds it.
DeepSpeedFacts inspect_deepspeed(const Entries& folder, const std::string& tag,
                                 Inspector& inspector);

// Megatron's distributed format. Returns whether it holds an optimizer's state.
bool inspect_megatron_shards(const Entries& folder, Inspector& inspector);

// One .ckpt file or folder: the save that `inspector` is on.
void inspect_lightning(const Entries& path, Inspector& inspector);

}  // namespace stage
