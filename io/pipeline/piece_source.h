#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string_view>

#include "io/base/hash.h"
#include "io/codec/packing.h"
#include "io/fs/bulk_file.h"

namespace stage {

class Pipeline;

// Supplies the original, unpacked bytes of one file. Several tasks may read from it at once.
class PieceSource {
 public:
  virtual ~PieceSource() = default;

  virtual bool needs_spare() const { return false; }

  // If this is not zero, the source gathers its pieces from elsewhere, and is best asked for this
  // many at once. It then fills all that read_together() asks for, and gets a fixed window.
  virtual std::size_t pieces_at_once() const { return 0; }

  // Fills `piece`, and returns its digest. Both buffers must come from a Pipeline.
  virtual Digest read(std::uint64_t index, std::span<std::byte> piece,
                      std::span<std::byte> spare) = 0;

  // Fills whole `pieces`, from the piece `first` on, with one request. Returns how many it filled.
  // The caller hashes those, and takes the others from read().
  virtual std::size_t read_together(std::uint64_t /*first*/,
                                    std::span<const std::span<std::byte>> /*pieces*/) {
    return 0;
  }
};

// Returns a source for the `size` original bytes of `file`, which must outlive it. Reading throws
// ChangedError if a plain file is shorter. It throws Failure::kDamaged, naming the piece, if a
// packed file has been altered.
std::unique_ptr<PieceSource> pieces_of(Pipeline& pipeline, BulkFile& file, Packing packing,
                                       std::uint64_t size);

// Returns a source for `text`, which must outlive it.
std::unique_ptr<PieceSource> pieces_of(std::string_view text);

}  // namespace stage
