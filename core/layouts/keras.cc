// Keras: a file for each epoch from ModelCheckpoint, or the folder of BackupAndRestore. Each holds
// the optimizer's variables with the model's.

#include <map>
#include <nlohmann/json.hpp>
#include <set>
#include <utility>

#include "core/layouts/built_in.h"
#include "core/layouts/file_name.h"
#include "core/layouts/names.h"
#include "core/layouts/series.h"
#include "io/path.h"

namespace stage {
namespace {

constexpr const char* kBackupWeights = "latest.weights.h5";
constexpr const char* kBackupState = "training_metadata.json";
constexpr std::string_view kWeightsSuffix = ".weights.h5";
constexpr std::string_view kKerasIndexSuffix = ".weights.json";
constexpr std::string_view kFirstShardSuffix = "_00000.weights.h5";

// For a shard NAME_00001.weights.h5, the name of its index. Empty for any other file.
std::string index_of_shard(const Entries& folder, const std::string& name) {
  if (!name.ends_with(kWeightsSuffix) || name.size() <= kFirstShardSuffix.size()) return {};
  const std::string stem = name.substr(0, name.size() - kFirstShardSuffix.size());
  if (!number_between(name, stem + "_", kWeightsSuffix)) return {};
  const std::string index = stem + std::string(kKerasIndexSuffix);
  return folder.has(index) || folder.has(stem + std::string(kFirstShardSuffix)) ? index : "";
}

// HDF5 also holds datasets and simulations.
bool may_be_model(const std::string& name, const FileName& parsed) {
  const bool is_keras_3 = name.ends_with(".keras") || name.ends_with(kWeightsSuffix) ||
                          name.ends_with(kKerasIndexSuffix);
  if (parsed.step)
    return is_keras_3 || has_word(parsed.series, {"weights", "epoch", "checkpoint", "ckpt"});
  return names_lone_checkpoint(parsed.series) &&
         (is_keras_3 || has_word(parsed.series, {"weights", "model"}));
}

void inspect_keras_shards(const Entries& folder, const std::string& index_name,
                          Inspector& inspector) {
  const std::optional<nlohmann::json> index = inspector.read_json(folder, index_name);
  if (!index) return;
  inspector.mark_finished();
  std::set<std::string> shards;
  for (const nlohmann::json& files : index->value("weight_map", nlohmann::json())) {
    for (const nlohmann::json& file : files) {  // A string is its own one element.
      if (file.is_string()) shards.insert(base_name(file.get<std::string>()));
    }
  }
  if (shards.empty()) inspector.fault(folder, index_name, "lists no shards");
  inspector.check_files(folder, {shards.begin(), shards.end()});
}

class KerasLayout final : public Layout {
 public:
  std::string name() const override { return "keras"; }

  bool holds_save(const Entries& folder) const override {
    // Without the state file it may be ModelCheckpoint's, and is whole by itself.
    return folder.has_matching(kBackupState) && folder.has_matching(kBackupWeights);
  }

  bool saves_in_place() const override { return true; }

  void find(const Entries& folder, Run& run) const override {
    if (holds_save(folder)) return;
    const std::vector<std::string_view> extensions{".keras", kWeightsSuffix, kKerasIndexSuffix,
                                                   ".h5", ".hdf5"};
    std::map<std::string, std::vector<std::string>> members;
    for (const std::string& name : folder.names()) {
      if (!parse_file_name(name, extensions)) continue;
      const std::string index = index_of_shard(folder, name);
      members[index.empty() ? name : index].push_back(name);
    }
    std::map<std::string, std::vector<Save>> series;
    std::vector<Save> lone;
    for (auto& [name, files] : members) {
      const std::optional<FileName> parsed = parse_file_name(name, extensions);
      if (!parsed || !may_be_model(name, *parsed)) continue;
      Save save = save_at(folder.path(), name, parsed->step);
      save.members = std::move(files);
      (parsed->step ? series[parsed->series] : lone).push_back(std::move(save));
    }
    for (auto& one : series) add_series(std::move(one.second), run);
    for (Save& save : lone) {
      save.is_overwritten_in_place = series.empty();
      run.saves.push_back(std::move(save));
    }
  }

  std::vector<std::string> markers(const Save& save) const override {
    return {save.name.find('.') == save.name.npos ? join(save.name, kBackupState) : save.name};
  }

  void inspect(const Entries& folder, Inspector& inspector) const override {
    const std::string& name = inspector.save().name;
    Inspection& result = inspector.result();
    if (name.ends_with(kKerasIndexSuffix)) {
      inspect_keras_shards(inspector.beside(), name, inspector);
    } else if (!inspector.beside().has_folder(name)) {
      inspector.check_files(inspector.beside(), {name});
    } else if (!holds_save(folder)) {
      inspector.doubt(inspector.beside(), name, "is a folder, and not one that Keras writes");
    } else if (const std::optional<nlohmann::json> state =
                   inspector.read_json(folder, kBackupState)) {
      inspector.mark_finished();
      inspector.check_files(folder, {kBackupWeights});
      const auto epoch = state->find("epoch");
      if (epoch != state->end() && epoch->is_number_integer())
        result.step = epoch->get<std::int64_t>();
    }
    result.metrics = metrics_in(name);
    result.loadable = true;
    result.resumable = true;
    result.why_inseparable = "Keras keeps the model and the optimizer in one file";
  }
};

}  // namespace

std::unique_ptr<Layout> keras_layout() { return std::make_unique<KerasLayout>(); }

}  // namespace stage
