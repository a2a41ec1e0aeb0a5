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

// Fills a packed file. Pieces are packed in any order and on any CPU, take their places in order,
// and are written at once again.
//
// Frames have no padding, and direct I/O takes whole pages. So the end of a frame that does not
// fill a page is written with the next.
class PackedWriter {
 public:
  // Goes on after the rows of `so_far`, whose frames `earlier` reads from the same file. `file`
  // must outlive this.
  PackedWriter(Pipeline& pipeline, BulkFile& file, PackedIndex so_far, TensorMap tensors,
               const File* earlier);

  // Requires: the piece has a spare buffer. Returns nothing after give_up().
  std::optional<Frame> write(const Piece& piece);
  // For when a piece will not come, so that the later ones stop waiting for it.
  void give_up() { order_.give_up(); }

  // Writes the last page and the index. Requires: all pieces are written.
  void finish();

  // Drops the rows whose frames may lack their ends, given that write() has returned for each.
  static PackedIndex written_part(const PackedIndex& index);

 private:
  Pipeline& pipeline_;
  BulkFile& file_;
  PackedIndex index_;
  const TensorMap tensors_;
  Sequencer order_;
  std::vector<std::byte> tail_;  // Of the page in which the frames so far end.
};

}  // namespace stage
