#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "io/process/child.h"
#include "policies/lease.h"

// The parsers for what the commands of Slurm and PBS print. A site's wrapper around a command may
// print other lines too.
namespace stage {

// Returns the job's id in the output of `sbatch --parsable`. Throws if no job was submitted.
std::string submitted_id(const ChildResult& sbatch);

// Reads `squeue --format=%T`, which prints a line for each task of an array. Returns nothing if no
// job is listed.
std::optional<JobState> state_in_squeue(std::string_view output);

// Reads `squeue --format='%A %F %T'`, and returns the states of the job or array `id` as
// state_in_squeue() takes them. Returns nothing if a line is not understood.
std::optional<std::string> states_of_job_in(std::string_view output, std::string_view id);

// A job that is pending or running.
struct QueuedJob {
  std::string id;
  bool is_pending = false;
  bool is_held = false;
};

// Reads `squeue --format='%i %T %r'`.
std::vector<QueuedJob> jobs_in_squeue(std::string_view output);

// A line that one task of a step has printed.
struct TaskLine {
  std::size_t task = 0;
  std::string_view text;
};

// Reads a line of `srun --label`. Returns nothing unless it has the label of one of `tasks` tasks.
std::optional<TaskLine> task_line_in(std::string_view line, std::size_t tasks);

// Returns the value of `key` in lines of the form `key = value`.
std::optional<std::string> value_in(std::string_view output, std::string_view key);

}  // namespace stage
