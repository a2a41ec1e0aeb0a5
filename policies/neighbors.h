#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "policies/fault.h"

// Judges a checkpoint by its neighbors, the checkpoints just before and after it in the run.
namespace stage {

// A file of a checkpoint.
struct CheckpointFile {
  std::string path;
  std::string path_inside;  // The path from the checkpoint's own folder, if the file lies in it.
  // The path with "#" for the checkpoint's key, so that it is the same in each checkpoint.
  std::string pattern;
  // The path with "#" for every number, so that it is also the same for each rank.
  std::string kind;
  FileRole role = FileRole::kWeights;
  std::uint64_t size = 0;
  Time modified;

  bool is_inside() const { return !path_inside.empty(); }
};
using CheckpointFiles = std::vector<CheckpointFile>;

// Fills in all but the size and the time. `path` starts at the folder that holds the checkpoint.
CheckpointFile describe_file(const std::string& path, const Key& key);

// Gives each file the number of the burst of writing that it belongs to, counting from 0. One save
// or one copy is one burst: each file follows the last within the time to write it, plus a pause.
std::vector<std::size_t> write_bursts(const CheckpointFiles& files);

struct Neighbor {
  std::string name;
  bool is_earlier = false;
  CheckpointFiles files;
};

struct MissingFile {
  const Neighbor* neighbor;
  const CheckpointFile* file;  // The neighbor's file.
};

// The files that `neighbors` were saved with, and that have no counterpart in `own`. A run may go
// on with fewer GPUs, so ranks are not missed if a stated `world_size`, larger shards or the two
// checkpoints before this one explain their absence.
std::vector<MissingFile> lacking_files(const CheckpointFiles& own,
                                       std::span<const Neighbor> neighbors,
                                       std::optional<std::int64_t> world_size);

// Returns a rank's file of training state if there are fewer of its kind than `world_size`, and no
// neighbor has just as few. Otherwise returns null.
const CheckpointFile* file_of_too_few_ranks(const CheckpointFiles& own,
                                            std::span<const Neighbor> neighbors,
                                            std::int64_t world_size);

// The files that were put into a checkpoint after it was saved, and that no neighbor has.
std::vector<const CheckpointFile*> added_files(const CheckpointFiles& own,
                                               std::span<const Neighbor> neighbors);

// Whether training state with the mtime `state`, which the trainer saves over, belongs to the
// checkpoint that was saved at `saved`, and not to the one before or after it.
bool was_saved_with(Time state, Time saved, std::optional<Time> before, std::optional<Time> after);

// Whether a file that cannot be checked is as long as its counterparts in the neighbors.
bool is_as_long_as_usual(const CheckpointFile& file, std::span<const Neighbor> neighbors);

// The weights in `own` that were written well after its training state, unless the neighbors'
// weights were late too, or they were only added later. If it `is_saved_over`, any late tensors
// count.
std::vector<const CheckpointFile*> late_weights(const CheckpointFiles& own,
                                                std::span<const Neighbor> neighbors,
                                                bool is_saved_over);

}  // namespace stage
