// Accelerate's save_state. It writes no marker, but the RNG state follows all the required files.

#include "core/layouts/checks.h"
#include "core/layouts/contents.h"
#include "core/layouts/names.h"

namespace stage {
namespace {

constexpr const char* kRandomStates = "random_states_0.pkl";
constexpr const char* kDeepSpeedModel = "pytorch_model";
constexpr const char* kFsdpWeights = "pytorch_model_fsdp";

// Each DeepSpeed engine has a tag, and the last engine to save leaves its tag in `latest`.
void inspect_engines(const Entries& folder, Inspector& inspector) {
  const DeepSpeedFacts facts = inspect_deepspeed(folder, kDeepSpeedModel, inspector);
  for (const std::string& tag : folder.matching(std::string(kDeepSpeedModel) + "_")) {
    if (folder.has_folder(tag)) inspect_deepspeed_tag(folder.inner(tag), inspector);
  }
  inspector.require_ranks(folder, "random_states_", ".pkl", facts.ranks);
  inspector.result().loadable = !facts.is_zero3;
  inspector.result().why_inseparable = "its only weights are in the files of DeepSpeed";
}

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
    inspector.expect(own, "optimizer.bin");
  }
  inspector.require_ranks(own, "random_states_", ".pkl", 1);
  inspector.require_ranks(own, "custom_checkpoint_", ".pkl", 0);
  const std::vector<std::string> state =
      own.expand_all({"optimizer*.bin", "scheduler*.bin", "sampler*.bin", "dl_state_dict*.bin",
                      "random_states_*.pkl", "custom_checkpoint_*.pkl", "scaler.pt"});
  inspector.in_part(FileRole::kOtherState, [&] { inspector.check_files(own, state); });
  const auto payload =
      own.expand_all({"model*.safetensors", "pytorch_model*.bin", "optimizer*.bin"});
  if (inspector.checkpoint().is_overwritten_in_place)
    inspector.check_marker_is_last(own, kRandomStates, payload);
  inspector.add_beyond_weights(own, state);
  inspector.result().resumable = true;
}

}  // namespace

bool inspect_fsdp(const Entries& folder, Inspector& inspector) {
  inspector.add_layout_name("fsdp");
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
    } else {
      inspector.expect(folder, weights + ".bin");
    }
    if (!folder.has_matching("optimizer")) inspector.absent(folder, "optimizer.bin");
    inspector.check_files(folder, folder.expand_all({weights + "*.bin", "optimizer*.bin"}));
  }
  inspector.add_beyond_weights(folder, folder.matching("optimizer"));
  return is_sharded;
}

LayoutCheck accelerate_check() { return {.inspect = inspect_accelerate, .saves_in_place = true}; }

}  // namespace stage
