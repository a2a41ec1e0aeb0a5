#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "policies/lease.h"

// What Slurm and PBS print about jobs.
namespace stage {

// From `squeue --format=%T`, which lists each task of an array. Nothing if no job is listed.
std::optional<JobState> state_in_squeue(std::string_view output);

struct QueuedJob {
  std::string id;
  bool is_pending = false;
  bool is_held = false;
};

// From `squeue --format='%i %T %r'`. A site's wrapper may print more.
std::vector<QueuedJob> jobs_in_squeue(std::string_view output);

struct TaskLine {
  std::size_t task = 0;
  std::string_view text;
};

// From `srun --label`. Nothing unless the line is from one of that many tasks.
std::optional<TaskLine> task_line_in(std::string_view line, std::size_t tasks);

// From lines of `key = value`.
std::optional<std::string> value_in(std::string_view output, std::string_view key);

}  // namespace stage
