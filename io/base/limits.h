#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>

namespace stage {

// The limits that this process's cgroup (v1 or v2) and that cgroup's ancestors put on it.

// Does the job of read_kernel_text(). Tests pass their own.
using ReadKernelText = std::function<std::string(const std::string&)>;

// Returns the smallest CPU quota in whole CPUs, rounded up, or nothing if there is no quota.
std::optional<std::size_t> cgroup_cpus(const ReadKernelText& read);

// Returns how many bytes fit in the page cache or on a RAM disk, within the limits and the
// machine's memory. What is cached now counts as free.
std::optional<std::uint64_t> spare_memory(const ReadKernelText& read);
std::optional<std::uint64_t> spare_memory();

}  // namespace stage
