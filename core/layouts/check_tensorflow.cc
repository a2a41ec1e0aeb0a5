// TensorFlow: PREFIX.index and its data shards, many in one folder, and a state file `checkpoint`.

#include <algorithm>
#include <map>

#include "core/base/text.h"
#include "core/formats/tensor_bundle.h"
#include "core/layouts/built_in.h"
#include "core/layouts/names.h"
#include "core/layouts/pointer.h"
#include "policies/name_keys.h"
#include "policies/name_words.h"

namespace stage {
namespace {

constexpr const char* kCheckpointState = "checkpoint";
constexpr const char* kIndex = ".index";
constexpr std::string_view kLatestField = "model_checkpoint_path";

// The prefix of a data shard's name, or nothing.
std::string shard_prefix(const std::string& name) {
  const std::size_t data = name.rfind(".data-");
  return data != name.npos && name.find("-of-", data) != name.npos ? name.substr(0, data) : "";
}

std::string read_latest(const Entries& folder) {
  if (!folder.has(kCheckpointState)) return {};
  for (const std::string& line :
       split(read_small_text(folder.view(), folder.path_of(kCheckpointState)).value_or(""), "\n")) {
    const std::size_t colon = line.find(':');
    if (colon != line.npos && trim(line.substr(0, colon)) == kLatestField)
      return name_in_pointer(line.substr(colon + 1));
  }
  return {};
}

// Other programs have .index files and _temp folders too, so these count only under a name like
// that of a prefix with shards.
std::map<std::string, std::vector<std::string>> files_by_prefix(const Entries& folder,
                                                                const std::string& latest) {
  std::map<std::string, std::vector<std::string>> files;
  const auto series_of = [](const std::string& prefix) {
    return prefix.substr(0, prefix.find_last_not_of(kDigits) + 1);
  };
  std::map<std::string, bool> series;
  if (!latest.empty()) series[series_of(latest)] = true;
  for (const std::string& name : folder.names()) {
    const std::string prefix = shard_prefix(name);
    if (prefix.empty()) continue;
    files[prefix].push_back(name);
    series[series_of(prefix)] = true;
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

}  // namespace

void find_tensorflow(const Entries& folder, const Layout& layout, Run& run) {
  const std::string latest = read_latest(folder);
  if (!latest.empty()) run.pointed_at.push_back(latest);
  for (auto& [prefix, members] : files_by_prefix(folder, latest)) {
    const ParsedName name = parse_name(prefix);
    const NameKeys keys = keys_of({&name, 1}, {});
    const Key key = keys.keys.empty() ? Key() : keys.keys.front();
    // With neither a step nor a state file it is part of a published model.
    if (!key.is_set() && latest.empty()) continue;
    Save& save = run.saves.emplace_back(layout.save_at(folder.path(), prefix, key));
    save.members = std::move(members);
    save.is_overwritten_in_place = !key.is_set();
    save.label = latest.empty() ? keys.label : Label::kStrong;
  }
}

void inspect_tensor_bundle(const Entries& folder, const std::string& prefix, Inspector& inspector) {
  const std::unique_ptr<Bytes> bytes = inspector.has_seen(folder.path_of(prefix + kIndex))
                                           ? nullptr
                                           : inspector.open(folder, prefix + kIndex);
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
  // It holds all that the program tracks, under the program's names.
  inspector.result().resumable = true;
  if (std::ranges::any_of(index.keys, is_optimizer_variable))
    inspector.result().why_inseparable = "its shards hold the model and the optimizer together";
}

void inspect_tensorflow(const Entries& /*own*/, Inspector& inspector) {
  const std::string& prefix = inspector.save().name;
  const std::string quoted =
      ": \"" + replace_all(replace_all(prefix, "\\", "\\\\"), "\"", "\\\"") + "\"\n";
  inspector.result().side_files[kCheckpointState] =
      std::string(kLatestField) + quoted + "all_model_checkpoint_paths" + quoted;
  inspect_tensor_bundle(inspector.beside(), prefix, inspector);
  inspector.result().loadable = true;
}

}  // namespace stage
