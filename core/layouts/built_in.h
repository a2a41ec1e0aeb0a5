#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/layouts/inspector.h"
#include "core/layouts/layout.h"

// The code of the built-in checks, and the parts of each that other checks use.
namespace stage {

void inspect_trainer(const Entries& own, Inspector& inspector);
void inspect_keras(const Entries& own, Inspector& inspector);
// `own` is one .ckpt file or folder.
void inspect_lightning(const Entries& own, Inspector& inspector);

void inspect_nemo(const Entries& own, Inspector& inspector);
void find_nemo(const Entries& folder, const Layout& layout, Run& run);

void inspect_tensorflow(const Entries& own, Inspector& inspector);
void find_tensorflow(const Entries& folder, const Layout& layout, Run& run);
// The checkpoint or the variables of a SavedModel that have this prefix.
void inspect_tensor_bundle(const Entries& folder, const std::string& prefix, Inspector& inspector);

void inspect_orbax(const Entries& own, Inspector& inspector);
// Whether the folder holds the arrays of one item.
bool is_orbax_tree(const Entries& folder);
void inspect_orbax_tree(const Entries& folder, Inspector& inspector);

// Whether the folder holds what save_pretrained writes, for a model or for a pipeline of Diffusers.
bool is_model(const Entries& folder);
// Serves for an adapter too.
void inspect_model_save(const Entries& own, Inspector& inspector);
// Whether there is a file of the weights that save_pretrained writes: whole, a shard or an index.
bool has_model_weights(const Entries& folder);
void inspect_model_weights(const Entries& folder, Inspector& inspector);
// The configuration and tokenizer files that are there.
void inspect_model_settings(const Entries& folder, Inspector& inspector);

// The subfolders that the model_index.json of a pipeline, or the modules.json of
// sentence-transformers, names as parts of the model.
std::vector<std::string> parts_of_model(const Entries& folder);
bool is_pipeline(const Entries& folder);
void inspect_pipeline(const Entries& folder, Inspector& inspector);

bool is_adapter(const Entries& folder);
// The adapters in `folder`: "" for its own, and the subfolder of each that has a name.
std::vector<std::string> adapters_in(const Entries& folder);
void inspect_adapter(const Entries& folder, Inspector& inspector);

void inspect_dcp_save(const Entries& own, Inspector& inspector);
// Whether its .metadata is that of DCP. Other programs have such a file too.
bool has_dcp_metadata(const Entries& folder);
bool has_dcp_files(const Entries& folder);
// Returns whether it holds an optimizer's state.
bool inspect_dcp(const Entries& folder, Inspector& inspector);
// The one save that llama-cookbook puts deep below `folder`, if that is its root.
std::optional<Save> find_cookbook_save(const Entries& folder);

void inspect_accelerate(const Entries& own, Inspector& inspector);
// The files that Accelerate writes for FSDP. Returns whether the weights are in shards.
bool has_fsdp_files(const Entries& folder);
bool inspect_fsdp(const Entries& folder, Inspector& inspector);

void inspect_deepspeed_save(const Entries& own, Inspector& inspector);
struct DeepSpeedFacts {
  bool is_zero3 = false;  // If so, the optimizer's files hold the only weights in the tag.
  bool gathers_weights = false;
  bool lacks_scheduler = false;
  std::int64_t ranks = 0;  // If it is recorded.
  PickleValue state;       // Of the first rank, with what the caller of DeepSpeed added.
};
bool is_deepspeed_tag(const Entries& folder);
DeepSpeedFacts inspect_deepspeed_tag(const Entries& tag, Inspector& inspector);
// The tag `tag` of `folder`, and the `latest` beside it by which a loader finds it.
DeepSpeedFacts inspect_deepspeed(const Entries& folder, const std::string& tag,
                                 Inspector& inspector);

void inspect_megatron(const Entries& own, Inspector& inspector);
// Megatron's distributed format. Returns whether it holds an optimizer's state.
bool inspect_megatron_shards(const Entries& folder, Inspector& inspector);

}  // namespace stage
