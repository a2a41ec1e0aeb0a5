#include "core/layouts/save_files.h"

#include <algorithm>
#include <set>
#include <utility>

#include "core/layouts/checks.h"
#include "policies/name_numbers.h"
#include "policies/name_words.h"

namespace stage {
namespace {

// A file is no longer expected once this many checkpoints in a row have lacked it.
constexpr std::size_t kEarlierNeighbors = 4;
constexpr std::size_t kNewestAsked = 8;
constexpr std::size_t kFolderDepthMax = 12;
constexpr std::size_t kEntriesForDate = 256;

// Whether a name is a result or litter. "data.pt" is neither: it holds the position in the data.
bool is_left_out(const std::string& name) {
  if (format_of(name) != FileFormat::kNone &&
      has_only_words(without_extension(name), {"data", "rank"}))
    return false;
  return (names_results(name) && !names_model(name)) || name.starts_with(".nfs") ||
         name == ".DS_Store" || name.ends_with(".out") || name.ends_with(".lock");
}

bool may_be_folder(const std::string& name) {
  const std::string_view extension = extension_of(name);
  return extension.empty() || extension == ".ckpt" || format_of(name) == FileFormat::kOther;
}

// DCP's shards are not compared: its metadata lists them, and their number changes with the ranks.
bool is_compared(const std::string& path) {
  return !path.ends_with(".distcp") && !parse_name(name_of(path)).is_temporary;
}

}  // namespace

CheckpointFile file_in_checkpoint(const std::string& path, const FoundCheckpoint& checkpoint) {
  if (!is_within(path, checkpoint.entry)) return describe_file(path, checkpoint.key);
  if (path == checkpoint.entry) {
    CheckpointFile file = describe_file(path, checkpoint.key);
    file.role = FileRole::kWeights;
    return file;
  }
  // Inside the checkpoint's folder, a small number that equals the key is only a rank's.
  const std::string inside =
      path.substr(checkpoint.entry.empty() ? 0 : checkpoint.entry.size() + 1);
  CheckpointFile file = describe_file(inside, checkpoint.key.step >= 10 ? checkpoint.key : Key());
  file.path = path;
  file.path_inside = inside;
  file.pattern.insert(0, "/");
  file.kind.insert(0, "/");
  return file;
}

std::vector<std::string> files_under(const Entries& folder, const std::vector<std::string>& members,
                                     std::size_t limit) {
  std::vector<std::string> files;
  std::vector<std::string> level = members;
  for (std::size_t depth = 0; !level.empty() && depth < kFolderDepthMax; ++depth) {
    level.resize(std::min(level.size(), limit));
    limit -= level.size();
    std::vector<std::optional<Entries>> listed(level.size());
    folder.view().for_each(level.size(), [&](std::size_t i) {
      if ((depth == 0 || may_be_folder(name_of(level[i]))) && folder.has_folder(level[i]))
        listed[i].emplace(folder.inner(level[i])).names();
    });
    std::vector<std::string> next;
    for (std::size_t i = 0; i < level.size(); ++i) {
      if (!listed[i]) {
        files.push_back(level[i]);
      } else if (is_orbax_tree(*listed[i])) {
        files.push_back(join(level[i], "_METADATA"));
      } else {
        for (const std::string& name : listed[i]->names()) {
          if (!is_left_out(name)) next.push_back(join(level[i], name));
        }
      }
    }
    level = std::move(next);
  }
  return files;
}

CheckpointFiles look_at_files(const Entries& folder, const std::vector<std::string>& paths,
                              const FoundCheckpoint& checkpoint) {
  std::vector<std::optional<FileFacts>> facts(paths.size());
  folder.view().for_each(paths.size(), [&](std::size_t i) { facts[i] = folder.facts(paths[i]); });
  CheckpointFiles files;
  for (std::size_t i = 0; i < paths.size(); ++i) {
    if (!facts[i] || facts[i]->is_folder) continue;
    CheckpointFile& file = files.emplace_back(file_in_checkpoint(paths[i], checkpoint));
    file.size = facts[i]->size;
    file.modified = facts[i]->modified;
  }
  return files;
}

std::size_t ranked_members(const FoundCheckpoint& checkpoint) {
  const ParsedName entry = parse_name(name_of(checkpoint.entry));
  if (!entry.has(NumberKind::kPart)) return 0;
  return std::ranges::count(checkpoint.members, entry.shape, [](const std::string& member) {
    return parse_name(name_of(member)).shape;
  });
}

std::string choose_dating_file(const Entries& own, const Key& key) {
  std::string best;
  for (const std::string& path : files_under(own, {""}, kEntriesForDate)) {
    const bool has_key = key.step >= 10 && path.find(std::to_string(*key.step)) != path.npos;
    if (has_key || (!may_hold_tensors(path) && !path.ends_with("_METADATA"))) continue;
    if (role_of(path) == FileRole::kOptimizer) return path;
    if (best.empty()) best = path;
  }
  return best;
}

std::vector<std::string> markers_of(const FoundCheckpoint& checkpoint) {
  std::vector<std::string> paths;
  for (const std::string& marker : checkpoint.layout->markers)
    paths.push_back(checkpoint.layout->path_for(marker, checkpoint));
  if (paths.empty() && checkpoint.siblings && !checkpoint.siblings->dated_by.empty())
    paths.push_back(join(checkpoint.entry, checkpoint.siblings->dated_by));
  return paths;
}

Time save_time(const View& view, const FoundCheckpoint& checkpoint) {
  const std::vector<std::string> markers = markers_of(checkpoint);
  for (const std::vector<std::string>* paths : {&markers, &checkpoint.members}) {
    for (const std::string& path : *paths) {
      if (const auto facts = view.facts(join(checkpoint.folder, path))) return facts->modified;
    }
  }
  return view.now();  // The trainer has just renamed or removed it.
}

const std::vector<std::string>& FileLists::paths() {
  if (!paths_) paths_ = files_under(folder_, checkpoint_.members);
  return *paths_;
}

const CheckpointFiles& FileLists::own() {
  if (own_) return *own_;
  std::vector<std::string> compared = paths();
  std::erase_if(compared, std::not_fn(is_compared));
  return own_.emplace(look_at_files(folder_, compared, checkpoint_));
}

std::vector<const FoundCheckpoint*> FileLists::neighbor_checkpoints() const {
  std::vector<const FoundCheckpoint*> checkpoints;
  if (!checkpoint_.siblings) return checkpoints;
  const std::vector<FoundCheckpoint>& all = checkpoint_.siblings->checkpoints;
  for (std::size_t i = checkpoint_.place; i > 0 && checkpoints.size() < kEarlierNeighbors; --i)
    checkpoints.push_back(&all[i - 1]);
  if (checkpoint_.place + 1 < all.size()) checkpoints.push_back(&all[checkpoint_.place + 1]);
  std::erase_if(checkpoints, [&](const FoundCheckpoint* other) {
    return checkpoint_.is_numbered() && !other->is_numbered();
  });
  return checkpoints;
}

const std::vector<Neighbor>& FileLists::neighbors() {
  if (neighbors_) return *neighbors_;
  std::vector<Neighbor> neighbors;
  for (const FoundCheckpoint* checkpoint : neighbor_checkpoints()) {
    FileLists files(folder_.view(), *checkpoint);
    neighbors.push_back({checkpoint->name,
                         checkpoint < &checkpoint_.siblings->checkpoints[checkpoint_.place],
                         files.own()});
  }
  return neighbors_.emplace(std::move(neighbors));
}

bool FileLists::may_lack_files(bool looks_inside) {
  const std::vector<const FoundCheckpoint*> others = neighbor_checkpoints();
  if (others.empty()) return false;
  std::set<std::string> patterns;
  for (const std::string& path : looks_inside ? paths() : checkpoint_.members) {
    if (is_compared(path)) patterns.insert(file_in_checkpoint(path, checkpoint_).pattern);
  }
  for (const FoundCheckpoint* other : others) {
    for (const std::string& path :
         looks_inside ? files_under(folder_, other->members) : other->members) {
      if (is_compared(path) && !patterns.contains(file_in_checkpoint(path, *other).pattern))
        return true;
    }
  }
  return false;
}

bool FileLists::do_all_neighbors_lack(const std::string& path) {
  const CheckpointFile file =
      file_in_checkpoint(relative_to(path, checkpoint_.folder), checkpoint_);
  const auto has_same_path = [&](const FoundCheckpoint* other) {
    return folder_.view().facts(join(other->path(), file.path_inside)).has_value();
  };
  const auto has_counterpart = [&](const Neighbor& neighbor) {
    return std::ranges::any_of(neighbor.files, [&](const CheckpointFile& other) {
      return other.kind.starts_with(file.kind);
    });
  };
  std::vector<const FoundCheckpoint*> others = neighbor_checkpoints();
  if (others.empty()) return false;
  // The purge may take the same file from several old checkpoints, so the newest are asked too. The
  // answer then stays the same after one of the old ones is dropped.
  const std::vector<FoundCheckpoint>& all = checkpoint_.siblings->checkpoints;
  for (std::size_t i = all.size(); i > checkpoint_.place + 2 && i + kNewestAsked > all.size();
       --i) {
    if (all[i - 1].is_numbered()) others.push_back(&all[i - 1]);
  }
  return std::ranges::none_of(others, has_same_path) &&
         std::ranges::none_of(neighbors(), has_counterpart);
}

bool FileLists::is_as_long_as_usual(const std::string& path) {
  if (neighbors().empty()) return false;
  const auto file =
      std::ranges::find(own(), relative_to(path, checkpoint_.folder), &CheckpointFile::path);
  return file != own().end() && stage::is_as_long_as_usual(*file, neighbors());
}

}  // namespace stage
