// A model as save_pretrained writes it: config.json, and weights that are whole or in shards.

#include <algorithm>

#include "core/formats/safetensors.h"
#include "core/layouts/built_in.h"
#include "io/path.h"

namespace stage {
namespace {

constexpr const char* kConfig = "config.json";
constexpr std::string_view kIndexSuffix = ".index.json";

// What the weights would be called if they were one file, in the order in which a loader tries.
std::vector<std::string> weight_names(const Entries& folder) {
  std::vector<std::string> names{"model.safetensors", "pytorch_model.bin",
                                 "diffusion_pytorch_model.safetensors",
                                 "diffusion_pytorch_model.bin"};
  for (std::string name : folder.matching("", ".safetensors.index.json")) {
    name.resize(name.size() - kIndexSuffix.size());
    if (std::ranges::count(names, name) == 0) names.push_back(name);
  }
  return names;
}

std::string index_of(const std::string& weights) { return weights + std::string(kIndexSuffix); }

bool has_shards(const Entries& folder, const std::string& weights) {
  const std::size_t dot = weights.rfind('.');
  return std::ranges::any_of(
      folder.matching(weights.substr(0, dot) + "-0", weights.substr(dot)),
      [](const std::string& name) { return name.find("-of-") != name.npos; });
}

bool has_index(const Entries& folder) {
  return std::ranges::any_of(weight_names(folder), [&](const std::string& weights) {
    return folder.has(index_of(weights));
  });
}

ContainerCheck check_shard(const std::string& name, const Bytes& bytes,
                           const std::vector<std::string>& tensors) {
  if (!name.ends_with(".safetensors")) return check_container(name_of(name), bytes);
  const SafetensorsHeader header = read_safetensors(bytes);
  if (header.check.soundness != Soundness::kSound) return header.check;
  for (const std::string& tensor : tensors) {
    if (std::ranges::binary_search(header.tensors, tensor)) continue;
    return {Soundness::kDamaged, "lacks the tensor " + tensor + ", which the index puts there"};
  }
  return header.check;
}

void inspect_shards(const Entries& folder, const std::string& index_name, Inspector& inspector) {
  const std::unique_ptr<Bytes> index_bytes = inspector.open(folder, index_name);
  if (!index_bytes) return;
  const ShardIndex index = read_shard_index(*index_bytes);
  if (!inspector.accept(folder, index_name, index.check)) return;
  inspector.mark_finished();

  const std::vector<std::pair<std::string, std::vector<std::string>>> shards(index.shards.begin(),
                                                                             index.shards.end());
  std::vector<ContainerCheck> checks(shards.size(), {Soundness::kDamaged, "is missing"});
  folder.view().for_each(shards.size(), [&](std::size_t i) {
    const auto& [name, tensors] = shards[i];
    const std::unique_ptr<Bytes> bytes = folder.view().open(folder.path_of(name));
    if (bytes) checks[i] = check_shard(name, *bytes, tensors);
  });
  for (std::size_t i = 0; i < shards.size(); ++i)
    inspector.accept(folder, shards[i].first, checks[i]);
  if (std::ranges::all_of(checks,
                          [](const ContainerCheck& check) { return check.tensor_bytes == 0U; })) {
    inspector.fault(folder, shards.front().first, kHoldsNoTensors);
  }
}

// A download of one format brings the indexes of the others along, with their shards left out.
bool has_weights_of_other_format(const Entries& folder) {
  return folder.has_matching("consolidated") || folder.has_matching("", ".gguf") ||
         folder.has_matching("", ".onnx") || folder.has_matching("", ".msgpack") ||
         folder.has_matching("", ".h5");
}

// Only a model has a generation_config.json; a tokenizer may come with a config.json.
bool is_model_without_weights(const Entries& folder) {
  return folder.has("generation_config.json") &&
         std::ranges::all_of(folder.names(), [](const std::string& name) {
           return name.starts_with('.') || name.ends_with(".json") || name.ends_with(".txt") ||
                  name.ends_with(".md") || name.ends_with(".jinja") || name == "tokenizer.model";
         });
}

class ModelLayout final : public Layout {
 public:
  std::string name() const override { return "model"; }

  bool holds_save(const Entries& folder) const override {
    if (!folder.has(kConfig)) return has_index(folder);
    return has_model_weights(folder) || is_model_without_weights(folder);
  }

  bool may_hold_run() const override { return true; }

  std::vector<std::string> markers(const Save& save) const override {
    return {join(save.name, "model.safetensors"), join(save.name, "model.safetensors.index.json"),
            join(save.name, kConfig)};
  }

  void inspect(const Entries& folder, Inspector& inspector) const override {
    inspect_model_weights(folder, inspector);
    inspect_model_settings(folder, inspector);
    if (!folder.has(kConfig)) inspector.doubt(folder, kConfig, "is missing");
    inspector.result().loadable = true;
    // Under that name it may be what the purge has left of a checkpoint of the Trainer.
    inspector.result().is_never_resumable = !inspector.save().name.starts_with("checkpoint-");
  }
};

}  // namespace

bool has_model_weights(const Entries& folder) {
  return std::ranges::any_of(weight_names(folder), [&](const std::string& weights) {
    return folder.has(weights) || folder.has(index_of(weights)) || has_shards(folder, weights);
  });
}

void inspect_model_weights(const Entries& folder, Inspector& inspector) {
  const std::vector<std::string> names = weight_names(folder);
  for (const std::string& weights : names) {
    if (folder.has(weights)) {
      inspector.mark_finished();
      return inspector.check_weights(folder, weights);
    }
    if (has_shards(folder, weights)) return inspect_shards(folder, index_of(weights), inspector);
  }
  for (const std::string& weights : names) {
    if (!folder.has(index_of(weights))) continue;
    if (!has_weights_of_other_format(folder))
      return inspect_shards(folder, index_of(weights), inspector);
    return inspector.doubt(folder, index_of(weights), "has none of its shards beside it");
  }
  inspector.missing(folder, names.front());
}

void inspect_model_settings(const Entries& folder, Inspector& inspector) {
  inspector.check_files(folder, folder.matching_any({"config.", "generation_config.", "tokenizer.",
                                                     "tokenizer_config.", "special_tokens_map.",
                                                     "preprocessor_config.", "vocab."},
                                                    "json"));
}

std::unique_ptr<Layout> model_layout() { return std::make_unique<ModelLayout>(); }

}  // namespace stage
