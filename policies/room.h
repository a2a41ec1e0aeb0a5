#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "policies/purge.h"

// Whether a write fits its quotas, and what to evict if it does not.
namespace stage {

struct Amount {
  std::uint64_t bytes = 0;
  std::uint64_t files = 0;

  bool operator==(const Amount&) const = default;
  Amount& operator+=(const Amount& other);
  Amount& operator-=(const Amount& other);  // Stops at zero.
};

inline constexpr const char* kDisk = "disk";
inline constexpr const char* kBudget = "budget";
inline constexpr const char* kProjectQuota = "lfs project";

// A limit on what is written to a place. `used` may exceed it.
struct Quota {
  // kDisk, kBudget, "lfs project", "lfs user", "lfs group", "cindata" or "quota_command".
  std::string source;
  Amount used;
  std::optional<std::uint64_t> max_bytes;  // Unset where there is no limit.
  std::optional<std::uint64_t> max_files;
  bool is_hint = false;  // The figures may be stale or incomplete, so they refuse nothing.
};

enum class Margin : std::uint8_t {
  kNone,
  kTenth,  // A tenth of each quota stays free; of the disk only if nothing else sets a limit.
};

// How much must be freed before `need` fits, with its manifest. A budget counts no manifests.
Amount shortfall(const Quota& quota, Amount need);
Amount shortfall(std::span<const Quota> quotas, Amount need, Margin margin);

// Something that could be deleted to make room.
struct EvictionCandidate {
  Amount size;
  Time last_use;
  bool is_trash = false;
};

// Chooses what to delete to free `needed`: trash first, then the least recently used. Returns
// nothing if all that may go would not be enough. `may_go` is asked about as few as possible, and
// may assume that everything it has approved so far will go.
std::optional<std::vector<std::size_t>> choose_to_free(
    std::span<const EvictionCandidate> candidates, Amount needed,
    const std::function<bool(std::size_t)>& may_go);

}  // namespace stage
