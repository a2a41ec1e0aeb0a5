#include "core/layouts/final_model.h"

#include <algorithm>
#include <set>

#include "core/base/text.h"
#include "core/layouts/checks.h"
#include "core/layouts/contents.h"
#include "core/layouts/save_files.h"

namespace stage {
namespace {

// A later training writes at the low or the high end of the keys, so the middle need not be dated.
constexpr std::size_t kDatedAtEachEnd = 128;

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

// The files of tensors at the top that belong to no checkpoint, and are neither state nor data.
std::vector<std::string> loose_weights(const Entries& folder, const FolderScan& scan) {
  std::set<std::string_view> members;
  for (const FoundCheckpoint& checkpoint : scan.saves) {
    if (checkpoint.folder == folder.path() && may_hold_tensors(checkpoint.members.back()))
      members.insert(checkpoint.members.begin(), checkpoint.members.end());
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

// A result has a name such as "model" or "final". kohya names it by its checkpoints' prefix.
bool is_named_like_result(const std::string& name, const FolderScan& scan) {
  const std::string stem(without_extension(name));
  return role_of(name) == FileRole::kWeights &&
         (has_word(stem, {"final"}) ||
          has_only_words(stem, {"model", "weights", "pytorch", "lora", "net", "learned", "embeds",
                                "trained", "rank"}) ||
          (!scan.saves.empty() && scan.saves.front().name.starts_with(stem + "-")));
}

// Returns the model with only its main member, or with no members if there is no model.
FoundCheckpoint start_of_model(const Entries& folder, const std::vector<std::string>& weights,
                               const FolderScan& scan) {
  if (is_adapter(folder) || is_model(folder)) {
    FoundCheckpoint model =
        built_in_layout(is_adapter(folder) ? "peft" : "model").checkpoint_at(folder.path(), "");
    model.name = folder.has("final") ? "final-model" : "final";
    const auto first = std::ranges::find_if(
        weights, [](const std::string& name) { return has_word(name, {"model"}); });
    model.members = first != weights.end() ? std::vector{*first} : parts_of_model(folder);
    return model;
  }
  const auto first = std::ranges::find_if(
      weights, [&](const std::string& name) { return is_named_like_result(name, scan); });
  if (first == weights.end()) return {};
  const char* layout = built_in_layout("keras").match(*first)             ? "keras"
                       : is_one_of(extension_of(*first), {".pt", ".pth"}) ? "torch"
                                                                          : "general";
  return built_in_layout(layout).checkpoint_at(folder.path(), *first);
}

}  // namespace

std::optional<FoundCheckpoint> model_at_top(const Entries& folder, const FolderScan& scan) {
  std::vector<std::string> weights = loose_weights(folder, scan);
  FoundCheckpoint model = start_of_model(folder, weights, scan);
  if (model.members.empty()) return std::nullopt;
  model.is_final = true;
  const Time saved = save_time(folder.view(), model);
  std::erase_if(weights, [&](const std::string& name) {
    return !has_word(name, {"model"}) && folder.modified(name) < saved - kLongestExport;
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

void mark_final_checkpoints(const View& view, FolderSeries& found) {
  for (CheckpointSeries& series : found.series) {
    FoundCheckpoint& checkpoint = series.checkpoints().front();
    if (checkpoint.is_numbered() || checkpoint.layout->is_user_defined) continue;
    // A "model_final.pt" with no checkpoints beside it is more likely a published model.
    if (has_word(checkpoint.name, {"final"}))
      checkpoint.is_final =
          found.series.size() > 1 || format_of(checkpoint.name) == FileFormat::kNone;
    if (!checkpoint.path().ends_with("/weights/best.pt")) continue;
    checkpoint.is_final =
        has_lost_optimizer(Entries(view, checkpoint.folder).torch_state(checkpoint.entry));
  }
}

void settle_final_models(const View& view, FolderScan& scan) {
  if (std::ranges::none_of(scan.saves, &FoundCheckpoint::is_final)) return;
  std::vector<const FoundCheckpoint*> others;
  for (const FoundCheckpoint& checkpoint : scan.saves) {
    if (!checkpoint.is_final && !has_word(checkpoint.name, {"best"})) others.push_back(&checkpoint);
  }
  if (others.size() > 2 * kDatedAtEachEnd)
    others.erase(others.begin() + kDatedAtEachEnd, others.end() - kDatedAtEachEnd);
  Time last_saved = Time::min();
  view.for_each(others.size(), [&](std::size_t i) {
    const Time saved = save_time(view, *others[i]);
    last_saved = std::max(last_saved, saved);
  });
  for (FoundCheckpoint& checkpoint : scan.saves)
    checkpoint.is_final = checkpoint.is_final && !is_later(last_saved, save_time(view, checkpoint));
  std::erase_if(scan.saves, [&](const FoundCheckpoint& checkpoint) {
    const bool is_leftover =
        !checkpoint.siblings && !checkpoint.is_final && !checkpoint.is_overwritten_in_place;
    if (is_leftover) scan.leftover_model = checkpoint.path();
    return is_leftover;
  });
}

bool is_trainers_output(const Entries& folder) {
  // A model from the Hub often includes the Trainer's files, but then it has a .gitattributes too.
  if (!folder.has("training_args.bin") || folder.has(".gitattributes")) return false;
  return std::ranges::any_of(folder.names(), [](const std::string& name) {
    return name.starts_with(".env") || is_one_of(name, {"runs", "logs", "wandb", "mlruns"}) ||
           is_one_of(extension_of(name), {".log", ".out", ".err"});
  });
}

}  // namespace stage
