#include "io/pipeline/packed_writer.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "io/codec/coder.h"

namespace stage {

PackedWriter::PackedWriter(Pipeline& pipeline, BulkFile& file, PackedIndex so_far,
                           TensorMap tensors, const File* earlier)
    : pipeline_(pipeline),
      file_(file),
      index_(std::move(so_far)),
      tensors_(std::move(tensors)),
      order_(pipeline.scheduler(), index_.rows().size()),
      tail_(index_.end() % page_bytes()) {
  if (earlier == nullptr) return;
  if (earlier->read(index_.end() - tail_.size(), tail_) != tail_.size())
    throw ChangedError(earlier->path());
  file_.file().resize(index_.end());
}

std::optional<Frame> PackedWriter::write(const Piece& piece) {
  Frame frame;
  pipeline_.code(piece.bytes.size(), [&](Coder& coder) {
    frame = coder.pack(index_.head().packing, piece.bytes, piece.offset(), tensors_, piece.spare);
  });

  if (!order_.wait_for(piece.index)) return std::nullopt;
  const std::vector<std::byte> lead = tail_;
  const std::uint64_t start = index_.end() - lead.size();
  index_.add(frame, piece.digest);
  const std::size_t rest = index_.end() % page_bytes();
  const std::size_t whole_pages = lead.size() + frame.size - rest;
  if (whole_pages > 0) tail_.clear();
  const auto own_rest = piece.spare.first(frame.size).last(rest - tail_.size());
  tail_.insert(tail_.end(), own_rest.begin(), own_rest.end());
  order_.advance();

  if (whole_pages == 0) return frame;
  pipeline_.compute(whole_pages, [&] {
    std::memmove(&piece.spare[lead.size()], piece.spare.data(), whole_pages - lead.size());
    std::ranges::copy(lead, piece.spare.begin());
  });
  file_.write(start, piece.spare.first(whole_pages));
  return frame;
}

void PackedWriter::finish() {
  file_.file().write(index_.end() - tail_.size(), tail_);
  file_.file().write(0, index_.encode());
}

PackedIndex PackedWriter::written_part(const PackedIndex& index) {
  PackedIndex written(index.head());
  for (const PackedIndex::Row& row : index.rows()) {
    if (row.offset + row.frame.size > index.end() - index.end() % page_bytes()) break;
    written.add(row.frame, row.original);
  }
  return written;
}

}  // namespace stage
