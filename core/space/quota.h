#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace stage {

class Context;

struct Amount {
  std::uint64_t bytes = 0;
  std::uint64_t files = 0;
};

// A limit that someone else enforces. `used` may exceed it.
struct Quota {
  // "disk", "lfs project", "lfs user", "lfs group", "cindata" or "quota_command".
  std::string source;
  Amount used;
  std::optional<std::uint64_t> max_bytes;  // Unset where there is no limit.
  std::optional<std::uint64_t> max_files;
  bool is_hint = false;  // The figures may be stale or incomplete.
};

// The limits on what is written to the resolved `folder`, which need not exist, for `group`.
// The first is always "disk", where the limit less the use is what this user may still write. Then
// come the sources of the folder's tier, which are asked at once. One that is missing, hangs or
// prints nonsense gives a warning and no entry. Throws only if the folder's file system cannot be
// looked at, or on a request to stop.
std::vector<Quota> read_quotas(Context& context, const std::string& folder, std::uint32_t group,
                               std::chrono::milliseconds patience = std::chrono::seconds(10));

}  // namespace stage
