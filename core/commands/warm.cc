#include "core/commands/warm.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/base/units.h"
#include "core/space/memory.h"
#include "core/transfer/source.h"

namespace stage {
namespace {

// Warming fills at most this share of the memory. If it read more, the last pages would push the
// first out of the cache.
constexpr double kShareOfMemory = 0.8;

void read_what_fits(Context& context, Listing& listing, std::uint64_t& bytes_read) {
  listing.skip_tick_wait();  // Warming proves nothing about the files.
  const std::uint64_t total = listing.contents().bytes();
  std::uint64_t room = total;
  if (const std::optional<std::uint64_t> memory = memory_left(context.caller))
    room =
        std::min(total, static_cast<std::uint64_t>(kShareOfMemory * static_cast<double>(*memory)));
  if (room < total) {
    context.reporter.warn(
        fmt::format("warming only {} of {}, since no more fits in the job's memory",
                    format_size(room), format_size(total)));
  }

  std::vector<const Entry*> files;
  std::uint64_t bytes = 0;
  std::uint64_t end = 0;  // The number of the first piece that does not fit.
  for (const Entry& entry : listing.contents().entries()) {
    if (entry.size() == 0 || end != entry.first_piece) continue;
    const bool fits = entry.size() <= room - bytes;
    const std::uint64_t pieces = fits ? piece_count(entry.size()) : (room - bytes) / kPieceBytes;
    files.push_back(&entry);
    bytes += fits ? entry.size() : pieces * kPieceBytes;
    end += pieces;
  }

  const Progress progress(context.reporter, "warming", bytes);
  const auto count = [&](const Piece& piece) {
    bytes_read += piece.bytes.size();
    progress.add(piece.bytes.size());
  };
  listing.read_through_cache();
  listing.for_each(files, [&](const Entry& file) {
    listing.read(file,
                 {.skip = [&](std::uint64_t index) { return file.first_piece + index >= end; },
                  .consume = count});
  });
}

}  // namespace

void warm(Context& context, const std::string& path, const Filter& filter,
          std::uint64_t& bytes_read) {
  context.update_records("warm " + path, [&] {
    context.tune_for({path});
    SourceSpec spec =
        SourceSpec::of({.path = path, .status = context.disk.status_of(path, Links::kFollow)});
    spec.filter = filter;
    spec.force = true;
    Source source(context, spec);
    read_what_fits(context, source.listing(), bytes_read);
  });
}

}  // namespace stage
