// Models whose parts lie in subfolders: Diffusers pipelines, and sentence-transformers models.

#include <algorithm>

#include "core/layouts/checks.h"
#include "core/layouts/contents.h"
#include "policies/name_words.h"

namespace stage {
namespace {

constexpr const char* kPipelineIndex = "model_index.json";

bool is_one_name(const std::string& name) {
  return !name.empty() && is_tidy_relative(name) && name.find('/') == name.npos;
}

// Maps each part to its class. The index has [LIBRARY, CLASS], or [null, null] for an unused part.
std::map<std::string, std::string> classes_of_parts(const nlohmann::json& index) {
  std::map<std::string, std::string> parts;
  for (const auto& [name, part] : index.items()) {
    if (index.is_object() && is_one_name(name) && !name.starts_with('_') && part.is_array() &&
        part.size() == 2 && part[0].is_string() && part[1].is_string())
      parts[name] = part[1].get<std::string>();
  }
  return parts;
}

nlohmann::json json_in(const Entries& folder, const char* name) {
  const auto bytes = folder.has(name) ? folder.open(name) : nullptr;
  return bytes ? read_json_file(*bytes).root : nlohmann::json();
}

}  // namespace

std::vector<std::string> parts_of_model(const Entries& folder) {
  std::vector<std::string> parts;
  for (const auto& part : classes_of_parts(json_in(folder, kPipelineIndex)))
    parts.push_back(part.first);
  for (const nlohmann::json& module : json_in(folder, "modules.json"))
    parts.push_back(json_text(module, "path"));
  std::erase_if(parts, [&](const std::string& part) { return !folder.has(part); });
  return parts;
}

bool is_pipeline(const Entries& folder) { return folder.has(kPipelineIndex); }

void inspect_pipeline(const Entries& folder, Inspector& inspector) {
  const std::optional<nlohmann::json> index = inspector.read_json(folder, kPipelineIndex);
  if (!index) return;
  inspector.mark_finished();
  inspector.in_part(FileRole::kWeights, [&] {
    for (const auto& [name, class_name] : classes_of_parts(*index)) {
      const Entries part = folder.inner(name);
      const bool has_weights = std::ranges::any_of(part.names(), may_hold_tensors);
      if (part.names().empty()) {
        // Scripts switch these two off, and people then delete them.
        if (name == "safety_checker" || name == "feature_extractor") {
          inspector.warn(folder, name, "is missing; the pipeline loads only with it set to None");
        } else {
          inspector.missing(folder, name);
        }
      } else if (has_model_weights(part) || has_weights) {
        inspect_formats(part, inspector);
      } else if (part.has("config.json") && !has_word(class_name, {"tokenizer", "processor"})) {
        inspector.missing(part, name.starts_with("text_encoder") || name == "image_encoder"
                                    ? "model.safetensors"
                                    : "diffusion_pytorch_model.safetensors");
      }
    }
  });
}

}  // namespace stage
