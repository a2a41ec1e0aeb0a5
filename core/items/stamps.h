#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "core/items/contents.h"

namespace stage {

inline constexpr const char* kStampsFile = "stamps";

// Says "the file at this path with this stamp was seen to hold these pieces".
using Sighting = std::uint64_t;

Sighting sighting_of(const std::string& path, const Stamp& stamp, std::span<const Digest> pieces);

// Of each file that is hashed, in order of their values.
std::vector<Sighting> sightings_of(const Contents& contents);

// What lets a command know that an item and its source are unchanged without reading them. It is a
// cache: where it is lost or stale, files are hashed again.
struct Stamps {
  std::vector<Sighting> source;  // Both are sorted.
  // One with no pieces says that the file was seen to differ from the manifest.
  std::vector<Sighting> stored;

  bool operator==(const Stamps&) const = default;

  // Gives each file in `found` the digests that `manifest` has for it, if a sighting vouches.
  void recall(const Contents& manifest, Contents& found) const;

  void write(const File& file) const;
  static Stamps read(const File& file);  // Passes over whatever it does not understand.
};

}  // namespace stage
