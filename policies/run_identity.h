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

namespace stage {

// Which run a folder holds, and when its checkpoints were really saved.

// A save as a command once saw it.
struct SeenSave {
  std::string name;  // Its path from the run's folder.
  Key key;
  Time saved;                // When these bytes were first saved.
  Time modified;             // What its files said when it was last seen.
  std::uint64_t sample = 0;  // A hash of parts of its largest files; 0 if they could not be read.

  bool operator==(const SeenSave&) const = default;
};

// New times on the same bytes, as after rsync without -t, change nothing. `seen` must outlive this.
class SaveTimes {
 public:
  explicit SaveTimes(std::span<const SeenSave> seen);

  // Null if no save of that name was seen.
  const SeenSave* find(std::string_view name) const;
  bool has(std::string_view name, Time modified) const;
  // When the save was made whose files now have the time `modified`.
  Time first_saved(std::string_view name, Key key, Time modified) const;

 private:
  std::map<std::string_view, const SeenSave*> by_name_;
  std::vector<const SeenSave*> retimed_;
};

// What is known when a complete save appears at the path of an earlier run.
struct ContinuityFacts {
  bool shares_checkpoint = false;     // The folder still has one of that run's.
  bool has_other_origin = false;      // Its log began otherwise, or it is another known run's.
  std::optional<bool> continues_log;  // Whether its training log has that run's, if both have one.
  std::optional<Time> resumed;        // When `latest` last gave a job a checkpoint of that run.
  bool is_resumed_from_copy = false;  // Then the folder need not have held anything.
  std::optional<Time> watched_since;  // The start of the `watch` that asks.
  bool is_same_folder = false;
  bool was_emptied = false;
  std::optional<bool> has_kept_log;  // A log that lay beside the saves, if there was one.
  bool is_only_save = false;         // It has a number, and there is no other new one.
  // The save is the folder itself, which many trainers replace with each save.
  bool is_folder_the_save = false;
  std::optional<std::chrono::seconds> purge_after;
  Position last;   // Of that run.
  Position first;  // The lowest key and the earliest time among the new saves.
};

// Whether something shows that the new saves continue that run. If not, they are a new run's.
bool continues_run(const ContinuityFacts& facts);

// A file or folder that has gone from one resolved path to another.
struct Rename {
  std::string from;
  std::string to;

  bool operator==(const Rename&) const = default;
};

// Where `path` is after the innermost of `renames` that holds it.
std::string renamed(std::span<const Rename> renames, const std::string& path);

}  // namespace stage
