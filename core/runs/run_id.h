#pragma once

#include <compare>
#include <cstdint>
#include <string>
#include <vector>

#include "core/items/manifest.h"

namespace stage {

// A path, and a number that tells apart the runs which have used that path. A copy is marked with
// the RunName that its run had when the copy was made.
struct RunName {
  std::string path;  // Resolved.
  std::uint64_t generation = 0;

  auto operator<=>(const RunName&) const = default;
};

// With its owner, this is what tells one run from another.
struct RunId {
  std::string path;  // Where it is now.
  std::uint64_t generation = 0;
  std::vector<RunName> former;  // Its names before it was renamed, the oldest first.

  bool operator==(const RunId&) const = default;

  // The former names and the present one, the oldest first.
  std::vector<RunName> names() const;
  // Whether a copy with these facts was made from this run.
  bool has_copy(const CheckpointFacts& facts) const;
  // The provenance of `copy`, with the paths changed to where the run is now.
  Provenance provenance_of(const ManifestHeader& copy) const;
};

}  // namespace stage
