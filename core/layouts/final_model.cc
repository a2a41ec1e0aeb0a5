#include "core/layouts/final_model.h"

#include <algorithm>
#include <array>

#include "core/layouts/built_in.h"
#include "core/layouts/contents.h"
#include "core/layouts/save_files.h"

namespace stage {
namespace {

// A later training starts at either end of the run's saves, so the middle need not be asked.
constexpr std::size_t kSavesAtEachEnd = 128;

constexpr std::array kWeightsGlobs{"*.safetensors", "pytorch_model*.bin", "adapter_model.bin",
                                   "diffusion_pytorch_model*.bin"};
constexpr std::array kSettingsGlobs{"*.index.json",
                                    "*.index.*.json",
                                    "config.json",
                                    "generation_config.json",
                                    "adapter_config.json",
                                    "model_index.json",
                                    "modules.json",
                                    "quant*_config.json",
                                    "router_config.json",
                                    "sentence_*_config.json",
                                    "config_sentence_transformers.json",
                                    "*processor_config.json",
                                    "tokenizer.json",
                                    "tokenizer_config.json",
                                    "special_tokens_map.json",
                                    "added_tokens.json",
                                    "normalizer.json",
                                    "tekken.json",
                                    "*vocab*.json",
                                    "vocab*.txt",
                                    "merges.txt",
                                    "bpe.codes",
                                    "*.model",
                                    "tokenizer.model.v*",
                                    "*.spm",
                                    "*.tiktoken",
                                    "chat_template.*",
                                    "additional_chat_templates",
                                    "modeling_*.py",
                                    "configuration_*.py",
                                    "tokenization_*.py",
                                    "*processing_*.py"};

bool is_named_like_result(const Family& family, const FolderSaves& found) {
  const std::string_view stem = without_extension(family.example.finished);
  if (family.is_numbered() || family.format() != FileFormat::kWeights ||
      family.role() != FileRole::kWeights || family.example.has(NumberKind::kPartCount) ||
      names_data(stem))
    return false;
  const auto is_plain = [](const std::string& word) {
    return is_one_of(
        word, {"model", "weights", "pytorch", "lora", "net", "learned", "embeds", "trained"});
  };
  return has_word(stem, {"final"}) || std::ranges::all_of(words_in(stem), is_plain) ||
         (found.has_numbered() &&
          found.series.front().saves().front().name.starts_with(std::string(stem) + "-"));
}

}  // namespace

std::optional<Save> model_at_top(const Entries& folder, const Run& run) {
  if (!is_adapter(folder) && !is_model(folder)) return std::nullopt;
  Save model = built_in_layout(is_adapter(folder) ? "peft" : "model").save_at(folder.path(), "");
  model.is_final = true;
  model.name = folder.has("final") ? "final-model" : "final";
  model.members.clear();
  const auto add = [&](const std::vector<std::string>& names) {
    for (const std::string& name : names) {
      const auto has_it = [&](const Save& save) {
        return std::ranges::count(save.members, name) > 0;
      };
      if (!name.empty() && !has_it(model) && std::ranges::none_of(run.saves, has_it))
        model.members.push_back(name);
    }
  };
  for (const char* glob : kWeightsGlobs) {
    std::vector<std::string> names = folder.expand(glob);
    std::erase_if(names, [](const std::string& name) {
      return parse_name(name).may_have_key() || role_of(name) != FileRole::kWeights ||
             names_data(name);
    });
    add(names);
  }
  add(parts_of_model(folder));
  if (is_adapter(folder)) add(adapters_in(folder));
  if (model.members.empty()) return std::nullopt;
  for (const char* glob : kSettingsGlobs) add(folder.expand(glob));
  return model;
}

void add_final_files(const Entries& folder, FolderSaves& found) {
  const bool is_hub_model = is_adapter(folder) || is_model(folder);
  for (const Family& family : found.others) {
    const std::vector<std::string>& names = family.groups.front().names;
    const std::string_view extension = extension_of(family.example.finished);
    if (!is_named_like_result(family, found) || is_one_of(extension, {".gguf", ".onnx"}) ||
        (is_hub_model && extension == ".safetensors"))
      continue;
    const char* layout = built_in_layout("keras").match(names.front()) ? "keras"
                         : is_one_of(extension, {".pt", ".pth"})       ? "torch"
                                                                       : "general";
    Save save = built_in_layout(layout).save_at(folder.path(), names.front());
    save.members = names;
    save.is_final = true;
    found.series.push_back({{{std::move(save)}}, family.training});
  }
}

void mark_final_saves(const View& view, FolderSaves& found) {
  for (SaveSeries& series : found.series) {
    Save& save = series.saves().front();
    if (save.is_numbered() || save.layout->is_users) continue;
    // A lone "model_final.pt" is rather a model that was published under that name.
    if (has_word(save.name, {"final"}))
      save.is_final = found.series.size() > 1 || format_of(save.name) == FileFormat::kNone;
    if (!save.path().ends_with("/weights/best.pt")) continue;
    const std::unique_ptr<Bytes> bytes = view.open(save.path());
    save.is_final = bytes && has_lost_optimizer(read_torch_pickle(*bytes).root);
  }
}

void settle_final_models(const View& view, Run& run) {
  if (std::ranges::none_of(run.saves, &Save::is_final)) return;
  std::vector<const Save*> others;
  for (const Save& save : run.saves) {
    if (!save.is_final && !has_word(save.name, {"best"})) others.push_back(&save);
  }
  if (others.size() > 2 * kSavesAtEachEnd)
    others.erase(others.begin() + kSavesAtEachEnd, others.end() - kSavesAtEachEnd);
  Time last_saved = Time::min();
  view.for_each(others.size(), [&](std::size_t i) {
    const Time saved = save_time(view, *others[i]);
    last_saved = std::max(last_saved, saved);
  });
  for (Save& save : run.saves)
    save.is_final = save.is_final && !is_later(last_saved, save_time(view, save));
  std::erase_if(run.saves, [](const Save& save) { return save.entry.empty() && !save.is_final; });
}

bool is_trainers_output(const Entries& folder) {
  // A model on the hub often has the Trainer's files with it, and has this file too.
  if (!folder.has("training_args.bin") || folder.has(".gitattributes")) return false;
  return std::ranges::any_of(folder.names(), [](const std::string& name) {
    return name.starts_with(".env") || is_one_of(name, {"runs", "logs", "wandb", "mlruns"}) ||
           is_one_of(extension_of(name), {".log", ".out", ".err"});
  });
}

}  // namespace stage
