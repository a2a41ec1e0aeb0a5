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

// Where a pass gets the original bytes of a file. Tasks may share one.
class PieceSource {
 public:
  virtual ~PieceSource() = default;

  virtual bool needs_spare() const { return false; }

  // Fills `piece`, and returns its digest. Both buffers are a pipeline's.
  virtual Digest read(std::uint64_t index, std::span<std::byte> piece,
                      std::span<std::byte> spare) = 0;
};

// The `size` original bytes of `file`, which must outlive the result. A plain file that is shorter
// throws ChangedError. A packed one that is not as it was written throws Failure::kDamaged, naming
// the piece.
std::unique_ptr<PieceSource> pieces_of(Pipeline& pipeline, BulkFile& file, Packing packing,
                                       std::uint64_t size);

std::unique_ptr<PieceSource> pieces_of(std::string_view text);

}  // namespace stage
