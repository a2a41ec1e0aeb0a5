#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "policies/checkpoints.h"
#include "policies/purge.h"

// Which run a folder holds, and when its checkpoints were really saved.
namespace stage {

// A checkpoint as an earlier command saw it, which is kept in the run's record.
struct SeenSave {
  std::string name;  // Its path from the run's folder.
  Key key;
  Time saved;                // When these bytes were first saved.
  Time modified;             // The save time that its files showed when it was last seen.
  std::uint64_t sample = 0;  // A hash of parts of its largest files; 0 if they could not be read.

  bool operator==(const SeenSave&) const = default;
};

// Recovers when checkpoints were first saved, after something such as rsync without -t has given
// new times to the same bytes. `seen` must outlive this object.
class SaveTimes {
 public:
  explicit SaveTimes(std::span<const SeenSave> seen);

  // Returns null if no checkpoint of that name was seen.
  const SeenSave* find(std::string_view name) const;
  bool has(std::string_view name, Time modified) const;
  // When the checkpoint was first saved, given that its files now show the time `modified`.
  Time first_saved(std::string_view name, Key key, Time modified) const;

 private:
  std::map<std::string_view, const SeenSave*> by_name_;
  std::vector<const SeenSave*> retimed_;
};

// What is known when a complete checkpoint appears at the path of an earlier run.
struct ContinuityFacts {
  bool shares_checkpoint = false;  // The folder still has a checkpoint of the earlier run.
  bool has_other_origin = false;   // The log begins differently, or another known run saved it.
  // Whether its log extends the earlier run's, if both have one.
  std::optional<bool> continues_log;
  std::optional<Time> resumed;  // When `latest` last gave a job a checkpoint of that run.
  // That checkpoint was a copy, so the folder may have been empty.
  bool is_resumed_from_copy = false;
  std::optional<Time> watched_since;  // The start of the `watch` that asks.
  bool is_same_folder = false;
  bool was_emptied = false;
  // Whether the log beside the checkpoints is still there, if any was.
  std::optional<bool> has_kept_log;
  bool is_only_save = false;  // The new checkpoint has a number, and is the only new one.
  // The checkpoint is the run's folder itself, which many trainers replace with each save.
  bool is_folder_the_save = false;
  std::optional<std::chrono::seconds> purge_after;
  Position last;   // The earlier run's last checkpoint.
  Position first;  // The lowest key and the earliest time among the new checkpoints.
};

// Whether there is evidence that the new checkpoints continue the earlier run, and not a new one.
bool continues_run(const ContinuityFacts& facts);

// A file or folder that has gone from one resolved path to another.
struct Rename {
  std::string from;
  std::string to;

  bool operator==(const Rename&) const = default;
};

// Returns where `path` is now, by the innermost of `renames` that contains it.
std::string renamed(std::span<const Rename> renames, const std::string& path);

}  // namespace stage
