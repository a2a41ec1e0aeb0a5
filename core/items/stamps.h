#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "core/items/contents.h"

namespace stage {

inline constexpr const char* kStampsFile = "stamps";

// A hash of a file's path, stamp and digests. It records that the file had this content when it had
// this stamp.
using Sighting = std::uint64_t;

Sighting sighting_of(const std::string& path, const Stamp& stamp, std::span<const Digest> pieces);

// The sorted stamp hashes of all non-empty files in `contents` whose digests are known.
std::vector<Sighting> sightings_of(const Contents& contents);

// The stamps file of an item. It lets a command know that the item and its source are unchanged
// without reading them. It is only a cache: if it is lost or stale, the files are hashed again.
struct Stamps {
  std::vector<Sighting> source;  // For the files of the source, sorted.
  // For the item's own files, sorted. A hash that was made without digests records that the file
  // differs from the manifest.
  std::vector<Sighting> stored;

  bool operator==(const Stamps&) const = default;

  // Copies the digests from `manifest` to each file in `found` that was seen with them and this
  // stamp.
  void recall(const Contents& manifest, Contents& found) const;

  // Does so for one `file` of `found`, which the manifest lists with `pieces`. Returns whether it
  // did.
  bool recall(const Entry& file, std::span<const Digest> pieces, Contents& found) const;

  void write(const File& file) const;
  static Stamps read(const File& file);  // Passes over whatever it does not understand.
};

}  // namespace stage
