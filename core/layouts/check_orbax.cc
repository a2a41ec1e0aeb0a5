// Orbax: a folder for each step, which is written under a temporary name. Each thing that was saved
// in it, which Orbax calls an item, has a subfolder.

#include <algorithm>
#include <nlohmann/json.hpp>

#include "core/formats/ocdbt.h"
#include "core/formats/python_json.h"
#include "core/formats/zarr.h"
#include "core/layouts/checks.h"
#include "policies/name_words.h"

namespace stage {
namespace {

using Json = nlohmann::json;

constexpr const char* kOrbaxMetadata = "_CHECKPOINT_METADATA";
constexpr const char* kCommit = "commit_success.txt";
constexpr const char* kTreeMetadata = "_METADATA";
constexpr const char* kArrayMetadata = "array_metadatas";
constexpr const char* kMetrics = "metrics";
constexpr std::size_t kItemsMax = 256;

// Checks a file that holds JSON, although its name does not say so.
void check_as_json(const Entries& folder, const std::string& name, Inspector& inspector) {
  if (const std::unique_ptr<Bytes> bytes = inspector.open(folder, name))
    inspector.accept(folder, name, check_json(*bytes));
}

void inspect_database(const Entries& folder, Inspector& inspector) {
  inspector.check_files(folder, {kOcdbtManifest});
  const Entries data = folder.inner("d");
  if (folder.has("d") && data.names().empty())
    inspector.fault(FaultKind::kMissing, folder, "d", "has no files in it");
  inspector.check_files(data, data.names());
}

// Checks the data files of all processes against the lengths in the item's database.
void inspect_data_files(const Entries& item, Inspector& inspector) {
  if (inspector.is_broken()) return;
  const OcdbtTree tree = read_ocdbt_tree([&](const std::string& path) { return item.open(path); });
  if (inspector.accept(item, tree.file, tree.check)) inspector.check_lengths(item, tree.lengths);
}

// Without the database, each array is a Zarr folder that holds a description and chunks.
void inspect_plain_arrays(const Entries& item, Inspector& inspector) {
  item.view().for_each(item.names().size(), [&](std::size_t i) {
    const Entries array = item.inner(item.names()[i]);
    if (!array.has(".zarray") && !array.has("zarr.json")) return;
    for (const std::string& name : files_under(array, array.names())) {
      const std::unique_ptr<Bytes> bytes = inspector.open(array, name);
      if (!bytes) continue;
      const bool is_description = name.starts_with(".z") || name == "zarr.json";
      const ContainerCheck check = is_description ? check_json(*bytes) : check_zarr_chunk(*bytes);
      if (check.soundness == Soundness::kDamaged) inspector.accept(array, name, check);
    }
  });
}

void read_metrics(const Json& metrics, Inspection& result) {
  for (const auto& [name, value] : metrics.items()) {
    if (metrics.is_object() && value.is_number()) result.metrics[name] = value.get<double>();
  }
}

void inspect_item(const Entries& item, const std::string& handler, Inspector& inspector) {
  const bool holds_tree = handler.ends_with("StandardCheckpointHandler") ||
                          handler.ends_with("PyTreeCheckpointHandler");
  if (holds_tree || is_orbax_tree(item)) return inspect_orbax_tree(item, inspector);
  std::vector<std::string> files = item.names();
  std::erase(files, kCommit);
  if (files.empty())
    return inspector.fault(FaultKind::kMissing, item, "", "is missing or has no files in it");
  if (name_of(item.path()) == kMetrics && item.has(kMetrics)) {
    if (const auto metrics = inspector.read_json(item, kMetrics))
      read_metrics(*metrics, inspector.result());
  } else if (handler.ends_with("JsonCheckpointHandler")) {
    for (const std::string& file : files) check_as_json(item, file, inspector);
  }
}

// Maps each item's name to the class that wrote it. The metadata of older releases lists no items.
std::map<std::string, std::string> items_of(const Entries& folder, const Json& metadata) {
  std::map<std::string, std::string> items;
  const Json& handlers = json_field(metadata, "item_handlers");
  if (handlers.is_string()) return {{"", handlers.get<std::string>()}};
  for (const auto& handler : handlers.items()) {
    if (handlers.is_object() && is_tidy_relative(handler.key()))
      items[handler.key()] = json_text(handlers, handler.key());
  }
  if (!items.empty()) return items;
  if (is_orbax_tree(folder)) return {{"", ""}};
  for (const std::string& name : folder.names()) {
    if (items.size() <= kItemsMax && folder.has_folder(name)) items[name] = "";
  }
  return items;
}

void inspect_orbax(const Entries& own, Inspector& inspector) {
  if (own.has(kCommit)) inspector.mark_finished();
  // Older releases write no metadata, and give the folder its final name when they have finished.
  const std::optional<Json> metadata =
      own.has(kOrbaxMetadata) ? inspector.read_json(own, kOrbaxMetadata) : Json::object();
  if (!metadata) return;
  const bool has_commit_time = json_field(*metadata, "commit_timestamp_nsecs").is_number();
  if (own.has(kOrbaxMetadata) && !own.has(kCommit) && !has_commit_time)
    return inspector.missing(own, kCommit);
  inspector.mark_finished();

  const std::map<std::string, std::string> items = items_of(own, *metadata);
  if (items.empty())
    return inspector.fault(FaultKind::kMissing, own, kOrbaxMetadata, "has no item beside it");
  if (items.size() > kItemsMax)
    return inspector.fault(FaultKind::kNotUnderstood, own, kOrbaxMetadata,
                           "has too many items to check");
  Inspection& result = inspector.result();
  read_metrics(json_field(*metadata, kMetrics), result);
  std::vector<std::string> optimizers;
  for (const auto& entry : items) {
    const std::string& item = entry.first;
    const bool is_optimizer = has_word(item, {"opt", "optim", "optimizer"});
    inspector.in_part(is_optimizer ? FileRole::kOptimizer : FileRole::kWeights,
                      [&] { inspect_item(own.inner(item), entry.second, inspector); });
    if (is_optimizer) optimizers.push_back(item);
  }
  result.loadable = true;
  result.resumable = true;
  // Orbax restores only the items that it is asked for, so a copy loads without the optimizer.
  inspector.add_beyond_weights(own, optimizers);
  if (optimizers.empty() || optimizers.size() == items.size())
    result.why_inseparable = "the optimizer is not saved as a separate Orbax item";
}

}  // namespace

bool is_orbax_tree(const Entries& folder) {
  return folder.has(kTreeMetadata) || folder.has(kOcdbtManifest) ||
         folder.has_matching("ocdbt.process_");
}

void inspect_orbax_tree(const Entries& folder, Inspector& inspector) {
  const Json metadata = inspector.read_json(folder, kTreeMetadata).value_or(Json::object());
  if (folder.has("_sharding")) inspector.read_json(folder, "_sharding");
  if (folder.has(kArrayMetadata)) {
    const Entries arrays = folder.inner(kArrayMetadata);
    const std::vector<std::string> files = arrays.matching("process_");
    folder.view().for_each(files.size(),
                           [&](std::size_t i) { check_as_json(arrays, files[i], inspector); });
  }
  const bool must_have_database = json_field(metadata, "use_ocdbt") == true;
  if (!must_have_database && !folder.has(kOcdbtManifest) && !folder.has_matching("ocdbt.process_"))
    return inspect_plain_arrays(folder, inspector);
  inspect_database(folder, inspector);
  // A process with nothing to write leaves no folder, so a gap is no fault.
  const std::vector<std::string> processes = folder.matching("ocdbt.process_");
  if (processes.empty()) inspector.missing(folder, "ocdbt.process_0");
  folder.view().for_each(processes.size(), [&](std::size_t i) {
    const Entries process = folder.inner(processes[i]);
    if (!process.has("d")) inspector.missing(process, "d");
    inspect_database(process, inspector);
  });
  inspect_data_files(folder, inspector);
}

LayoutCheck orbax_check() { return {.inspect = inspect_orbax, .checks_marker = true}; }

}  // namespace stage
