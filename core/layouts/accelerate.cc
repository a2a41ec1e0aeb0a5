// Accelerate's save_state. It has no marker, but writes the RNG state after all that it must.

#include <algorithm>

#include "core/layouts/built_in.h"
#include "core/layouts/names.h"
#include "io/path.h"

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

// A hook may save the model in a form of its own, as the scripts of Diffusers do.
void inspect_models(const Entries& folder, Inspector& inspector) {
  inspector.result().loadable = true;
  const std::vector<std::string> adapters = adapters_in(folder);
  for (const std::string& adapter : adapters) inspect_adapter(folder.inner(adapter), inspector);
  if (has_model_weights(folder)) inspect_model_weights(folder, inspector);
  std::vector<std::string> files = folder.matching("", ".safetensors");
  for (const std::string& name : folder.matching("pytorch_model", ".bin")) files.push_back(name);
  inspector.check_files(folder, files);
  bool has_weights = !adapters.empty() || !files.empty();
  for (const std::string& name :
       folder.matching_any({"unet", "transformer", "controlnet", "text_encoder"})) {
    if (!folder.has_folder(name)) continue;
    inspect_model_weights(folder.inner(name), inspector);
    has_weights = true;
  }
  if (!has_weights) inspector.missing(folder, "model.safetensors");
}

class AccelerateLayout final : public Layout {
 public:
  std::string name() const override { return "accelerate"; }

  bool holds_save(const Entries& folder) const override {
    if (folder.has("trainer_state.json") || folder.has("training_args.bin")) return false;
    if (folder.has_matching("random_states_", ".pkl") || folder.has("scheduler.bin")) return true;
    if (folder.has("latest") && folder.has(kDeepSpeedModel)) return true;
    // The Trainer writes the same files for FSDP, under this name.
    if (name_of(folder.path()).starts_with("checkpoint-")) return false;
    return folder.has(std::string(kFsdpWeights) + "_0") ||
           (folder.has("optimizer.bin") && !weight_files(folder).empty());
  }

  bool may_have_begun(const Entries& folder) const override {
    return number_between(name_of(folder.path()), "checkpoint_") &&
           folder.matching_any({".tmp", "model.safetensors", "model_", "pytorch_model"}).size() ==
               folder.names().size();
  }

  bool saves_in_place() const override { return true; }

  std::vector<std::string> run_folders(const Entries& /*folder*/) const override {
    return {"checkpoints"};
  }

  std::vector<std::string> markers(const Save& save) const override {
    return {join(save.name, kRandomStates)};
  }

  void inspect(const Entries& folder, Inspector& inspector) const override {
    inspector.check_files(folder, {kRandomStates});
    if (inspector.is_broken()) return;
    inspector.mark_finished();
    std::int64_t ranks = 1;
    if (folder.has(kDeepSpeedModel) || folder.has("latest")) {
      const DeepSpeedFacts facts = inspect_deepspeed(folder, kDeepSpeedModel, inspector);
      ranks = facts.ranks;
      inspector.result().loadable = !facts.is_zero3;
      inspector.result().why_inseparable = "its only weights are in the files of DeepSpeed";
    } else if (folder.has_matching(kFsdpWeights) || folder.has("optimizer_0")) {
      inspect_fsdp(folder, inspector);
      inspector.result().loadable = true;
    } else {
      inspect_models(folder, inspector);
      if (!folder.has("optimizer.bin")) inspector.missing(folder, "optimizer.bin");
    }
    inspector.require_ranks(folder, "random_states_", ".pkl", ranks);
    inspector.require_ranks(folder, "custom_checkpoint_", ".pkl", 0);
    const std::vector<std::string> state = state_files(folder);
    inspector.check_files(folder, state);
    inspector.compare_with_neighbor(
        folder, {"model_", "pytorch_model_", "optimizer", "scheduler", "sampler", "dl_state_dict",
                 "scaler", "random_states_", "custom_checkpoint_"});
    std::vector<std::string> payload = weight_files(folder);
    for (const std::string& name : folder.matching("optimizer", ".bin")) payload.push_back(name);
    // People merge the weights of a numbered save into its folder, and Accelerate never redoes one.
    if (inspector.save().is_overwritten_in_place)
      inspector.check_marker_is_last(folder, kRandomStates, payload);
    inspector.add_beyond_weights(folder, state);
    inspector.result().resumable = true;
  }
};

}  // namespace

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
      inspector.missing(folder, weights + ".bin");
    }
    if (!folder.has_matching("optimizer")) inspector.missing(folder, "optimizer.bin");
    inspector.check_files(folder, folder.matching_any({weights, "optimizer"}, ".bin"));
  }
  inspector.add_beyond_weights(folder, folder.matching("optimizer"));
  return is_sharded;
}

std::unique_ptr<Layout> accelerate_layout() { return std::make_unique<AccelerateLayout>(); }

}  // namespace stage
