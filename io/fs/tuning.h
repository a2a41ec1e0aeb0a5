#pragma once

#include <chrono>
#include <cstddef>
#include <optional>

#include "io/fs/folder.h"

namespace stage {

// The resources that this process may use. On a shared node, that is far less than the node has.
struct ResourceLimits {
  std::size_t cpus = 1;
  std::size_t open_files = 1024;
};

// How much work is in flight at once.
struct Tuning {
  std::size_t hashers = 1;
  std::size_t files = 1;        // Also the number of tasks in a walk.
  std::size_t large_files = 1;  // How many of `files` may be large.
  std::size_t pieces = 1;       // Each piece holds a buffer, so this bounds the memory.
  Storage storage = Storage::kUnknown;
};

// Measures how long the file system of `folder` takes to answer a small request. The result is zero
// only for a local file system.
std::chrono::microseconds measure_latency(const Folder& folder);

// `latency` is unset if no file system was measured. `jobs` is the user's --jobs setting.
Tuning choose_tuning(const ResourceLimits& limits, std::optional<std::chrono::microseconds> latency,
                     std::optional<unsigned> jobs);

}  // namespace stage
