#include "core/layouts/comparison.h"

#include <algorithm>
#include <map>

#include "core/layouts/contents.h"
#include "core/layouts/layout.h"
#include "core/layouts/names.h"
#include "policies/name_words.h"

namespace stage {
namespace {

bool is_optimizer_file(const Entries& folder, const std::string& path) {
  if (role_of(path) == FileRole::kOptimizer) return true;
  const std::unique_ptr<Bytes> bytes = folder.view().open(folder.path_of(path));
  const Pickle pickle = bytes ? read_torch_pickle(*bytes) : Pickle();
  return has_optimizer_state(pickle.root) || pickle.check.soundness == Soundness::kDamaged;
}

std::optional<Time> time_of_sibling(const View& view, const Save& save, std::size_t place) {
  if (place >= save.siblings->saves.size()) return std::nullopt;
  Save other = save.siblings->saves[place];
  other.siblings = save.siblings;
  if (other.is_numbered() != save.is_numbered()) return std::nullopt;
  return save_time(view, other);
}

// Beside its own entry, a satisfied layout misses only training state and other ranks.
bool is_expected(const SavedFile& file, const Inspector& inspector) {
  const std::vector<std::string>& globs = inspector.expected_globs();
  if (std::ranges::count(globs, "*") > 0) return true;
  if (!file.pattern.starts_with('/'))
    return file.role != FileRole::kWeights || !inspector.save().siblings->rank_folders.empty();
  return std::ranges::any_of(
      globs, [&](const std::string& glob) { return matches_glob(glob, file.path_inside); });
}

void note_lacks(const Entries& own, Inspector& inspector) {
  SaveFiles& files = inspector.files();
  const Save& save = inspector.save();
  for (const auto& [neighbor, file] :
       lacking_files(files.own(), files.neighbors(), inspector.world_size)) {
    if (!is_expected(*file, inspector)) continue;
    if (!save.is_numbered() && !file->pattern.starts_with('/')) continue;
    inspector.in_part(file->role, [&] {
      if (!file->pattern.starts_with('/')) {
        inspector.fault(FaultKind::kUnusual, inspector.top(), save.entry,
                        "has no file like " + file->path + " beside it");
      } else if (!inspector.has_seen(own.path_of(file->path_inside))) {
        inspector.fault(FaultKind::kUnusual, own, file->path_inside,
                        "is missing, though " + neighbor->name + " has one");
      }
    });
  }
}

// A first save has no neighbors, but its files or its run may show how many ranks there are.
void count_ranks(Inspector& inspector) {
  const Save& save = inspector.save();
  SaveFiles& files = inspector.files();
  if (inspector.world_size > 1) {
    if (const SavedFile* file =
            of_too_few_ranks(files.own(), files.neighbors(), *inspector.world_size)) {
      inspector.fault(
          FaultKind::kUnusual, inspector.top(), file->path,
          "is there for fewer than " + std::to_string(*inspector.world_size) + " ranks");
    }
  }
  if (save.siblings && ranked_members(save) > 0 && ranked_members(save) < save.siblings->ranks) {
    inspector.fault(FaultKind::kUnusual, inspector.top(), save.entry,
                    "has fewer ranks than the numbered saves");
  }
  if (!save.siblings || save.siblings->saves.size() > 1) return;
  for (const std::string& folder : save.siblings->rank_folders) {
    const auto lies_there = [&](const std::string& member) { return is_within(member, folder); };
    if (std::ranges::none_of(save.members, lies_there))
      inspector.fault(FaultKind::kUnusual, inspector.top(), folder, "has no part of " + save.name);
  }
}

void forgive_added_files(Inspector& inspector) {
  std::vector<Fault>& faults = inspector.result().faults;
  SaveFiles& files = inspector.files();
  if (faults.empty() || files.neighbors().empty()) return;
  for (const SavedFile* file : added_files(files.own(), files.neighbors())) {
    const std::string path = inspector.top().path_of(file->path);
    std::erase_if(faults, [&](const Fault& fault) {
      if (fault.path != path || fault.kind == FaultKind::kUnfinished) return false;
      inspector.result().warnings.push_back(path + ", which was added later, " + fault.what);
      return true;
    });
  }
}

}  // namespace

void take_shared_state(Inspector& inspector) {
  const Save& save = inspector.save();
  Inspection& result = inspector.result();
  if (!save.siblings || save.siblings->shared_state.empty() || result.has_optimizer ||
      std::ranges::count(save.layout->optional, "*") == 0)
    return;
  const Entries& top = inspector.top();
  const std::vector<std::string> paths = files_under(top, save.siblings->shared_state);
  const auto optimizer = std::ranges::find_if(
      paths, [&](const std::string& path) { return is_optimizer_file(top, path); });
  const std::optional<FileFacts> facts =
      optimizer != paths.end() ? top.view().facts(top.path_of(*optimizer)) : std::nullopt;
  if (!facts) return;
  result.is_never_resumable = false;
  result.resumable = was_saved_with(facts->modified, result.position.saved,
                                    time_of_sibling(top.view(), save, save.place - 1),
                                    time_of_sibling(top.view(), save, save.place + 1));
  if (!result.resumable) return;
  inspector.in_part(FileRole::kOptimizer, [&] { inspect_files(paths, inspector); });
  result.has_optimizer = true;
  result.why_inseparable.reset();
  result.side_members = save.siblings->shared_state;
  inspector.add_beyond_weights(top, result.side_members);
}

void compare_with_neighbors(const Entries& own, Inspector& inspector) {
  forgive_added_files(inspector);
  if (inspector.files().may_lack_files(!inspector.expected_globs().empty()))
    note_lacks(own, inspector);
  if (inspector.result().faults.empty()) count_ranks(inspector);
}

void check_weights_are_not_late(Inspector& inspector) {
  if (!inspector.result().faults.empty() || !inspector.result().resumable) return;
  const SavedFiles files = inspector.seen_files();
  const std::vector<std::size_t> spells = spells_of_writing(files);
  if (std::ranges::count(spells, 0U) == std::ssize(spells)) return;
  const Entries& top = inspector.top();
  const Entries own(top.view(), inspector.save().path());
  const bool is_saved_over =
      has_word(inspector.save().name, {"last", "latest"}) && !inspector.save().is_numbered();
  for (const SavedFile* file : late_weights(files, inspector.files().neighbors(), is_saved_over)) {
    // Links, as in a download cache, are not how a trainer saves.
    if (top.view().link_target(top.path_of(file->path))) continue;
    const bool is_inside = !file->path_inside.empty();
    inspector.fault(FaultKind::kNewerThanRest, is_inside ? own : top,
                    is_inside ? file->path_inside : file->path,
                    "is newer than the rest: a later save may have been cut short");
  }
}

}  // namespace stage
