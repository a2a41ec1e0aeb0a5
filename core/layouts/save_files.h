#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "core/layouts/checkpoint.h"
#include "core/layouts/entries.h"
#include "policies/neighbors.h"

// Lists and dates the files of a checkpoint and of its neighbors.
namespace stage {

// Lists the files at and under `members` of `folder`, as paths from it, up to `limit` entries. It
// leaves out logs and other results, which no trainer resumes from. An Orbax tree stands as its
// _METADATA alone, since its other files have new names each time.
std::vector<std::string> files_under(const Entries& folder, const std::vector<std::string>& members,
                                     std::size_t limit = 100'000);

// Describes a file by its path from the run's folder. The size and the time are not filled in.
CheckpointFile file_in_checkpoint(const std::string& path, const FoundCheckpoint& checkpoint);

// Describes each of `paths` that is a file, with its size and time.
CheckpointFiles look_at_files(const Entries& folder, const std::vector<std::string>& paths,
                              const FoundCheckpoint& checkpoint);

// How many ranks' or shards' files the checkpoint has, if its entry is one of them. Otherwise 0.
std::size_t ranked_members(const FoundCheckpoint& checkpoint);

// When the checkpoint was saved, at the cost of a request or two. The time is that of the marker or
// of one chosen file, so that files which are added later do not change it.
Time save_time(const View& view, const FoundCheckpoint& checkpoint);

// Chooses a file in the checkpoint `own` by which its siblings can be dated too, or returns "". It
// prefers an optimizer's file, since weights are sometimes converted in place.
std::string choose_dating_file(const Entries& own, const Key& key);

// The files that the trainer writes last, from the run's folder. The first that exists counts.
std::vector<std::string> markers_of(const FoundCheckpoint& checkpoint);

// The file lists of one checkpoint and of its neighbors. Each list is made when it is first needed.
class FileLists {
 public:
  FileLists(const View& view, const FoundCheckpoint& checkpoint)
      : folder_(view, checkpoint.folder), checkpoint_(checkpoint) {}

  const std::vector<std::string>& paths();  // They start at the run's folder.
  const CheckpointFiles& own();
  // The few checkpoints before this one, nearest first, and then the one after it.
  const std::vector<Neighbor>& neighbors();
  // Whether a neighbor has a file without a counterpart here. This cheap test goes by names alone,
  // and unless `looks_inside` is set, only by the members' own names.
  bool may_lack_files(bool looks_inside);

  // These take the absolute path of one of the checkpoint's files.
  bool do_all_neighbors_lack(const std::string& path);
  bool is_as_long_as_usual(const std::string& path);

 private:
  std::vector<const FoundCheckpoint*> neighbor_checkpoints() const;

  const Entries folder_;
  const FoundCheckpoint& checkpoint_;
  std::optional<std::vector<std::string>> paths_;
  std::optional<CheckpointFiles> own_;
  std::optional<std::vector<Neighbor>> neighbors_;
};

}  // namespace stage
