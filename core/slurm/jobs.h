#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "io/engine/tasks.h"
#include "io/process/child.h"
#include "policies/lease.h"

namespace stage {

class Context;

// Asks Slurm or PBS about jobs, one at a time. Answers are remembered, so make a new one for each
// decision. After a question that hung, none is asked any more.
class Jobs {
 public:
  explicit Jobs(Context& context, std::chrono::milliseconds patience = std::chrono::seconds(10));

  // `job` is a text of Caller::job(), or any other, which is unknown. `owner` is the job's user, by
  // default the caller: Slurm can be set to deny that other users' jobs exist.
  // Throws only on a request to stop.
  JobState state_of(const std::string& job, std::optional<std::uint32_t> owner = std::nullopt);

 private:
  JobState ask_slurm(const std::string& cluster, const std::string& id, bool is_visible);
  JobState ask_pbs(const std::string& id);

  // The option that takes a Slurm command to `cluster`; none for this machine's own.
  std::vector<std::string> way_to(const std::string& cluster);
  std::optional<std::string> slurm_setting(const std::vector<std::string>& way,
                                           const std::string& key);

  // Runs a command, or recalls its result.
  const ChildResult& run(std::vector<std::string> words, const std::vector<std::string>& more = {});

  Context& context_;
  const std::chrono::milliseconds patience_;
  Semaphore turn_;
  std::map<std::vector<std::string>, ChildResult> results_;
  bool has_hung_ = false;
};

}  // namespace stage
