#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/layouts/inspector.h"
#include "core/layouts/layout.h"

// A check is the code for what a layout's description cannot say. The check NAME is the file
// check_NAME.cc, which defines `LayoutCheck NAME_check()`; the build finds it by that file name.
//
// Trainers wrap each other's formats, so this header has the parts that several checks use. A new
// check needs no entry here.
namespace stage {

// For Inspection::why_inseparable.
inline constexpr const char* kShardsHoldBoth =
    "its shards hold the model and the optimizer together";

// `own` is one .ckpt file or folder.
void inspect_lightning(const Entries& own, Inspector& inspector);

// Checks PREFIX.index and its shards: a TensorFlow checkpoint, or the variables of a SavedModel.
void inspect_tensor_bundle(const Entries& folder, const std::string& prefix, Inspector& inspector);

// An Orbax tree is the folder that holds the arrays of one of Orbax's items.
bool is_orbax_tree(const Entries& folder);
void inspect_orbax_tree(const Entries& folder, Inspector& inspector);

// Whether the folder holds what save_pretrained writes, for a model or for a Diffusers pipeline.
bool is_model(const Entries& folder);
// The whole check of such a folder, or of an adapter's folder.
void inspect_model(const Entries& own, Inspector& inspector);
// Whether the folder has weights under a name of save_pretrained's: a file, a shard or an index.
bool has_model_weights(const Entries& folder);
void inspect_model_weights(const Entries& folder, Inspector& inspector);
// Checks the configuration and tokenizer files that are present, and requires none.
void inspect_model_settings(const Entries& folder, Inspector& inspector);

// The subfolders that the model_index.json of a pipeline, or the modules.json of
// sentence-transformers, names as parts of the model.
std::vector<std::string> parts_of_model(const Entries& folder);
bool is_pipeline(const Entries& folder);
void inspect_pipeline(const Entries& folder, Inspector& inspector);

bool is_adapter(const Entries& folder);
// The PEFT adapters in `folder`: "" for the folder itself, and a subfolder for each named adapter.
std::vector<std::string> adapters_in(const Entries& folder);
void inspect_adapter(const Entries& folder, Inspector& inspector);

// DCP is PyTorch's distributed checkpoint. This test goes by names alone.
bool has_dcp_files(const Entries& folder);
// Whether the folder's .metadata reads as DCP's. Other programs write a file of that name too.
bool has_dcp_metadata(const Entries& folder);
// Returns whether the shards hold an optimizer's state.
bool inspect_dcp(const Entries& folder, Inspector& inspector);
// The one checkpoint that llama-cookbook puts deep below `folder`, if `folder` is its root.
std::optional<FoundCheckpoint> find_cookbook_checkpoint(const Entries& folder);

// Checks the files that Accelerate writes for FSDP. Returns whether the weights are in shards.
bool inspect_fsdp(const Entries& folder, Inspector& inspector);

// DeepSpeed calls the folder of one checkpoint a tag.
struct DeepSpeedFacts {
  bool is_zero3 = false;         // Under ZeRO-3 the optimizer's files hold the tag's only weights.
  bool gathers_weights = false;  // ZeRO-3 was told to save whole weights as well.
  bool lacks_scheduler = false;
  std::int64_t ranks = 0;  // 0 if the number is not recorded.
  PickleValue state;       // The first rank's state, with what DeepSpeed's caller added to it.
};
bool is_deepspeed_tag(const Entries& folder);
DeepSpeedFacts inspect_deepspeed_tag(const Entries& tag, Inspector& inspector);
// Checks the tag `tag` in `folder`, and the file `latest` beside it by which a loader finds it.
DeepSpeedFacts inspect_deepspeed(const Entries& folder, const std::string& tag,
                                 Inspector& inspector);

// Checks Megatron's distributed format. Returns whether the shards hold an optimizer's state.
bool inspect_megatron_shards(const Entries& folder, Inspector& inspector);

}  // namespace stage
