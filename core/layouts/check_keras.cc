// Keras: a file for each epoch from ModelCheckpoint, or the folder of BackupAndRestore. Each holds
// the optimizer's variables with the model's.

#include <set>

#include "core/layouts/built_in.h"
#include "core/layouts/names.h"
#include "policies/name_numbers.h"

namespace stage {
namespace {

constexpr const char* kBackupWeights = "latest.weights.h5";
constexpr const char* kBackupState = "training_metadata.json";
constexpr std::string_view kKerasIndexSuffix = ".weights.json";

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
  if (shards.empty())
    inspector.fault(FaultKind::kInconsistent, folder, index_name, "lists no shards");
  inspector.check_files(folder, {shards.begin(), shards.end()});
}

}  // namespace

void inspect_keras(const Entries& own, Inspector& inspector) {
  const Entries& beside = inspector.beside();
  const std::string& name = inspector.save().name;
  Inspection& result = inspector.result();
  if (name.ends_with(kKerasIndexSuffix)) {
    inspect_keras_shards(beside, name, inspector);
  } else if (name.ends_with(".weights.h5") && parse_name(name).has(NumberKind::kPart)) {
    inspector.missing(beside, name.substr(0, name.rfind('_')) + std::string(kKerasIndexSuffix));
  } else if (!beside.has_folder(name)) {
    inspector.check_files(beside, {name});
  } else if (!own.has_matching(kBackupWeights)) {
    inspector.fault(FaultKind::kNotUnderstood, beside, name,
                    "is a folder, and not one that Keras writes");
  } else if (const std::optional<nlohmann::json> state = inspector.read_json(own, kBackupState)) {
    inspector.mark_finished();
    inspector.check_files(own, {kBackupWeights});
    const auto epoch = state->find("epoch");
    if (epoch != state->end() && epoch->is_number_integer())
      result.position.step = epoch->get<std::int64_t>();
  }
  result.metrics = metrics_in(name);
  result.loadable = true;
  result.resumable = true;
  result.why_inseparable = "Keras keeps the model and the optimizer in one file";
}

}  // namespace stage
