#include "core/layouts/final_model.h"

#include <algorithm>
#include <set>

#include "core/base/text.h"
#include "core/layouts/built_in.h"
#include "core/layouts/contents.h"
#include "core/layouts/save_files.h"

namespace stage {
namespace {

// A later training starts at either end of the run's saves, so the middle need not be asked.
constexpr std::size_t kSavesAtEachEnd = 128;

// Weights that are this much older than the final model are what the run started from.
constexpr std::chrono::hours kLongestExport{1};

constexpr std::string_view kSettingsGlobs =
    "*.index.json *.index.*.json config.json generation_config.json adapter_config.json "
    "model_index.json modules.json quant*_config.json router_config.json sentence_*_config.json "
    "config_sentence_transformers.json *processor_config.json tokenizer.json tokenizer_config.json "
    "special_tokens_map.json added_tokens.json normalizer.json tekken.json *vocab*.json vocab*.txt "
    "merges.txt bpe.codes *.model tokenizer.model.v* *.spm *.tiktoken chat_template.* "
    "additional_chat_templates modeling_*.py configuration_*.py tokenization_*.py *processing_*.py";
// Only a model of no known kind may keep its configuration in these.
constexpr std::string_view kOtherSettingsGlobs =
    "config.yaml config.yml model_config.* params.json";

// The files of tensors at the top that belong to no save, and are neither state nor data.
std::vector<std::string> loose_weights(const Entries& folder, const Run& run) {
  std::set<std::string_view> members;
  for (const Save& save : run.saves) {
    if (save.folder == folder.path() && may_hold_tensors(save.members.back()))
      members.insert(save.members.begin(), save.members.end());
  }
  std::vector<std::string> names;
  for (const std::string& name : folder.names()) {
    if (format_of(name) != FileFormat::kWeights && !name.ends_with(".bin")) continue;
    if (members.contains(name) || name.starts_with('.') ||
        is_one_of(extension_of(name), {".gguf", ".onnx"}))
      continue;
    const ParsedName parsed = parse_name(name);
    const bool is_data = names_data(name) || has_word(name, {"train", "val", "test"});
    if (!parsed.is_temporary && !parsed.may_have_key() && !is_data &&
        !has_word(name, {"best", "last", "latest"}) &&
        (role_of(name) == FileRole::kWeights || has_word(name, {"final"})))
      names.push_back(name);
  }
  return names;
}

// kohya's result has the name that its saves begin with.
bool is_named_like_result(const std::string& name, const Run& run) {
  const std::string stem(without_extension(name));
  return role_of(name) == FileRole::kWeights &&
         (has_word(stem, {"final"}) ||
          has_only_words(stem, {"model", "weights", "pytorch", "lora", "net", "learned", "embeds",
                                "trained", "rank"}) ||
          (!run.saves.empty() && run.saves.front().name.starts_with(stem + "-")));
}

// With only its first member, or with none if there is no model.
Save start_of_model(const Entries& folder, const std::vector<std::string>& weights,
                    const Run& run) {
  if (is_adapter(folder) || is_model(folder)) {
    Save model = built_in_layout(is_adapter(folder) ? "peft" : "model").save_at(folder.path(), "");
    model.name = folder.has("final") ? "final-model" : "final";
    const auto first = std::ranges::find_if(
        weights, [](const std::string& name) { return has_word(name, {"model"}); });
    model.members = first != weights.end() ? std::vector{*first} : parts_of_model(folder);
    return model;
  }
  const auto first = std::ranges::find_if(
      weights, [&](const std::string& name) { return is_named_like_result(name, run); });
  if (first == weights.end()) return {};
  const char* layout = built_in_layout("keras").match(*first)             ? "keras"
                       : is_one_of(extension_of(*first), {".pt", ".pth"}) ? "torch"
                                                                          : "general";
  return built_in_layout(layout).save_at(folder.path(), *first);
}

}  // namespace

std::optional<Save> model_at_top(const Entries& folder, const Run& run) {
  std::vector<std::string> weights = loose_weights(folder, run);
  Save model = start_of_model(folder, weights, run);
  if (model.members.empty()) return std::nullopt;
  model.is_final = true;
  const Time saved = save_time(folder.view(), model);
  std::erase_if(weights, [&](const std::string& name) {
    return !has_word(name, {"model"}) &&
           folder.view().facts(folder.path_of(name)).value_or(FileFacts()).modified <
               saved - kLongestExport;
  });
  const auto add = [&](const std::vector<std::string>& names) {
    for (const std::string& name : names) {
      if (!name.empty() && std::ranges::count(model.members, name) == 0)
        model.members.push_back(name);
    }
  };
  add(weights);
  add(parts_of_model(folder));
  if (is_adapter(folder)) add(adapters_in(folder));
  for (const std::string& glob : split(kSettingsGlobs, " ")) add(folder.expand(glob));
  for (const std::string& glob : split(model.entry.empty() ? "" : kOtherSettingsGlobs, " "))
    add(folder.expand(glob));
  return model;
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
  std::erase_if(run.saves, [&](const Save& save) {
    const bool is_leftover = !save.siblings && !save.is_final && !save.is_overwritten_in_place;
    if (is_leftover) run.leftover_model = save.path();
    return is_leftover;
  });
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
