// Keras: a file for each epoch from ModelCheckpoint, or the folder of BackupAndRestore. Both keep
// the optimizer's variables together with the model's.

#include <set>

#include "core/layouts/checks.h"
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
  for (const nlohmann::json& files : json_field(*index, "weight_map")) {
    for (const nlohmann::json& file : files) {  // Iterating over a string yields that string.
      if (file.is_string()) shards.insert(base_name(file.get<std::string>()));
    }
  }
  if (shards.empty())
    inspector.fault(FaultKind::kInconsistent, folder, index_name, "lists no shards");
  inspector.check_files(folder, {shards.begin(), shards.end()});
}

void inspect_keras(const Entries& own, Inspector& inspector) {
  const Entries& beside = inspector.beside();
  const std::string& name = inspector.checkpoint().name;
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
    if (const auto epoch = json_integer(*state, "epoch")) result.position.step = epoch;
  }
  result.metrics = metrics_in(name);
  result.loadable = true;
  result.resumable = true;
  result.why_inseparable = "Keras keeps the model and the optimizer in one file";
}

}  // namespace

LayoutCheck keras_check() {
  return {.inspect = inspect_keras, .checks_marker = true, .saves_in_place = true};
}

}  // namespace stage
