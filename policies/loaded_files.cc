#include "policies/loaded_files.h"

#include <algorithm>

#include "policies/name_words.h"

namespace stage {
namespace {

// The folder of a path, with its closing slash. It is empty for the root.
std::string_view folder_part(std::string_view path) { return path.substr(0, path.rfind('/') + 1); }

std::string in_folder(std::string_view folder, std::string_view rest) {
  return std::string(folder).append(rest);
}

std::string without_numbers(std::string_view path) {
  std::string shape(folder_part(path));
  for (const char c : last_name(path)) {
    if (!is_ascii_digit(c)) {
      shape += c;
    } else if (!shape.ends_with('#')) {
      shape += '#';
    }
  }
  return shape;
}

// A file's extension, with one standing for all the formats that a loader takes together.
std::string_view data_format(std::string_view name) {
  const std::string_view extension = extension_of(name);
  if (is_one_of(extension, {".jpeg", ".png", ".webp", ".JPEG", ".JPG", ".PNG"})) return ".jpg";
  if (is_one_of(extension, {".flac", ".mp3", ".ogg"})) return ".wav";
  return extension == ".tsv" ? ".csv" : extension;
}

// What transformers, PEFT, diffusers, vLLM, DeepSpeed, Megatron and datasets look for by name.
bool is_loader_setting(std::string_view name) {
  constexpr std::string_view kConfig = "_config.json";
  if (name.ends_with(kConfig)) {
    return is_one_of(name.substr(0, name.size() - kConfig.size()),
                     {"adapter", "generation", "tokenizer", "preprocessor", "video_preprocessor",
                      "processor", "audio_tokenizer", "scheduler", "quantize", "quantization",
                      "quant", "hf_quant", "sentence_bert"});
  }
  return is_one_of(name, {"config.json",
                          "params.json",
                          "model_index.json",
                          "modules.json",
                          "config_sentence_transformers.json",
                          "tokenizer.json",
                          "tekken.json",
                          "added_tokens.json",
                          "special_tokens_map.json",
                          "vocab.json",
                          "vocab.txt",
                          "merges.txt",
                          "bpe.codes",
                          "chat_template.jinja",
                          "chat_template.json",
                          "latest",
                          "latest_checkpointed_iteration.txt",
                          "dataset_dict.json",
                          "dataset_info.json",
                          "dataset_infos.json",
                          "state.json"}) ||
         name.ends_with(".index.json") || name.starts_with("tokenizer.model") ||
         is_one_of(extension_of(name), {".model", ".spm", ".tiktoken"});
}

// Object storage cannot rename a file, so a repair keeps it as NAME.1.edited/NAME.
bool is_kept_by_repair(std::string_view path) {
  std::string_view folder = folder_part(path);
  if (!folder.ends_with(".edited/")) return false;
  folder.remove_suffix(1);
  return last_name(folder).starts_with(last_name(path));
}

// Hidden files, logs, and the caches and indexes that loaders write beside their data.
bool is_byproduct(std::string_view path) {
  const std::string_view name = last_name(path);
  const std::string_view extension = extension_of(name);
  return path.starts_with('.') || path.find("/.") != path.npos || is_python_cache(path) ||
         is_kept_by_repair(path) ||
         is_one_of(extension, {".log", ".out", ".err", ".lock", ".cache", ".tmp", ".edited"}) ||
         name.starts_with("events.out.tfevents.") || name.starts_with("cached_") ||
         (name.starts_with("cache-") && extension == ".arrow") ||
         (extension == ".npy" && has_word(name, {"idx", "index", "indexmap"}));
}

// Whether the file holds weights. The extension is not enough: data sets use the same formats.
bool holds_weights(std::string_view path) {
  const std::string_view name = last_name(path);
  if (is_one_of(name, {"manifest.ocdbt", "_METADATA", "_CHECKPOINT_METADATA"})) return true;
  if (names_model(name)) return may_hold_tensors(name);
  return (format_of(name) == FileFormat::kWeights && role_of(name) == FileRole::kWeights &&
          !names_data(name) && !has_word(name, {"shard", "train", "part", "chunk"}));
}

bool is_text_for_people(std::string_view name) {
  return extension_of(name) == ".md" || has_word(name, {"readme", "license", "notice"});
}

}  // namespace

bool is_python_cache(std::string_view path) {
  const std::string_view name = last_name(path);
  if (name == "__pycache__") return true;
  const std::string_view folder = folder_part(path);
  // Python writes NAME.pyc.NUMBER first. Numba's compiled functions lie there too.
  return (folder == "__pycache__/" || folder.ends_with("/__pycache__/")) &&
         (name.find(".pyc") != name.npos || is_one_of(extension_of(name), {".nbi", ".nbc"}));
}

bool is_output(std::string_view path) {
  if (is_byproduct(path)) return true;
  return format_of(last_name(path)) != FileFormat::kWeights &&
         has_word(path, {"result", "results", "metrics", "scores", "stats", "predictions", "preds",
                         "report", "log", "logs", "wandb", "mlruns", "tensorboard", "cache"});
}

LoadedFiles::LoadedFiles(std::span<const std::string_view> files) {
  for (const std::string_view path : files) {
    const std::string_view name = last_name(path);
    const std::string_view folder = folder_part(path);
    if (is_byproduct(path)) continue;
    for (std::string_view at = folder; folders_.emplace(at).second; at = folder_part(at)) {
      at.remove_suffix(1);
      numbered_.insert(without_numbers(at));
    }
    numbered_.insert(without_numbers(path));
    if (is_loader_setting(name) || name == "model.safetensors") settings_.emplace(path);
    if (holds_weights(path)) {
      weights_.insert({std::string(folder), in_folder(folder, extension_of(name))});
    } else if (name.ends_with(".py")) {
      if (name != "zero_to_fp32.py") code_.emplace(folder);
    } else if (!is_loader_setting(name) && !is_text_for_people(name) &&
               !(name.ends_with(".json") && is_output(name)) && !data_format(name).empty()) {
      data_.emplace(data_format(name));
      data_here_.insert(in_folder(folder, data_format(name)));
    }
  }
  bulk_files_ = std::ranges::count_if(files, [&](std::string_view path) { return is_bulk(path); });
}

bool LoadedFiles::is_changed_by(std::string_view path) const {
  if (is_byproduct(path)) return false;
  // `added` becomes the first new name on the path, and `folder` the folder that it was added to.
  std::string_view added = path;
  while (!folders_.contains(folder_part(added))) added.remove_suffix(last_name(added).size() + 1);
  const std::string_view folder = folder_part(added);
  const std::string_view name = last_name(path);
  const bool is_model = !weights_.empty();
  const bool is_in_new_folder = added != path;
  if (is_in_new_folder && has_word(last_name(added), {"cache", "wandb", "mlruns"})) return false;

  // A loader reads one more shard, rank or checkpoint of a series.
  const std::string shape = without_numbers(added);
  if (shape != added && numbered_.contains(shape) && !(is_model && is_output(added))) return true;
  if (folder_part(path).ends_with("additional_chat_templates/") ||
      folder_part(path).ends_with("custom_generate/"))
    return true;
  if (!is_in_new_folder && is_loader_setting(name)) return true;
  // transformers loads a model's code by these names, and that imports the modules beside it.
  if (!is_in_new_folder && name.ends_with(".py")) {
    return code_.contains(folder) || has_word(name, {"modeling", "configuration", "tokenization",
                                                     "processing", "extraction"});
  }
  if (!is_model) return changes_data_set(name);
  return !is_in_new_folder && changes_model(folder, name);
}

bool LoadedFiles::changes_model(std::string_view folder, std::string_view name) const {
  const std::string_view extension = extension_of(name);
  if (!weights_.contains(folder)) {  // Data may lie in a folder of its own beside a model.
    return !folder.empty() && !is_output(name) &&
           data_here_.contains(in_folder(folder, data_format(name)));
  }
  // transformers prefers model.safetensors to all else, and vLLM takes every file of that format.
  if (extension == ".safetensors") return true;
  if (name == "pytorch_model.bin") {
    return !settings_.contains(in_folder(folder, "model.safetensors")) &&
           !settings_.contains(in_folder(folder, "model.safetensors.index.json"));
  }
  if (!may_hold_tensors(name) || names_results(name)) return false;
  return weights_.contains(in_folder(folder, extension)) ||
         has_word(name, {"optimizer", "scheduler", "scaler", "rng"});
}

// The library datasets takes all files of the commonest format, and those named after a split.
bool LoadedFiles::changes_data_set(std::string_view name) const {
  const std::string_view format = data_format(name);
  if (is_text_for_people(name)) return false;
  if (data_.contains(format)) return true;
  if (is_output(name) || !is_one_of(format, {".parquet", ".arrow", ".csv", ".json", ".jsonl"}))
    return false;
  return (format.starts_with(".json") && (data_.contains(".json") || data_.contains(".jsonl")) &&
          !has_word(name, {"index", "idx"})) ||
         has_word(name, {"train", "validation", "test", "metadata"});
}

bool LoadedFiles::is_bulk(std::string_view path) const {
  const std::string_view name = last_name(path);
  if (is_output(path) || is_loader_setting(name)) return false;
  if (!weights_.empty()) return holds_weights(path);
  return !is_text_for_people(name) && !name.ends_with(".py");
}

bool LoadedFiles::is_saved_anew(const std::vector<std::string>& missing,
                                const std::vector<std::string>& changed,
                                const std::vector<std::string>& added) const {
  const auto bulk = [&](const std::string& path) { return is_bulk(path); };
  const bool is_all_gone = std::ranges::count_if(missing, bulk) == bulk_files_;
  return std::ranges::any_of(changed, bulk) || std::ranges::any_of(added, [&](const auto& path) {
           return is_bulk(path) && (is_all_gone || is_changed_by(path));
         });
}

}  // namespace stage
