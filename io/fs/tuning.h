#pragma once

#include <chrono>
#include <cstddef>
#include <optional>

#include "io/fs/folder.h"

namespace stage {

// What this process may use, which on a shared node is much less than the node has.
struct Allowance {
  std::size_t cpus = 1;
  std::size_t open_files = 1024;
};

// How much is in flight at once.
struct Tuning {
  std::size_t hashers = 1;
  std::size_t files = 1;        // Also the depth of a walk.
  std::size_t large_files = 1;  // Among `files`.
  std::size_t pieces = 1;       // Each holds a buffer, so this sets the memory.
  Storage storage = Storage::kUnknown;
};

// How long the file system of `folder` takes to answer a small request; zero only for a local one.
std::chrono::microseconds measure_latency(const Folder& folder);

// `latency` is unset if no file system was asked. `jobs` is the user's own choice of depth.
Tuning choose_tuning(const Allowance& allowance, std::optional<std::chrono::microseconds> latency,
                     std::optional<unsigned> jobs);

}  // namespace stage
