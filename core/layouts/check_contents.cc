#include "core/layouts/contents.h"

#include <algorithm>
#include <array>
#include <map>
#include <set>

#include "core/base/escape.h"
#include "core/layouts/checks.h"
#include "core/layouts/names.h"
#include "policies/name_numbers.h"
#include "policies/name_words.h"
#include "policies/numbered_parts.h"

namespace stage {
namespace {

// At most this many kinds of files are read for the counts and the optimizer that they may hold.
constexpr std::size_t kReadKindsMax = 8;
constexpr std::uint64_t kReadJsonMaxBytes = 64 << 10;
constexpr std::array kStepKeys{"global_step", "step",        "steps_run", "iter",
                               "iteration",   "num_updates", "iter_num",  "current_step"};
constexpr std::array kEpochKeys{"epoch", "epochs_run", "current_epoch"};

bool is_optimizer_name(const PickleValue& key) {
  const std::string name = key.text().value_or("");
  return name == "param_groups" || has_word(name, {"optim", "optimizer", "optimizers", "opt"});
}

// Whether the dict holds tensors and nothing else.
bool is_bare_state_dict(const PickleValue& state) {
  const auto entries = state.entries();
  return !entries.empty() && std::ranges::all_of(entries, [](const auto& entry) {
    return entry.second.class_name().starts_with("torch._utils._rebuild");
  });
}

// Notes the step and the epoch that a file records. `integer_at` looks up a key in that file.
template <typename Lookup>
void note_counts(const Lookup& integer_at, Inspector& inspector) {
  Key& recorded = inspector.result().recorded;
  for (const std::string_view key : kStepKeys)
    recorded.step = recorded.step ? recorded.step : integer_at(key);
  for (const std::string_view key : kEpochKeys)
    recorded.epoch = recorded.epoch ? recorded.epoch : integer_at(key);
}

// Notes the counts and the number of ranks that a small JSON file records.
void read_json_facts(const Bytes& bytes, FileRole role, Inspector& inspector) {
  const nlohmann::json root =
      bytes.size() <= kReadJsonMaxBytes ? read_json_file(bytes).root : nlohmann::json();
  const auto integer_at = [&](std::string_view key) { return json_integer(root, key); };
  // In a model's configuration, a "step" is a setting and not progress.
  if (role != FileRole::kWeights) note_counts(integer_at, inspector);
  if (!inspector.world_size) inspector.world_size = integer_at("world_size");
}

// Notes the counts, the metrics and the optimizer that a torch file holds. `is_loaded` says that a
// loader needs this file for the weights.
void read_torch_facts(const std::string& name, const Bytes& bytes, bool is_loaded,
                      Inspector& inspector) {
  Inspection& result = inspector.result();
  const PickleValue state = read_torch_pickle(bytes).root;
  note_counts([&](std::string_view key) { return state[key].integer(); }, inspector);
  if (!inspector.world_size) inspector.world_size = state["world_size"].integer();
  for (const char* metric : {"val_loss", "eval_loss", "val_acc", "val_accuracy"}) {
    if (const std::optional<double> value = state[metric].number()) result.metrics[metric] = *value;
  }
  const bool holds_optimizer = has_optimizer_state(state);
  result.has_optimizer |= holds_optimizer;
  if (!is_loaded) return;
  // A script that saves more than the tensors does so in order to resume.
  const bool holds_more = state.exists() ? !is_bare_state_dict(state) && !has_lost_optimizer(state)
                                         : has_word(name, {"checkpoint", "ckpt", "state", "steps"});
  result.resumable |= holds_more;
  if (holds_optimizer || (holds_more && result.beyond_weights.empty()))
    result.why_inseparable = name + " holds the model and the training state together";
}

// Whether the file holds an optimizer and no weights. Such a file is what is left of a checkpoint,
// or the first that a rank has written.
bool is_optimizer_alone(const Entries& folder, const std::string& name) {
  if (role_of(name) != FileRole::kOptimizer) return false;
  const PickleValue state = folder.torch_state(name);
  return state.exists() && !is_bare_state_dict(state) &&
         std::ranges::none_of(state.entries(), [](const auto& entry) {
           return has_word(entry.first.text().value_or(""),
                           {"model", "net", "weights", "module"}) ||
                  entry.first.text() == "state_dict";
         });
}

// Adds a fault if the checkpoint has training state but nothing that could be its weights.
void check_has_weights(const std::vector<std::string>& paths, Inspector& inspector) {
  const FoundCheckpoint& checkpoint = inspector.checkpoint();
  const Entries& beside = inspector.beside();
  const std::string name = name_of(checkpoint.entry);
  // Under ZeRO-3 no weights can be loaded, and yet none are missing.
  const bool has_shards = inspector.result().layout.find("deepspeed") != std::string::npos;
  if (has_shards || inspector.is_broken() ||
      (inspector.result().loadable && !is_optimizer_alone(beside, name)))
    return;
  // Any other file may hold the weights in a format of the trainer's own.
  const bool has_others = std::ranges::any_of(paths, [&](const std::string& path) {
    return (path == checkpoint.entry ? role_of(name) : file_in_checkpoint(path, checkpoint).role) ==
               FileRole::kWeights &&
           format_of(name_of(path)) != FileFormat::kSide;
  });
  inspector.in_part(FileRole::kWeights, [&] {
    inspector.fault(has_others ? FaultKind::kNotUnderstood : FaultKind::kMissing, beside, name,
                    "has no weights with it");
  });
}

// The folder that holds `path`. Messages name a file in the checkpoint's own folder relative to it.
Entries folder_of(const std::string& path, const Inspector& inspector) {
  const FoundCheckpoint& checkpoint = inspector.checkpoint();
  const std::string folder = parent_of(path);
  if (!is_within(folder, checkpoint.entry)) return inspector.run_folder().inner(folder);
  return Entries(inspector.run_folder().view(), checkpoint.path())
      .inner(relative_to(folder, checkpoint.entry));
}

// Whether a gap at `shard` is no fault by itself. An index says which shards there are, and a
// loader that finds the weights in one file ignores the shards that an earlier save left.
bool has_index_or_whole_file(const Entries& folder, const std::string& shard) {
  const std::size_t of = shard.find("-of-");
  if (of == shard.npos) return false;
  const std::string stem = shard.substr(0, shard.rfind('-', of - 1));
  const std::string extension(extension_of(shard));
  return !extension.empty() &&
         (folder.has(stem + extension) ||
          folder.has_matching(stem.substr(0, stem.find('.')) + extension + ".index.", "json"));
}

}  // namespace

bool has_optimizer_state(const PickleValue& state) {
  const auto holds_one = [](const PickleValue& dict) {
    return std::ranges::any_of(dict.entries(), [](const auto& entry) {
      const PickleKind kind = entry.second.kind();
      return kind >= PickleKind::kList && is_optimizer_name(entry.first) &&
             !entry.second.class_name().starts_with("torch._utils._rebuild");
    });
  };
  return holds_one(state) || holds_one(state["state"]);
}

bool has_lost_optimizer(const PickleValue& state) {
  return state["optimizer"].kind() == PickleKind::kNone && !has_optimizer_state(state);
}

void inspect_formats(const Entries& folder, Inspector& inspector) {
  if (inspector.has_seen(folder.path())) return;
  inspector.note_seen(folder, "", false);
  Inspection& result = inspector.result();
  const bool is_of_weights = role_of(folder.shown("")) == FileRole::kWeights;
  bool has_weights = true;
  bool has_optimizer = false;
  if (has_dcp_files(folder) && (folder.has_matching("__") || has_dcp_metadata(folder))) {
    has_optimizer = inspect_dcp(folder, inspector);
  } else if (folder.has("_METADATA") || folder.has_matching("ocdbt.process_")) {
    inspect_orbax_tree(folder, inspector);
    has_optimizer = true;
  } else if (is_deepspeed_tag(folder) && !folder.has("zero")) {
    has_weights = !inspect_deepspeed_tag(folder, inspector).is_zero3;
    has_optimizer = true;
  } else {
    has_weights = false;
  }
  if (is_adapter(folder)) inspect_adapter(folder, inspector);
  if (has_model_weights(folder)) inspect_model_weights(folder, inspector);
  if (is_pipeline(folder)) inspect_pipeline(folder, inspector);
  has_weights |= is_adapter(folder) || has_model_weights(folder) || is_pipeline(folder);
  for (const std::string& shard : folder.expand("*.data-00000-of-*")) {
    inspect_tensor_bundle(folder, shard.substr(0, shard.rfind(".data-")), inspector);
    has_weights = true;
  }
  if (folder.has("variables.index")) inspect_tensor_bundle(folder, "variables", inspector);
  result.loadable |= has_weights && is_of_weights;
  result.has_optimizer |= has_optimizer;
  if (has_optimizer && is_of_weights) result.why_inseparable = kShardsHoldBoth;
}

bool inspect_files(const std::vector<std::string>& paths, Inspector& inspector) {
  std::map<std::string, std::vector<std::string>> by_folder;
  for (const std::string& path : paths) by_folder[parent_of(path)].push_back(name_of(path));
  bool has_weights = false;
  for (auto& [path, names] : by_folder) {
    const Entries folder = folder_of(join(path, names.front()), inspector);
    // Only a folder inside a member is checked as a whole. Any other is shared between checkpoints.
    const auto holds_it = [&](const std::string& member) { return is_within(path, member); };
    if (std::ranges::any_of(inspector.checkpoint().members, holds_it))
      inspector.in_part({}, [&] { inspect_formats(folder, inspector); });
    for (const std::string& name : names) {
      const ParsedName parsed = parse_name(name);
      if (parsed.is_temporary && may_hold_tensors(parsed.finished) &&
          std::ranges::count(names, parsed.finished) == 0)
        inspector.fault(FaultKind::kUnfinished, folder, name, "still has a temporary name");
      has_weights = has_weights ||
                    (may_hold_tensors(name) && role_of(folder.shown(name)) == FileRole::kWeights);
    }
    // A shard that DCP's metadata does not list is left from an earlier save, and may be empty.
    std::erase_if(names, [](const std::string& name) {
      return (!may_hold_tensors(name) && !name.ends_with(".json")) || name.ends_with(".distcp") ||
             parse_name(name).is_temporary;
    });
    inspector.check_files(folder, names);
  }
  return has_weights;
}

bool inspect_other_weights(const std::vector<std::string_view>& skipped, Inspector& inspector) {
  const FoundCheckpoint& checkpoint = inspector.checkpoint();
  std::vector<std::string> paths = inspector.files().paths();
  std::erase_if(paths, [&](const std::string& path) {
    const CheckpointFile file = file_in_checkpoint(path, checkpoint);
    const auto starts_it = [&](std::string_view start) {
      return file.path_inside.starts_with(start);
    };
    return file.path_inside.empty() || file.role != FileRole::kWeights ||
           !(may_hold_tensors(path) || path.ends_with(".index.json")) ||
           std::ranges::any_of(skipped, starts_it);
  });
  inspect_files(paths, inspector);
  return !paths.empty();
}

void check_numbering(const Entries& folder, const std::vector<std::string>& paths,
                     Inspector& inspector) {
  std::vector<std::string> of_data;
  std::map<std::string, Entries> folders;
  for (const MissingPart& part : missing_parts(paths)) {
    const std::string above = parent_of(part.path);
    const Entries& holder = folders.try_emplace(above, folder.inner(above)).first->second;
    if (holder.has(name_of(part.path))) continue;
    if (!part.is_of_model) {
      of_data.push_back(part.path);
    } else if (!has_index_or_whole_file(holder, name_of(part.path))) {
      inspector.missing(holder, name_of(part.path));
    }
  }
  if (!of_data.empty())
    inspector.warn(folder, "", "has only part of a numbered series: it lacks " + some_of(of_data));
}

void inspect_contents(const Entries& /*own*/, Inspector& inspector) {
  const FoundCheckpoint& checkpoint = inspector.checkpoint();
  Inspection& result = inspector.result();
  const std::vector<std::string>& paths = inspector.files().paths();
  const bool is_file = std::ranges::count(paths, checkpoint.entry) > 0;
  const bool has_weights = inspect_files(paths, inspector) || result.loadable;
  if (is_file) inspector.check_files(inspector.beside(), {name_of(checkpoint.entry)});
  check_numbering(inspector.run_folder(), paths, inspector);

  // A loader reads the weights. If no file is named like weights, it reads the state instead.
  std::vector<std::pair<CheckpointFile, bool>> to_read;
  std::set<std::string> kinds;
  for (const std::string& path : paths) {
    CheckpointFile file = file_in_checkpoint(path, checkpoint);
    const bool is_loaded = file.role == FileRole::kWeights ||
                           (file.role == FileRole::kOtherState && !has_weights && !is_file);
    const bool is_json = path.ends_with(".json");
    if (!is_loaded && !is_json) result.beyond_weights.push_back(path);
    const bool holds_tensors = may_hold_tensors(path) || path == checkpoint.entry;
    result.loadable |= is_loaded && holds_tensors;
    const bool is_model_file = path.ends_with(".safetensors") || path.ends_with(".distcp") ||
                               has_word(name_of(path), {"pytorch"}) || path.ends_with("_model.bin");
    if ((is_json || holds_tensors) && !is_model_file && kinds.size() < kReadKindsMax &&
        kinds.insert(file.kind).second)
      to_read.emplace_back(std::move(file), is_loaded);
  }
  for (const auto& [file, is_loaded] : to_read) {
    const std::unique_ptr<Bytes> bytes = inspector.run_folder().open(file.path);
    if (bytes && file.path.ends_with(".json")) {
      read_json_facts(*bytes, file.role, inspector);
    } else if (bytes) {
      read_torch_facts(name_of(file.path), *bytes, is_loaded, inspector);
    }
  }

  check_has_weights(paths, inspector);
  result.metrics.merge(metrics_in(checkpoint.name));
  if (!result.position.step && checkpoint.is_overwritten_in_place)
    result.position.step = result.recorded.step;
  result.resumable |= result.has_optimizer;
  // A numbered file of bare weights may be all that its trainer resumes from.
  result.is_never_resumable = !result.resumable && !checkpoint.is_numbered();
}

LayoutCheck contents_check() { return {.inspect = inspect_contents}; }

}  // namespace stage
