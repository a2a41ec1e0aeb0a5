#pragma once

#include <chrono>
#include <cstddef>
#include <optional>

#include <cstdint>
#include <functional>
#include "io/fs/folder.h"

namespace stage {

// The resources that this process may use. On a shared node, that is far less than the node has.
struct ResourceLimits {
  std::size_t cpus = 1;
  std::size_t open_files = 1024;
  // Returns the bytes of memory that are left, if that is known. It reads several files, so it is
  // called only when large buffers are needed. It may be empty.
  std::function<std::optional<std::uint64_t>()> memory_left;
};

// How many pieces are in flight at once, and how many of them one request reads.
struct WindowSize {
  std::size_t pieces = 1;
  std::size_t pieces_per_request = 1;

  bool operator==(const WindowSize&) const = default;
};

// The settings `jobs` and `request_size`. What is unset is found by measuring.
struct TuningChoices {
  std::optional<unsigned> jobs;
  std::optional<unsigned> pieces_per_request;
};

// How much work is in flight at once.
struct Tuning {
  std::size_t hashers = 1;
  std::size_t files = 1;  // Also the number of tasks in a walk.
  WindowSize window;      // The size that a pipeline starts with.
  WindowSize widest;      // It may grow to this, as far as max_buffer_bytes() allows.
  Storage storage = Storage::kUnknown;
  std::function<std::optional<std::uint64_t>()> memory_left;  // As in ResourceLimits.
};

// Returns how much of the `memory_left` the buffers of a pipeline may take.
std::uint64_t max_buffer_bytes(std::optional<std::uint64_t> memory_left);

// Measures how long the file system of `folder` takes to answer a small request. The result is zero
// only for a local file system.
std::chrono::microseconds measure_latency(const Folder& folder);

// `latency` is unset if no file system was measured.
Tuning choose_tuning(const ResourceLimits& limits, std::optional<std::chrono::microseconds> latency,
                     const TuningChoices& chosen);

}  // namespace stage
