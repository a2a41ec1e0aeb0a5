// A model as save_pretrained writes it: config.json, and weights that are whole or in shards.

#include <algorithm>

#include "core/formats/safetensors.h"
#include "core/layouts/checks.h"
#include "core/layouts/contents.h"
#include "policies/name_words.h"

namespace stage {
namespace {

constexpr const char* kConfig = "config.json";
constexpr std::string_view kOfDiffusers = "diffusion_pytorch_model";

// The file names of a model's weights in one format and one variant, such as "fp16".
struct WeightsName {
  std::string stem;
  std::string variant;  // With its dot, or empty.
  std::string extension;

  bool operator==(const WeightsName&) const = default;
  std::string file() const { return stem + variant + extension; }
  std::string index() const { return stem + extension + ".index" + variant + ".json"; }
};

// Parses an index's name, such as "model.safetensors.index.json" or "model.bin.index.fp16.json".
std::optional<WeightsName> indexed_by(const std::string& name) {
  for (const std::string extension : {".safetensors", ".bin"}) {
    const std::size_t at = name.find(extension + ".index.");
    if (at == name.npos || !name.ends_with(".json")) continue;
    const std::size_t variant = at + extension.size() + std::string_view(".index").size();
    return WeightsName{name.substr(0, at), name.substr(variant, name.rfind('.') - variant),
                       extension};
  }
  return std::nullopt;
}

// Parses the name of a weights file or of a shard, if it is one of the names that loaders try.
std::optional<WeightsName> weights_in(std::string name) {
  if (const std::size_t of = name.find("-of-"); of != name.npos && of > 0) {
    const std::size_t start = std::min(name.rfind('-', of - 1), of);
    name.erase(start, name.find('.', of) - start);
  }
  const std::size_t first_dot = name.find('.');
  const std::size_t last_dot = name.rfind('.');
  if (first_dot == name.npos) return std::nullopt;
  WeightsName weights{name.substr(0, first_dot), name.substr(first_dot, last_dot - first_dot),
                      name.substr(last_dot)};
  const bool is_known =
      is_one_of(weights.stem + weights.extension,
                {"model.safetensors", "pytorch_model.bin", "diffusion_pytorch_model.safetensors",
                 "diffusion_pytorch_model.bin"});
  const bool is_variant =
      is_one_of(weights.variant, {"", ".fp16", ".fp32", ".bf16", ".fp8", ".ema", ".non_ema"});
  return is_known && is_variant ? std::optional(weights) : std::nullopt;
}

std::vector<WeightsName> all_weights_in(const Entries& folder) {
  std::vector<WeightsName> all;
  for (const std::string& name : folder.names()) {
    if (!name.ends_with(".json") && name.find("model") == name.npos) continue;
    const std::optional<WeightsName> weights =
        name.ends_with(".json") ? indexed_by(name) : weights_in(name);
    if (weights && std::ranges::count(all, *weights) == 0) all.push_back(*weights);
  }
  // A loader prefers safetensors.
  std::ranges::sort(all, {}, [](const WeightsName& one) {
    return std::tuple(one.extension == ".bin", one.stem, one.variant);
  });
  return all;
}

void inspect_shards(const Entries& folder, const ShardIndex& index, Inspector& inspector) {
  inspector.mark_finished();
  const std::vector<std::pair<std::string, std::vector<std::string>>> shards(index.shards.begin(),
                                                                             index.shards.end());
  std::vector<std::optional<SafetensorsHeader>> headers(shards.size());
  folder.view().for_each(shards.size(), [&](std::size_t i) {
    const std::string& name = shards[i].first;
    const std::unique_ptr<Bytes> bytes = folder.open(name);
    if (!bytes) return;
    headers[i] = name.ends_with(".safetensors")
                     ? read_safetensors(*bytes)
                     : SafetensorsHeader{check_container(name_of(name), *bytes)};
    headers[i]->map = {};
  });
  bool has_tensors = false;
  for (std::size_t i = 0; i < shards.size(); ++i) {
    const auto& [name, tensors] = shards[i];
    has_tensors |= !headers[i] || headers[i]->check.tensor_bytes != 0U;
    if (!headers[i]) {
      inspector.missing(folder, name);
    } else if (inspector.accept(folder, name, headers[i]->check) &&
               name.ends_with(".safetensors")) {
      const auto lacked = std::ranges::find_if_not(tensors, [&](const std::string& tensor) {
        return std::ranges::binary_search(headers[i]->tensors, tensor);
      });
      if (lacked == tensors.end()) continue;
      inspector.fault(FaultKind::kInconsistent, folder, name,
                      "lacks the tensor " + *lacked + ", which the index lists for this file");
    }
  }
  if (!has_tensors)
    inspector.fault(FaultKind::kInconsistent, folder, shards.front().first, "holds no tensors");
}

// An index without any shards is not damage if other weights are there. A download of one format or
// variant brings the other indexes along, and so does a converter that copies all small files.
void inspect_index_without_shards(const Entries& folder, const std::string& name,
                                  const ShardIndex& index, Inspector& inspector) {
  const bool has_other_weights = std::ranges::any_of(folder.names(), [](const std::string& other) {
    return may_hold_tensors(other) && role_of(other) == FileRole::kWeights;
  });
  if (!has_other_weights) return inspect_shards(folder, index, inspector);
  inspector.fault(FaultKind::kNotUnderstood, folder, name, "has none of its shards beside it");
}

// Only a model has a generation_config.json; a tokenizer may come with a config.json.
bool is_model_without_weights(const Entries& folder) {
  return folder.has("generation_config.json") &&
         std::ranges::all_of(folder.names(), [](const std::string& name) {
           return name.starts_with('.') || name.ends_with(".json") || name.ends_with(".txt") ||
                  name.ends_with(".md") || name.ends_with(".jinja") || name == "tokenizer.model";
         });
}

}  // namespace

bool is_model(const Entries& folder) {
  if (is_pipeline(folder)) return true;
  if (folder.has(kConfig)) return has_model_weights(folder) || is_model_without_weights(folder);
  return std::ranges::any_of(all_weights_in(folder), [&](const WeightsName& weights) {
    return folder.has(weights.index()) || folder.has("modules.json");
  });
}

bool has_model_weights(const Entries& folder) { return !all_weights_in(folder).empty(); }

void inspect_model_weights(const Entries& folder, Inspector& inspector) {
  bool has_any = false;
  std::vector<std::pair<std::string, ShardIndex>> without_shards;
  for (const WeightsName& weights : all_weights_in(folder)) {
    const bool is_whole = folder.has(weights.file());
    if (is_whole) {
      inspector.mark_finished();
      inspector.check_weights(folder, weights.file());
      has_any = true;
    }
    // Transformers takes a single file before an index, and Diffusers takes the index first.
    if (is_whole && (weights.stem != kOfDiffusers || !folder.has(weights.index()))) continue;
    const std::unique_ptr<Bytes> bytes = inspector.open(folder, weights.index());
    ShardIndex index = bytes ? read_shard_index(*bytes) : ShardIndex();
    if (!bytes || !inspector.accept(folder, weights.index(), index.check)) {
      has_any = true;
    } else if (std::ranges::any_of(index.shards, [&](const auto& shard) {
                 return folder.has(shard.first.substr(0, shard.first.find('/')));
               })) {
      inspect_shards(folder, index, inspector);
      has_any = true;
    } else if (is_whole) {
      inspector.fault(FaultKind::kInconsistent, folder, weights.index(),
                      "names shards that are gone; move this index away so that Diffusers loads " +
                          weights.file());
    } else {
      without_shards.emplace_back(weights.index(), std::move(index));
    }
  }
  if (has_any) return;
  if (without_shards.empty()) return inspector.absent(folder, "model.safetensors");
  inspect_index_without_shards(folder, without_shards.front().first, without_shards.front().second,
                               inspector);
}

void inspect_model_settings(const Entries& folder, Inspector& inspector) {
  inspector.check_files(
      folder, folder.expand_all({"config.*json", "generation_config.*json", "tokenizer.*json",
                                 "tokenizer_config.*json", "special_tokens_map.*json",
                                 "preprocessor_config.*json", "vocab.*json"}));
}

void inspect_model(const Entries& own, Inspector& inspector) {
  const FoundCheckpoint& checkpoint = inspector.checkpoint();
  inspect_formats(own, inspector);
  if (checkpoint.siblings && !checkpoint.entry.empty()) return inspect_contents(own, inspector);

  // A folder outside a series may be a whole run, or hold data, so only the model in it is checked.
  Inspection& result = inspector.result();
  if (is_adapter(own)) {
    for (const std::string& adapter : adapters_in(own)) {
      if (!adapter.empty()) inspect_adapter(own.inner(adapter), inspector);
    }
  } else if (!is_pipeline(own)) {
    if (!result.loadable) inspect_model_weights(own, inspector);
    if (!own.has(kConfig) && !own.has("modules.json")) inspector.doubt_absence(own, kConfig);
  }
  inspect_model_settings(own, inspector);
  result.loadable = true;
  // A model named "checkpoint-N" may be what the purge has left of a Trainer's checkpoint.
  result.is_never_resumable = !checkpoint.name.starts_with("checkpoint-") || checkpoint.is_final;
}

LayoutCheck model_check() {
  return {
      .inspect = inspect_model, .recognises = is_model, .checks_marker = true, .is_model = true};
}

}  // namespace stage
