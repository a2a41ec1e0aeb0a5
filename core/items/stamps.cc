#include "core/items/stamps.h"

#include <fmt/format.h>

#include <algorithm>

#include "core/base/whole_number.h"
#include "io/fs/text_file.h"

namespace stage {
namespace {

constexpr std::string_view kHeader = "stage-stamps 1";
constexpr std::size_t kMaxSightingBytes = 64;

}  // namespace

Sighting sighting_of(const std::string& path, const Stamp& stamp, std::span<const Digest> pieces) {
  Xxh128 sighting;
  sighting.add_text(path).add_number(stamp.size).add_number(stamp.inode);
  sighting.add_number(stamp.mtime_ns).add_number(stamp.ctime_ns);
  for (const Digest& piece : pieces) sighting.add_digest(piece);
  return sighting.digest().low;
}

std::vector<Sighting> sightings_of(const Contents& contents) {
  std::vector<Sighting> sightings;
  sightings.reserve(contents.files());
  for (const Entry& entry : contents.entries()) {
    if (entry.size() == 0 || !contents.is_hashed(entry)) continue;
    sightings.push_back(sighting_of(entry.path, entry.stamp, contents.pieces_of(entry)));
  }
  std::ranges::sort(sightings);
  return sightings;
}

void Stamps::recall(const Contents& manifest, Contents& found) const {
  for (const Entry& entry : found.entries()) {
    const Entry* listed = manifest.find(entry.path);
    if (listed == nullptr || listed->size() != entry.size() || found.is_hashed(entry)) continue;
    recall(entry, manifest.pieces_of(*listed), found);
  }
}

bool Stamps::recall(const Entry& file, std::span<const Digest> pieces, Contents& found) const {
  const Sighting sighting = sighting_of(file.path, file.stamp, pieces);
  if (!std::ranges::binary_search(source, sighting) &&
      !std::ranges::binary_search(stored, sighting))
    return false;
  std::ranges::copy(pieces, found.pieces_of(file).begin());
  return true;
}

void Stamps::write(const File& file) const {
  LineWriter lines(file);
  lines.add(kHeader);
  for (const Sighting sighting : source) lines.add(fmt::format("source {:016x}", sighting));
  for (const Sighting sighting : stored) lines.add(fmt::format("stored {:016x}", sighting));
  lines.flush();
}

Stamps Stamps::read(const File& file) {
  Stamps stamps;
  LineReader lines(file, kMaxSightingBytes);
  if (lines.next() != kHeader) return stamps;
  for (std::size_t count = 0; count < 2 * Contents::kMaxEntries; ++count) {
    const std::optional<std::string_view> line = lines.next();
    if (!line) break;
    const std::string_view hex = line->substr(line->find(' ') + 1);
    const Sighting sighting = whole_number<Sighting>(hex, 16).value_or(0);
    (line->starts_with("source ") ? stamps.source : stamps.stored).push_back(sighting);
  }
  std::ranges::sort(stamps.source);
  std::ranges::sort(stamps.stored);
  return stamps;
}

}  // namespace stage
