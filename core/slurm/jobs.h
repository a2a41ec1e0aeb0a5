#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include <set>
#include "io/engine/tasks.h"
#include "io/process/child.h"
#include "policies/lease.h"

namespace stage {

class Context;

// Finds out from Slurm or PBS whether jobs are over, with one query at a time. It remembers the
// answers, so make a new object for each decision. Once a query has hung, it sends no more.
class Jobs {
 public:
  explicit Jobs(Context& context, std::chrono::milliseconds time_limit = std::chrono::seconds(10));

  // `job` has the form of Caller::job(); the state of any other text is unknown. `owner` is the
  // job's user, by default the caller. It matters because Slurm can be set to deny that the jobs of
  // other users exist. Throws only on a request to stop.
  JobState state_of(const std::string& job, std::optional<std::uint32_t> owner = std::nullopt);

 private:
  JobState ask_slurm(const std::string& cluster, const std::string& id, bool is_visible);
  // These return a line with the state of each of the job's tasks, or nothing if squeue fails. The
  // second lists the whole queue, once for all jobs.
  std::optional<std::string> states_of_job(const std::vector<std::string>& options,
                                           const std::string& id);
  std::optional<std::string> states_in_queue(const std::vector<std::string>& options,
                                             const std::string& id);
  JobState ask_pbs(const std::string& id);

  // The options that send a Slurm command to `cluster`. This machine's own cluster needs none.
  std::vector<std::string> options_for(const std::string& cluster);
  std::optional<std::string> slurm_setting(const std::vector<std::string>& options,
                                           const std::string& key);

  // Runs a command with `options` after its name, or returns the result of an earlier run.
  const ChildResult& run(std::vector<std::string> words,
                         const std::vector<std::string>& options = {});

  Context& context_;
  const std::chrono::milliseconds time_limit_;
  Semaphore one_at_a_time_;
  std::map<std::vector<std::string>, ChildResult> results_;
  std::set<std::string> slurm_ids_;  // Those that have been asked about.
  bool has_hung_ = false;
};

}  // namespace stage
