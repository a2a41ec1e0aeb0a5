// A PEFT adapter: its weights, and then adapter_config.json.

#include "core/layouts/checks.h"
#include "policies/name_numbers.h"
#include "policies/name_words.h"

namespace stage {
namespace {

constexpr const char* kAdapterConfig = "adapter_config.json";
constexpr const char* kAdapterWeights = "adapter_model.safetensors";
constexpr const char* kOldWeights = "adapter_model.bin";
constexpr std::size_t kNamedAdaptersMax = 32;

bool is_named_like_a_checkpoint(const std::string& name) {
  const ParsedName parsed = parse_name(name);
  return parsed.is_temporary || parsed.has_labelled_count() || is_keyless_checkpoint_name(name);
}

}  // namespace

// Other libraries, and merged models, have an adapter_config.json beside weights of another name.
bool is_adapter(const Entries& folder) {
  if (folder.has(kAdapterWeights) || folder.has(kOldWeights)) return true;
  return folder.has(kAdapterConfig) && !has_model_weights(folder) &&
         !folder.has_matching("", ".safetensors") && !folder.has_matching("adapter", ".pt") &&
         !folder.has_matching("pytorch_", "adapter.bin") && !folder.has_matching("", ".gguf") &&
         !folder.has_matching("", ".npz");
}

std::vector<std::string> adapters_in(const Entries& folder) {
  std::vector<std::string> adapters;
  if (is_adapter(folder)) adapters.emplace_back();
  std::size_t asked = 0;
  for (const std::string& name : folder.names()) {
    if (name.find('.') != name.npos || is_named_like_a_checkpoint(name)) continue;
    if (++asked > kNamedAdaptersMax) break;
    if (is_adapter(folder.inner(name))) adapters.push_back(name);
  }
  return adapters;
}

void inspect_adapter(const Entries& folder, Inspector& inspector) {
  inspector.add_layout_name("peft");
  if (inspector.has_seen(folder.path_of(kAdapterConfig))) return;
  const nlohmann::json config = inspector.read_json(folder, kAdapterConfig).value_or(nullptr);
  inspector.mark_finished();
  const std::string base = json_text(config, "base_model_name_or_path");
  if (!base.empty() && !inspector.result().base_model) inspector.result().base_model = base;
  const std::string weights =
      !folder.has(kAdapterWeights) && folder.has(kOldWeights) ? kOldWeights : kAdapterWeights;
  inspector.check_weights(folder, weights);
  if (inspector.checkpoint().is_overwritten_in_place)
    inspector.check_marker_is_last(folder, kAdapterConfig, {weights});
}

LayoutCheck peft_check() {
  return {.inspect = inspect_model,
          .recognises = is_adapter,
          .checks_marker = true,
          .saves_in_place = true,
          .is_model = true};
}

}  // namespace stage
