#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "io/codec/packed_index.h"
#include "io/codec/tensor_map.h"
#include "io/engine/sequencer.h"
#include "io/fs/bulk_file.h"
#include "io/pipeline/pipeline.h"

namespace stage {

// Writes a packed (compressed) file. Pieces are packed in any order on any CPU, get their offsets
// in order, and are then written in parallel.
//
// Frames have no padding, but direct I/O writes whole pages. So the part of a frame that ends in
// the middle of a page is written together with the next frame.
class PackedWriter {
 public:
  // Continues after the rows of `so_far`. When resuming, `earlier` is the same file opened for
  // reading, and otherwise null. `file` must outlive the writer.
  PackedWriter(Pipeline& pipeline, BulkFile& file, PackedIndex so_far, TensorMap tensors,
               const File* earlier);

  // Packs and writes `piece`, which must have a spare buffer. Returns nothing after give_up().
  std::optional<Frame> write(const Piece& piece);
  // Call this if a piece will never come, so that later pieces stop waiting for it.
  void give_up() { order_.give_up(); }

  // Writes the last page and the index. Requires: all pieces are written.
  void finish();

  // Returns `index` without its last rows, whose frames end in the page that is not written yet.
  // Requires: write() has returned for each row.
  static PackedIndex written_part(const PackedIndex& index);

 private:
  Pipeline& pipeline_;
  BulkFile& file_;
  PackedIndex index_;
  const TensorMap tensors_;
  Sequencer order_;
  std::vector<std::byte> tail_;  // The bytes of the last, incomplete page.
};

}  // namespace stage
