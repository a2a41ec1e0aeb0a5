#include "core/layouts/save_files.h"

#include <algorithm>
#include <set>
#include <utility>

#include "core/layouts/built_in.h"
#include "policies/name_numbers.h"
#include "policies/name_words.h"

namespace stage {
namespace {

// A file that this many saves in a row have gone without is no longer missed.
constexpr std::size_t kEarlierNeighbors = 4;
constexpr std::size_t kNewestAsked = 8;
constexpr std::size_t kFolderDepthMax = 12;
constexpr std::size_t kEntriesForDate = 256;

// "data.pt" and "data.json" are where trainers keep their place in the data.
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

// The shards of DCP are listed in its metadata, and their number changes with that of the ranks.
bool is_compared(const std::string& path) {
  return !path.ends_with(".distcp") && !parse_name(name_of(path)).is_temporary;
}

}  // namespace

SavedFile file_in_save(const std::string& path, const Save& save) {
  if (!is_within(path, save.entry)) return saved_file(path, save.key);
  if (path == save.entry) {
    SavedFile file = saved_file(path, save.key);
    file.role = FileRole::kWeights;
    return file;
  }
  // In here, a small number that equals the key is a rank's by chance.
  const std::string inside = path.substr(save.entry.empty() ? 0 : save.entry.size() + 1);
  SavedFile file = saved_file(inside, save.key.step >= 10 ? save.key : Key());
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

SavedFiles look_at_files(const Entries& folder, const std::vector<std::string>& paths,
                         const Save& save) {
  std::vector<std::optional<FileFacts>> facts(paths.size());
  folder.view().for_each(paths.size(), [&](std::size_t i) {
    facts[i] = folder.view().facts(folder.path_of(paths[i]));
  });
  SavedFiles files;
  for (std::size_t i = 0; i < paths.size(); ++i) {
    if (!facts[i] || facts[i]->is_folder) continue;
    SavedFile& file = files.emplace_back(file_in_save(paths[i], save));
    file.size = facts[i]->size;
    file.modified = facts[i]->modified;
  }
  return files;
}

std::size_t ranked_members(const Save& save) {
  const ParsedName entry = parse_name(name_of(save.entry));
  if (!entry.has(NumberKind::kPart)) return 0;
  return std::ranges::count(save.members, entry.shape, [](const std::string& member) {
    return parse_name(name_of(member)).shape;
  });
}

std::string file_that_dates(const Entries& own, const Key& key) {
  std::string best;
  for (const std::string& path : files_under(own, {""}, kEntriesForDate)) {
    const bool has_key = key.step >= 10 && path.find(std::to_string(*key.step)) != path.npos;
    if (has_key || (!may_hold_tensors(path) && !path.ends_with("_METADATA"))) continue;
    if (role_of(path) == FileRole::kOptimizer) return path;
    if (best.empty()) best = path;
  }
  return best;
}

std::vector<std::string> markers_of(const Save& save) {
  std::vector<std::string> paths;
  for (const std::string& marker : save.layout->markers)
    paths.push_back(save.layout->path_for(marker, save));
  if (paths.empty() && save.siblings && !save.siblings->dated_by.empty())
    paths.push_back(join(save.entry, save.siblings->dated_by));
  return paths;
}

Time save_time(const View& view, const Save& save) {
  for (const std::string& marker : markers_of(save)) {
    if (const std::optional<FileFacts> facts = view.facts(join(save.folder, marker)))
      return facts->modified;
  }
  for (const std::string& member : save.members) {
    if (const std::optional<FileFacts> facts = view.facts(join(save.folder, member)))
      return facts->modified;
  }
  return view.now();  // The trainer has just renamed or removed it.
}

const std::vector<std::string>& SaveFiles::paths() {
  if (!paths_) paths_ = files_under(folder_, save_.members);
  return *paths_;
}

const SavedFiles& SaveFiles::own() {
  if (own_) return *own_;
  std::vector<std::string> compared = paths();
  std::erase_if(compared, std::not_fn(is_compared));
  return own_.emplace(look_at_files(folder_, compared, save_));
}

std::vector<const Save*> SaveFiles::neighbor_saves() const {
  std::vector<const Save*> saves;
  if (!save_.siblings) return saves;
  const std::vector<Save>& all = save_.siblings->saves;
  for (std::size_t i = save_.place; i > 0 && saves.size() < kEarlierNeighbors; --i)
    saves.push_back(&all[i - 1]);
  if (save_.place + 1 < all.size()) saves.push_back(&all[save_.place + 1]);
  std::erase_if(saves,
                [&](const Save* other) { return save_.is_numbered() && !other->is_numbered(); });
  return saves;
}

const std::vector<Neighbor>& SaveFiles::neighbors() {
  if (neighbors_) return *neighbors_;
  std::vector<Neighbor> neighbors;
  for (const Save* save : neighbor_saves()) {
    SaveFiles files(folder_.view(), *save);
    neighbors.push_back({save->name, save < &save_.siblings->saves[save_.place], files.own()});
  }
  return neighbors_.emplace(std::move(neighbors));
}

bool SaveFiles::may_lack_files(bool looks_inside) {
  const std::vector<const Save*> others = neighbor_saves();
  if (others.empty()) return false;
  std::set<std::string> patterns;
  for (const std::string& path : looks_inside ? paths() : save_.members) {
    if (is_compared(path)) patterns.insert(file_in_save(path, save_).pattern);
  }
  return std::ranges::any_of(others, [&](const Save* other) {
    return std::ranges::any_of(looks_inside ? files_under(folder_, other->members) : other->members,
                               [&](const std::string& path) {
                                 return is_compared(path) &&
                                        !patterns.contains(file_in_save(path, *other).pattern);
                               });
  });
}

bool SaveFiles::do_all_neighbors_lack(const std::string& path) {
  const SavedFile file = file_in_save(relative_to(path, save_.folder), save_);
  const auto has_same_path = [&](const Save* other) {
    return folder_.view().facts(join(other->path(), file.path_inside)).has_value();
  };
  const auto has_its_like = [&](const Neighbor& neighbor) {
    return std::ranges::any_of(
        neighbor.files, [&](const SavedFile& other) { return other.kind.starts_with(file.kind); });
  };
  std::vector<const Save*> others = neighbor_saves();
  if (others.empty()) return false;
  // The purge thins old saves side by side. The answer must not change once one of those is
  // dropped.
  const std::vector<Save>& all = save_.siblings->saves;
  for (std::size_t i = all.size(); i > save_.place + 2 && i + kNewestAsked > all.size(); --i) {
    if (all[i - 1].is_numbered()) others.push_back(&all[i - 1]);
  }
  return std::ranges::none_of(others, has_same_path) &&
         std::ranges::none_of(neighbors(), has_its_like);
}

bool SaveFiles::is_as_long_as_usual(const std::string& path) {
  if (neighbors().empty()) return false;
  const auto file = std::ranges::find(own(), relative_to(path, save_.folder), &SavedFile::path);
  return file != own().end() && stage::is_as_long_as_usual(*file, neighbors());
}

}  // namespace stage
