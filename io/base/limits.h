#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>

namespace stage {

// What this process's cgroup (v1 or v2) and its ancestors allow it.

// Gives the text of a file under /proc or /sys, or none.
using ReadKernelText = std::function<std::string(const std::string&)>;

// The CPUs that the quotas amount to, if there are any.
std::optional<std::size_t> cgroup_cpus(const ReadKernelText& read);

// The bytes that could be put in the page cache or on a RAM disk before a limit, or the machine's
// memory, is reached. What is cached now counts as free.
std::optional<std::uint64_t> spare_memory(const ReadKernelText& read);
std::optional<std::uint64_t> spare_memory();

}  // namespace stage
