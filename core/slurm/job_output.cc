#include "core/slurm/job_output.h"

#include <algorithm>
#include <array>

#include "core/base/text.h"
#include "core/base/whole_number.h"
#include "io/base/error.h"

namespace stage {
namespace {

constexpr auto kEndedStates =
    std::to_array<std::string_view>({"BOOT_FAIL", "CANCELLED", "COMPLETED", "DEADLINE", "FAILED",
                                     "NODE_FAIL", "OUT_OF_MEMORY", "PREEMPTED", "TIMEOUT"});
// REVOKED is in neither list: such a job has moved to another cluster.
constexpr auto kLiveStates = std::to_array<std::string_view>(
    {"COMPLETING", "CONFIGURING", "EXPEDITING", "PENDING", "REQUEUED", "REQUEUE_FED",
     "REQUEUE_HOLD", "RESIZING", "RESV_DEL_HOLD", "RUNNING", "SIGNALING", "SPECIAL_EXIT",
     "STAGE_OUT", "STOPPED", "SUSPENDED"});

}  // namespace

std::string submitted_id(const ChildResult& sbatch) {
  for (const std::string& line : split(sbatch.succeeded() ? sbatch.out : "", "\n")) {
    std::string id = line.substr(0, line.find(';'));
    if (has_only(id, kDecimalDigits)) return id;
  }
  if (!sbatch.failure.empty()) {
    throw Error(Failure::kIo, "cannot submit a job: sbatch " + sbatch.failure,
                "check that Slurm works on this node: sinfo");
  }
  const std::string said = join_list(split(sbatch.err + sbatch.out, "\n"), "; ");
  const bool has_invalid_option = said.find("nvalid") != std::string::npos;
  throw Error(has_invalid_option ? Failure::kUsage : Failure::kIo,
              replace_all(said, "sbatch: error: ", ""),
              "check slurm.partition, slurm.account and slurm.time_limit with `stage config`")
      .as_cause_of("Slurm refused the job");
}

std::optional<JobState> state_in_squeue(std::string_view output) {
  std::optional<JobState> state;
  for (const std::string& line : split(output, "\n")) {
    const std::string_view word = trim(line);
    if (word.empty() || word.starts_with("CLUSTER:")) continue;
    if (std::ranges::count(kLiveStates, word) > 0) return JobState::kAlive;
    const bool has_ended = std::ranges::count(kEndedStates, word) > 0;
    state = has_ended && state != JobState::kUnknown ? JobState::kOver : JobState::kUnknown;
  }
  return state;
}

std::optional<std::string> states_of_job_in(std::string_view output, std::string_view id) {
  std::string states;
  for (const std::string& line : split(output, "\n")) {
    const std::vector<std::string> words = split(line, " \r");
    if (words.empty() || words[0] == "CLUSTER:") continue;
    if (words.size() != 3 || !whole_number(words[0])) return std::nullopt;
    if (words[0] == id || words[1] == id) states += words[2] + "\n";
  }
  return states;
}

std::vector<QueuedJob> jobs_in_squeue(std::string_view output) {
  std::vector<QueuedJob> jobs;
  for (const std::string& line : split(output, "\n")) {
    const std::vector<std::string> words = split(line, " ");
    if (words.size() < 3 || !whole_number(words[0])) continue;
    jobs.push_back(
        {words[0], words[1] == "PENDING", lower_case(line).find("held") != std::string::npos});
  }
  return jobs;
}

std::optional<TaskLine> task_line_in(std::string_view line, std::size_t tasks) {
  const std::size_t colon = line.find(": ");
  const std::optional<std::uint64_t> task = whole_number(trim(line.substr(0, colon)));
  if (colon == std::string_view::npos || !task || *task >= tasks) return std::nullopt;
  return TaskLine{*task, line.substr(colon + 2)};
}

std::optional<std::string> value_in(std::string_view output, std::string_view key) {
  for (const std::string& line : split(output, "\n")) {
    const std::size_t equals = line.find('=');
    if (equals != line.npos && trim(line.substr(0, equals)) == key) {
      return std::string(trim(line.substr(equals + 1)));
    }
  }
  return std::nullopt;
}

}  // namespace stage
