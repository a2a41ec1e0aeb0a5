#pragma once

#include <compare>
#include <cstdint>
#include <string>
#include <vector>

#include "core/items/manifest.h"

namespace stage {

// One use of a path by a run. Its copies are marked with the one that it had when they were made.
struct RunName {
  std::string path;  // Resolved.
  std::uint64_t generation = 0;

  auto operator<=>(const RunName&) const = default;
};

// With its owner, this is what tells one run from another.
struct RunId {
  std::string path;  // Where it is now.
  std::uint64_t generation = 0;
  std::vector<RunName> former;  // What it was before it was renamed, the oldest first.

  bool operator==(const RunId&) const = default;

  // All that it has had, the oldest first.
  std::vector<RunName> names() const;
  bool has_copy(const CheckpointFacts& facts) const;
  // That of a copy, with the paths that its source has now.
  Provenance provenance_of(const ManifestHeader& copy) const;
};

}  // namespace stage
