#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "policies/fault.h"

// What the other checkpoints of a run show about what a whole one holds.
namespace stage {

// A file of a checkpoint.
struct SavedFile {
  std::string path;
  std::string path_inside;  // From the checkpoint's own folder, if it lies in one.
  // The path with a mark for the checkpoint's key, and so the same in each checkpoint.
  std::string pattern;
  // The pattern with a mark for every number, and so also the same for each rank.
  std::string kind;
  FileRole role = FileRole::kWeights;
  std::uint64_t size = 0;
  Time modified;
};
using SavedFiles = std::vector<SavedFile>;

// Fills in all but the size and the time. `path` starts at the folder that holds the checkpoint.
SavedFile saved_file(const std::string& path, const Key& key);

// Numbers each file by the spell of writing that it belongs to, the earliest first. A save or a
// copy is one spell: each file follows the one before by as long as it takes to write, and a pause.
std::vector<std::size_t> spells_of_writing(const SavedFiles& files);

struct Neighbor {
  std::string name;
  bool is_earlier = false;
  SavedFiles files;
};

struct Lack {
  const Neighbor* neighbor;
  const SavedFile* file;  // The neighbor's.
};

// The files that `neighbors` were saved with, and whose like is not among `own`. A run may go on
// with fewer GPUs, so ranks are not missed if a stated `world_size`, larger shards or the two saves
// before it explain them.
std::vector<Lack> lacking_files(const SavedFiles& own, std::span<const Neighbor> neighbors,
                                std::optional<std::int64_t> world_size);

// A file of training state that has a rank in its name, if there are fewer of its kind than
// `world_size`, and no neighbor has just as few.
const SavedFile* of_too_few_ranks(const SavedFiles& own, std::span<const Neighbor> neighbors,
                                  std::int64_t world_size);

// The files that were put into a checkpoint after it was saved, and whose like no neighbor has.
std::vector<const SavedFile*> added_files(const SavedFiles& own,
                                          std::span<const Neighbor> neighbors);

// Whether state that a trainer saves over belongs to the checkpoint that it saved at `saved`, and
// not to the one before or after it.
bool was_saved_with(Time state, Time saved, std::optional<Time> before, std::optional<Time> after);

// Whether a file whose format cannot be checked is as long as its like among the neighbors.
bool is_as_long_as_usual(const SavedFile& file, std::span<const Neighbor> neighbors);

// The weights among `own` that were written well after its training state, unless the neighbors'
// were too, or they were only added to it. If it `is_saved_over`, any rank or part that is late
// counts.
std::vector<const SavedFile*> late_weights(const SavedFiles& own,
                                           std::span<const Neighbor> neighbors, bool is_saved_over);

}  // namespace stage
