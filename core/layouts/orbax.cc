// Orbax: a folder for each step with a subfolder for each item, built under another name.

#include <algorithm>
#include <nlohmann/json.hpp>

#include "core/formats/ocdbt.h"
#include "core/layouts/built_in.h"
#include "core/layouts/names.h"
#include "io/path.h"

namespace stage {
namespace {

using Json = nlohmann::json;

constexpr const char* kOrbaxMetadata = "_CHECKPOINT_METADATA";
constexpr const char* kCommit = "commit_success.txt";
constexpr const char* kTreeMetadata = "_METADATA";
constexpr const char* kArrayMetadata = "array_metadatas";
constexpr const char* kMetrics = "metrics";
constexpr std::string_view kStaging = ".orbax-checkpoint-tmp";
constexpr std::size_t kItemsMax = 256;

bool is_staging(const std::string& name) { return name.find(kStaging) != name.npos; }

bool is_tree(const Entries& item) {
  return item.has(kTreeMetadata) || item.has(kOcdbtManifest) || item.has_matching("ocdbt.process_");
}

void inspect_database(const Entries& folder, Inspector& inspector) {
  inspector.check_files(folder, {kOcdbtManifest});
  const Entries data = folder.inner("d");
  if (folder.has("d") && data.names().empty()) inspector.fault(folder, "d", "has no files in it");
  inspector.check_files(data, data.names());
}

// The item's database leads to the data files of all processes.
void inspect_data_files(const Entries& item, Inspector& inspector) {
  if (inspector.is_broken()) return;
  const OcdbtTree tree = read_ocdbt_tree(
      [&](const std::string& path) { return item.view().open(item.path_of(path)); });
  if (inspector.accept(item, tree.file, tree.check)) inspector.check_lengths(item, tree.lengths);
}

void inspect_tree(const Entries& item, Inspector& inspector) {
  const Json metadata = inspector.read_json(item, kTreeMetadata).value_or(Json::object());
  if (item.has("_sharding")) inspector.read_json(item, "_sharding");
  if (item.has(kArrayMetadata)) {
    const Entries arrays = item.inner(kArrayMetadata);
    const std::vector<std::string> files = arrays.matching("process_");
    item.view().for_each(files.size(),
                         [&](std::size_t i) { inspector.check_json(arrays, files[i]); });
  }
  const auto uses_database = metadata.find("use_ocdbt");
  const bool must_have_database = uses_database != metadata.end() && *uses_database == true;
  if (!must_have_database && !item.has(kOcdbtManifest) && !item.has_matching("ocdbt.process_"))
    return;
  inspect_database(item, inspector);
  // A process with nothing to write leaves no folder, so a gap is no fault.
  const std::vector<std::string> processes = item.matching("ocdbt.process_");
  if (processes.empty()) inspector.missing(item, "ocdbt.process_0");
  item.view().for_each(processes.size(), [&](std::size_t i) {
    const Entries process = item.inner(processes[i]);
    if (!process.has("d")) inspector.missing(process, "d");
    inspect_database(process, inspector);
  });
  inspect_data_files(item, inspector);
}

void read_metrics(const Json& metrics, Inspection& result) {
  for (const auto& [name, value] : metrics.items()) {
    if (metrics.is_object() && value.is_number()) result.metrics[name] = value.get<double>();
  }
}

void inspect_item(const Entries& item, const std::string& handler, Inspector& inspector) {
  const bool holds_tree = handler.ends_with("StandardCheckpointHandler") ||
                          handler.ends_with("PyTreeCheckpointHandler");
  if (holds_tree || is_tree(item)) return inspect_tree(item, inspector);
  std::vector<std::string> files = item.names();
  std::erase(files, kCommit);
  if (files.empty()) return inspector.fault(item, "", "is missing or has no files in it");
  if (name_of(item.path()) == kMetrics && item.has(kMetrics)) {
    if (const auto metrics = inspector.read_json(item, kMetrics))
      read_metrics(*metrics, inspector.result());
  } else if (handler.ends_with("JsonCheckpointHandler")) {
    for (const std::string& file : files) inspector.check_json(item, file);
  }
}

// Each with its handler. The metadata of older releases does not list them.
std::map<std::string, std::string> items_of(const Entries& folder, const Json& metadata) {
  std::map<std::string, std::string> items;
  const auto handlers = metadata.find("item_handlers");
  if (handlers != metadata.end() && handlers->is_string())
    return {{"", handlers->get<std::string>()}};
  if (handlers != metadata.end() && handlers->is_object()) {
    for (const auto& [name, handler] : handlers->items()) {
      if (is_tidy_relative(name))
        items[name] = handler.is_string() ? handler.get<std::string>() : "";
    }
  }
  if (!items.empty()) return items;
  if (is_tree(folder)) return {{"", ""}};
  for (const std::string& name : folder.names()) {
    if (items.size() <= kItemsMax && folder.has_folder(name)) items[name] = "";
  }
  return items;
}

class OrbaxLayout final : public Layout {
 public:
  std::string name() const override { return "orbax"; }

  bool holds_save(const Entries& folder) const override {
    if (folder.has(kOrbaxMetadata)) return true;
    const std::optional<NumberedName> numbered = split_number(name_of(folder.path()));
    if (!numbered) return false;
    return folder.has(kCommit) || (folder.has("default") && is_tree(folder.inner("default"))) ||
           (folder.has("state") && is_tree(folder.inner("state")));
  }

  bool takes_bare_numbers() const override { return true; }

  void find(const Entries& folder, Run& run) const override {
    for (const std::string& name : folder.names()) {
      if (!is_staging(name)) continue;
      const std::optional<NumberedName> numbered =
          split_number(name.substr(0, name.find(kStaging)));
      if (numbered) run.saves.push_back(save_at(folder.path(), name, numbered->number));
    }
  }

  std::vector<std::string> markers(const Save& save) const override {
    return {join(save.name, kOrbaxMetadata)};
  }

  void inspect(const Entries& folder, Inspector& inspector) const override {
    const std::string& name = inspector.save().name;
    if (is_staging(name))
      return inspector.fault(inspector.beside(), name, "has not been given its final name");
    if (folder.has(kCommit)) inspector.mark_finished();
    const std::optional<Json> metadata = inspector.read_json(folder, kOrbaxMetadata);
    if (!metadata) return;
    const auto committed = metadata->find("commit_timestamp_nsecs");
    if (!folder.has(kCommit) && (committed == metadata->end() || !committed->is_number())) {
      return inspector.missing(folder, kCommit);
    }
    inspector.mark_finished();

    const std::map<std::string, std::string> items = items_of(folder, *metadata);
    if (items.empty()) return inspector.fault(folder, kOrbaxMetadata, "has no item beside it");
    if (items.size() > kItemsMax)
      return inspector.doubt(folder, kOrbaxMetadata, "has too many items to check");
    Inspection& result = inspector.result();
    if (metadata->contains(kMetrics)) read_metrics(metadata->at(kMetrics), result);
    std::vector<std::string> optimizers;
    for (const auto& [item, handler] : items) {
      inspect_item(folder.inner(item), handler, inspector);
      if (has_word(item, {"opt", "optim", "optimizer"})) optimizers.push_back(item);
    }
    result.loadable = true;
    result.resumable = true;
    // Orbax lists the items in the metadata, and restores those that it is asked for.
    inspector.add_beyond_weights(folder, optimizers);
    if (optimizers.empty() || optimizers.size() == items.size()) {
      result.why_inseparable = "it does not hold the optimizer as an item of its own";
    }
  }
};

}  // namespace

std::unique_ptr<Layout> orbax_layout() { return std::make_unique<OrbaxLayout>(); }

}  // namespace stage
