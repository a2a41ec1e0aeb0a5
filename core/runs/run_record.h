#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "core/context.h"
#include "policies/checkpoints.h"

namespace stage {

// A checkpoint that `--move` took to remotes alone, where no catalog finds it.
struct FarMove {
  std::string name;
  std::string location;
  Time saved;
  bool is_resumable = false;

  bool operator==(const FarMove&) const = default;
};

// What the user's commands remember of a run. It lies under $XDG_STATE_HOME, since it must outlast
// a purge of the run's tier.
struct RunRecord {
  std::uint64_t generation = 0;  // Rises with `forget`. Copies of earlier ones are not this run's.
  std::optional<Order> order;
  std::string finished_save;              // The name of one that was seen to be resumable.
  std::vector<std::string> copy_folders;  // That it was promoted into.
  std::vector<std::string> moved_to;      // The items whose sources `--move` took away.
  std::optional<FarMove> newest_far_move;

  bool operator==(const RunRecord&) const = default;
};

// The default if there is none. Throws if there is one that cannot be read.
RunRecord read_run_record(Context& context, const std::string& run);

// Reads it afresh, and writes it if `change` changes it.
void change_run_record(Context& context, const std::string& run,
                       const std::function<void(RunRecord&)>& change);

void write_run_record(Context& context, const std::string& run, const RunRecord& record);

// Puts `path` last in one of a record's lists, dropping the oldest beyond a bound.
void add_recent(std::vector<std::string>& list, const std::string& path);

}  // namespace stage
