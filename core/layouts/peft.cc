// A PEFT adapter: its weights, and then adapter_config.json.

#include <algorithm>
#include <nlohmann/json.hpp>

#include "core/layouts/built_in.h"
#include "core/layouts/names.h"
#include "io/path.h"

namespace stage {
namespace {

constexpr const char* kAdapterConfig = "adapter_config.json";
constexpr const char* kAdapterWeights = "adapter_model.safetensors";
constexpr const char* kOldWeights = "adapter_model.bin";
constexpr std::size_t kNamedAdaptersMax = 32;

// Other libraries, and merged models, have an adapter_config.json beside weights of another name.
bool is_adapter(const Entries& folder) {
  if (folder.has(kAdapterWeights) || folder.has(kOldWeights)) return true;
  return folder.has(kAdapterConfig) && !has_model_weights(folder) &&
         !folder.has_matching("", ".safetensors") &&
         !folder.has_matching("pytorch_", "adapter.bin") && !folder.has_matching("", ".gguf") &&
         !folder.has_matching("", ".npz");
}

class PeftLayout final : public Layout {
 public:
  std::string name() const override { return "peft"; }
  bool holds_save(const Entries& folder) const override { return is_adapter(folder); }
  bool saves_in_place() const override { return true; }
  bool may_hold_run() const override { return true; }

  std::vector<std::string> markers(const Save& save) const override {
    return {join(save.name, kAdapterConfig)};
  }

  void inspect(const Entries& folder, Inspector& inspector) const override {
    inspect_adapter(folder, inspector);
    for (const std::string& adapter : adapters_in(folder)) {
      if (!adapter.empty()) inspect_adapter(folder.inner(adapter), inspector);
    }
    inspect_model_settings(folder, inspector);
    inspector.result().loadable = true;
    // Under that name it may be what the purge has left of a checkpoint of the Trainer.
    inspector.result().is_never_resumable = !inspector.save().name.starts_with("checkpoint-");
  }
};

}  // namespace

std::vector<std::string> adapters_in(const Entries& folder) {
  std::vector<std::string> adapters;
  if (is_adapter(folder)) adapters.emplace_back();
  std::size_t asked = 0;
  for (const std::string& name : folder.names()) {
    const std::optional<NumberedName> numbered = split_number(name);
    if (name.find('.') != name.npos || name.starts_with("tmp-") ||
        (numbered && is_step_prefix(numbered->prefix)))
      continue;
    if (++asked > kNamedAdaptersMax) break;
    if (is_adapter(folder.inner(name))) adapters.push_back(name);
  }
  return adapters;
}

void inspect_adapter(const Entries& folder, Inspector& inspector) {
  inspector.add_layer("peft");
  const std::optional<nlohmann::json> config = inspector.read_json(folder, kAdapterConfig);
  if (!config) return;
  inspector.mark_finished();
  const auto base = config->find("base_model_name_or_path");
  if (base != config->end() && base->is_string() && !base->get<std::string>().empty() &&
      !inspector.result().base_model) {
    inspector.result().base_model = base->get<std::string>();
  }
  const std::string weights =
      !folder.has(kAdapterWeights) && folder.has(kOldWeights) ? kOldWeights : kAdapterWeights;
  inspector.check_weights(folder, weights);
  // People convert the adapter of a numbered save in place.
  if (inspector.save().is_overwritten_in_place) {
    inspector.check_marker_is_last(folder, kAdapterConfig, {weights});
  }
}

std::unique_ptr<Layout> peft_layout() { return std::make_unique<PeftLayout>(); }

}  // namespace stage
