// Accelerate's save_state. It has no marker, but writes the RNG state after all that it must.

#include <algorithm>

#include "core/layouts/built_in.h"
#include "core/layouts/contents.h"
#include "core/layouts/names.h"

namespace stage {
namespace {

constexpr const char* kRandomStates = "random_states_0.pkl";
constexpr const char* kDeepSpeedModel = "pytorch_model";
constexpr const char* kFsdpWeights = "pytorch_model_fsdp";

std::vector<std::string> weight_files(const Entries& folder) {
  std::vector<std::string> names = folder.matching("model", ".safetensors");
  for (const std::string& name : folder.matching("pytorch_model", ".bin")) names.push_back(name);
  return names;
}

std::vector<std::string> state_files(const Entries& folder) {
  std::vector<std::string> names =
      folder.matching_any({"optimizer", "scheduler", "sampler", "dl_state_dict"}, ".bin");
  for (const std::string& name :
       folder.matching_any({"random_states_", "custom_checkpoint_"}, ".pkl")) {
    names.push_back(name);
  }
  if (folder.has("scaler.pt")) names.emplace_back("scaler.pt");
  return names;
}

// Each engine has a tag, and the last to save leaves its own in `latest`.
void inspect_engines(const Entries& folder, Inspector& inspector) {
  const DeepSpeedFacts facts = inspect_deepspeed(folder, kDeepSpeedModel, inspector);
  for (const std::string& tag : folder.matching(std::string(kDeepSpeedModel) + "_")) {
    if (folder.has_folder(tag)) inspect_deepspeed_tag(folder.inner(tag), inspector);
  }
  inspector.require_ranks(folder, "random_states_", ".pkl", facts.ranks);
  inspector.result().loadable = !facts.is_zero3;
  inspector.result().why_inseparable = "its only weights are in the files of DeepSpeed";
}

}  // namespace

void inspect_accelerate(const Entries& own, Inspector& inspector) {
  if (own.has(kDeepSpeedModel) || own.has("latest")) {
    inspect_engines(own, inspector);
  } else if (own.has_matching(kFsdpWeights) || own.has("optimizer_0")) {
    inspect_fsdp(own, inspector);
    inspector.result().loadable = true;
  } else {
    // A hook may save the model in any form and place, as the scripts of Diffusers do.
    inspector.result().loadable = true;
    for (const std::string& adapter : adapters_in(own))
      inspect_adapter(own.inner(adapter), inspector);
    if (!inspect_other_weights({"custom_checkpoint_"}, inspector))
      inspector.absent(own, "model.safetensors");
    if (!own.has("optimizer.bin")) inspector.absent(own, "optimizer.bin");
  }
  inspector.require_ranks(own, "random_states_", ".pkl", 1);
  inspector.require_ranks(own, "custom_checkpoint_", ".pkl", 0);
  const std::vector<std::string> state = state_files(own);
  inspector.in_part(FileRole::kOtherState, [&] { inspector.check_files(own, state); });
  std::vector<std::string> payload = weight_files(own);
  for (const std::string& name : own.matching("optimizer", ".bin")) payload.push_back(name);
  if (inspector.save().is_overwritten_in_place)
    inspector.check_marker_is_last(own, kRandomStates, payload);
  inspector.add_beyond_weights(own, state);
  inspector.result().resumable = true;
}

bool has_fsdp_files(const Entries& folder) {
  return folder.has_matching(kFsdpWeights) || folder.has("optimizer.bin") ||
         folder.has("optimizer_0");
}

bool inspect_fsdp(const Entries& folder, Inspector& inspector) {
  inspector.add_layer("fsdp");
  const std::string weights = kFsdpWeights;
  const bool is_sharded = folder.has(weights + "_0") || folder.has("optimizer_0");
  if (is_sharded) {
    for (const std::string& prefix : {weights + "_", std::string("optimizer_")}) {
      inspector.require_ranks(folder, prefix, "", 1);
      for (const std::string& name : folder.matching(prefix)) {
        if (number_between(name, prefix)) inspect_dcp(folder.inner(name), inspector);
      }
    }
  } else {
    if (folder.has_matching(weights + "_rank")) {
      inspector.require_ranks(folder, weights + "_rank", ".bin", 1);
    } else if (!folder.has(weights + ".bin")) {
      inspector.absent(folder, weights + ".bin");
    }
    if (!folder.has_matching("optimizer")) inspector.absent(folder, "optimizer.bin");
    inspector.check_files(folder, folder.matching_any({weights, "optimizer"}, ".bin"));
  }
  inspector.add_beyond_weights(folder, folder.matching("optimizer"));
  return is_sharded;
}

}  // namespace stage
