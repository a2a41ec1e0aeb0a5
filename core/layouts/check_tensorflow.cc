// TensorFlow: PREFIX.index and its data shards, many in one folder, and a state file `checkpoint`.

#include <algorithm>
#include <map>
#include <set>

#include "core/base/text.h"
#include "core/formats/tensor_bundle.h"
#include "core/layouts/checks.h"
#include "core/layouts/names.h"
#include "core/layouts/pointer.h"
#include "policies/name_keys.h"
#include "policies/name_words.h"

namespace stage {
namespace {

constexpr const char* kCheckpointState = "checkpoint";
constexpr const char* kIndex = ".index";
constexpr std::string_view kLatestField = "model_checkpoint_path";

// The PREFIX of "PREFIX.data-00000-of-00002", or empty for any other name.
std::string shard_prefix(const std::string& name) {
  const std::size_t data = name.rfind(".data-");
  return data != name.npos && name.find("-of-", data) != name.npos ? name.substr(0, data) : "";
}

// The prefix that the state file names as the latest, or empty.
std::string read_latest(const Entries& folder) {
  if (!folder.has(kCheckpointState)) return {};
  for (const std::string& line :
       split(read_small_text(folder, kCheckpointState).value_or(""), "\n")) {
    const std::size_t colon = line.find(':');
    if (colon != line.npos && trim(line.substr(0, colon)) == kLatestField)
      return name_in_pointer(line.substr(colon + 1));
  }
  return {};
}

// Groups the files by their prefix. Other programs have .index files and _temp folders too, so
// those count only in a series that has shards or that the state file names.
std::map<std::string, std::vector<std::string>> files_by_prefix(const Entries& folder,
                                                                const std::string& latest) {
  std::map<std::string, std::vector<std::string>> files;
  const auto series_of = [](const std::string& prefix) {
    return prefix.substr(0, prefix.find_last_not_of(kDecimalDigits) + 1);
  };
  std::set<std::string> series;
  if (!latest.empty()) series.insert(series_of(latest));
  for (const std::string& name : folder.names()) {
    const std::string prefix = shard_prefix(name);
    if (prefix.empty()) continue;
    files[prefix].push_back(name);
    series.insert(series_of(prefix));
  }
  if (series.empty()) return files;
  for (const std::string_view suffix : {kIndex, ".meta", "_temp"}) {
    for (const std::string& name : folder.matching("", suffix)) {
      const std::string prefix = name.substr(0, name.size() - suffix.size());
      if (series.contains(series_of(prefix))) files[prefix].push_back(name);
    }
  }
  return files;
}

bool is_optimizer_variable(const std::string& key) {
  return has_word(key, {"optimizer", "opt", "adam", "momentum", "rmsprop", "adagrad"}) ||
         key == "global_step";
}

void find_tensorflow(const Entries& folder, const Layout& layout, FolderScan& scan) {
  const std::string latest = read_latest(folder);
  if (!latest.empty()) scan.pointed_at.push_back(latest);
  for (auto& [prefix, members] : files_by_prefix(folder, latest)) {
    const ParsedName name = parse_name(prefix);
    const NameKeys keys = keys_of({&name, 1}, {});
    const Key key = keys.keys.empty() ? Key() : keys.keys.front();
    // Files with neither a step nor a state file are part of a published model.
    if (!key.is_set() && latest.empty()) continue;
    FoundCheckpoint& checkpoint =
        scan.saves.emplace_back(layout.checkpoint_at(folder.path(), prefix, key));
    checkpoint.members = std::move(members);
    checkpoint.is_overwritten_in_place = !key.is_set();
    checkpoint.label = latest.empty() ? keys.label : Label::kStrong;
  }
}

void inspect_tensorflow(const Entries& /*own*/, Inspector& inspector) {
  const std::string& prefix = inspector.checkpoint().name;
  const std::string quoted =
      ": \"" + replace_all(replace_all(prefix, "\\", "\\\\"), "\"", "\\\"") + "\"\n";
  inspector.result().side_files[kCheckpointState] =
      std::string(kLatestField) + quoted + "all_model_checkpoint_paths" + quoted;
  inspect_tensor_bundle(inspector.beside(), prefix, inspector);
  inspector.result().loadable = true;
}

}  // namespace

void inspect_tensor_bundle(const Entries& folder, const std::string& prefix, Inspector& inspector) {
  if (inspector.has_seen(folder.path_of(prefix + kIndex))) return;
  const std::unique_ptr<Bytes> bytes = inspector.open(folder, prefix + kIndex);
  if (!bytes) return;
  const BundleIndex index = read_bundle_index(*bytes);
  if (!inspector.accept(folder, prefix + kIndex, index.check)) return;
  inspector.mark_finished();
  std::map<std::string, std::uint64_t> lengths;
  for (std::size_t shard = 0; shard < index.shard_sizes.size(); ++shard) {
    lengths[prefix + bundle_shard_suffix(shard, index.shard_sizes.size())] =
        index.shard_sizes[shard];
  }
  inspector.check_lengths(folder, lengths);
  // A bundle holds every variable that the program tracks, under names that the program chose.
  inspector.result().resumable = true;
  if (std::ranges::any_of(index.keys, is_optimizer_variable))
    inspector.result().why_inseparable = kShardsHoldBoth;
}

LayoutCheck tensorflow_check() {
  return {.inspect = inspect_tensorflow, .find = find_tensorflow, .checks_marker = true};
}

}  // namespace stage
