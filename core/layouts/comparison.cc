#include "core/layouts/comparison.h"

#include <algorithm>

#include "core/layouts/contents.h"
#include "core/layouts/layout.h"
#include "core/layouts/names.h"
#include "policies/name_words.h"

namespace stage {
namespace {

// A damaged torch file counts too, so that its damage is reported and not overlooked.
bool is_optimizer_file(const Entries& folder, const std::string& path) {
  if (role_of(path) == FileRole::kOptimizer) return true;
  const std::unique_ptr<Bytes> bytes = folder.open(path);
  const Pickle pickle = bytes ? read_torch_pickle(*bytes) : Pickle();
  return has_optimizer_state(pickle.root) || pickle.check.soundness == Soundness::kDamaged;
}

std::optional<Time> time_of_sibling(const View& view, const FoundCheckpoint& checkpoint,
                                    std::size_t place) {
  if (place >= checkpoint.siblings->checkpoints.size()) return std::nullopt;
  FoundCheckpoint other = checkpoint.siblings->checkpoints[place];
  other.siblings = checkpoint.siblings;
  if (other.is_numbered() != checkpoint.is_numbered()) return std::nullopt;
  return save_time(view, other);
}

// Whether the lack of a neighbor's `file` counts. Inside the checkpoint's folder it counts if the
// layout lists the file as optional. Outside it, only training state and other ranks' files count.
bool is_expected(const CheckpointFile& file, const Inspector& inspector) {
  const std::vector<std::string>& globs = inspector.expected_globs();
  if (std::ranges::count(globs, "*") > 0) return true;
  if (!file.is_inside())
    return file.role != FileRole::kWeights ||
           !inspector.checkpoint().siblings->rank_folders.empty();
  return std::ranges::any_of(
      globs, [&](const std::string& glob) { return matches_glob(glob, file.path_inside); });
}

void note_missing_files(const Entries& own, Inspector& inspector) {
  FileLists& files = inspector.files();
  const FoundCheckpoint& checkpoint = inspector.checkpoint();
  for (const auto& [neighbor, file] :
       lacking_files(files.own(), files.neighbors(), inspector.world_size)) {
    if (!is_expected(*file, inspector)) continue;
    if (!checkpoint.is_numbered() && !file->is_inside()) continue;
    inspector.in_part(file->role, [&] {
      if (!file->is_inside()) {
        inspector.fault(FaultKind::kUnusual, inspector.run_folder(), checkpoint.entry,
                        "has no file like " + file->path + " beside it");
      } else if (!inspector.has_seen(own.path_of(file->path_inside))) {
        inspector.fault(FaultKind::kUnusual, own, file->path_inside,
                        "is missing, though " + neighbor->name + " has one");
      }
    });
  }
}

// Doubts a checkpoint with too few ranks. A first checkpoint has no neighbors, but its files or its
// run may still show how many ranks there are.
void check_rank_count(Inspector& inspector) {
  const FoundCheckpoint& checkpoint = inspector.checkpoint();
  FileLists& files = inspector.files();
  if (inspector.world_size > 1) {
    if (const CheckpointFile* file =
            file_of_too_few_ranks(files.own(), files.neighbors(), *inspector.world_size)) {
      inspector.fault(FaultKind::kUnusual, inspector.run_folder(), file->path,
                      "exists for fewer than " + std::to_string(*inspector.world_size) + " ranks");
    }
  }
  if (checkpoint.siblings && ranked_members(checkpoint) > 0 &&
      ranked_members(checkpoint) < checkpoint.siblings->ranks) {
    inspector.fault(FaultKind::kUnusual, inspector.run_folder(), checkpoint.entry,
                    "has files of fewer ranks than the numbered checkpoints");
  }
  if (!checkpoint.siblings || checkpoint.siblings->checkpoints.size() > 1) return;
  for (const std::string& folder : checkpoint.siblings->rank_folders) {
    const auto lies_there = [&](const std::string& member) { return is_within(member, folder); };
    if (std::ranges::none_of(checkpoint.members, lies_there))
      inspector.fault(FaultKind::kUnusual, inspector.run_folder(), folder,
                      "has no part of " + checkpoint.name);
  }
}

void forgive_added_files(Inspector& inspector) {
  std::vector<Fault>& faults = inspector.result().faults;
  FileLists& files = inspector.files();
  if (faults.empty() || files.neighbors().empty()) return;
  for (const CheckpointFile* file : added_files(files.own(), files.neighbors())) {
    const std::string path = inspector.run_folder().path_of(file->path);
    std::erase_if(faults, [&](const Fault& fault) {
      if (fault.path != path || fault.kind == FaultKind::kUnfinished) return false;
      inspector.result().warnings.push_back(path + ", which was added later, " + fault.what);
      return true;
    });
  }
}

}  // namespace

void take_shared_state(Inspector& inspector) {
  const FoundCheckpoint& checkpoint = inspector.checkpoint();
  Inspection& result = inspector.result();
  if (!checkpoint.siblings || checkpoint.siblings->shared_state.empty() || result.has_optimizer ||
      std::ranges::count(checkpoint.layout->optional, "*") == 0)
    return;
  const Entries& run_folder = inspector.run_folder();
  const std::vector<std::string> paths = files_under(run_folder, checkpoint.siblings->shared_state);
  const auto optimizer = std::ranges::find_if(
      paths, [&](const std::string& path) { return is_optimizer_file(run_folder, path); });
  const auto facts = optimizer != paths.end() ? run_folder.facts(*optimizer) : std::nullopt;
  if (!facts) return;
  result.is_never_resumable = false;
  result.resumable =
      was_saved_with(facts->modified, result.position.saved,
                     time_of_sibling(run_folder.view(), checkpoint, checkpoint.place - 1),
                     time_of_sibling(run_folder.view(), checkpoint, checkpoint.place + 1));
  if (!result.resumable) return;
  inspector.in_part(FileRole::kOptimizer, [&] { inspect_files(paths, inspector); });
  result.has_optimizer = true;
  result.why_inseparable.reset();
  result.side_members = checkpoint.siblings->shared_state;
  inspector.add_beyond_weights(run_folder, result.side_members);
}

void compare_with_neighbors(const Entries& own, Inspector& inspector) {
  forgive_added_files(inspector);
  if (inspector.files().may_lack_files(!inspector.expected_globs().empty()))
    note_missing_files(own, inspector);
  if (inspector.result().faults.empty()) check_rank_count(inspector);
}

void check_weights_are_not_late(Inspector& inspector) {
  if (!inspector.result().faults.empty() || !inspector.result().resumable) return;
  const CheckpointFiles files = inspector.seen_files();
  const std::vector<std::size_t> bursts = write_bursts(files);
  if (std::ranges::count(bursts, 0U) == std::ssize(bursts)) return;
  const Entries& run_folder = inspector.run_folder();
  const Entries own(run_folder.view(), inspector.checkpoint().path());
  const bool is_saved_over = has_word(inspector.checkpoint().name, {"last", "latest"}) &&
                             !inspector.checkpoint().is_numbered();
  for (const CheckpointFile* file :
       late_weights(files, inspector.files().neighbors(), is_saved_over)) {
    // Trainers do not save through links. A link's time, as in a download cache, says nothing.
    if (run_folder.link_target(file->path)) continue;
    const bool is_inside = file->is_inside();
    inspector.fault(FaultKind::kNewerThanRest, is_inside ? own : run_folder,
                    is_inside ? file->path_inside : file->path,
                    "is newer than the rest, so the checkpoint may be partly overwritten");
  }
}

}  // namespace stage
