#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "policies/lease.h"

// What Slurm and PBS print about jobs.
namespace stage {

// From `squeue --format=%T`, which lists each task of an array. Nothing if no job is listed.
std::optional<JobState> state_in_squeue(std::string_view output);

// From lines of `key = value`.
std::optional<std::string> value_in(std::string_view output, std::string_view key);

}  // namespace stage
