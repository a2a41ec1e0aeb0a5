#pragma once

#include <memory>
#include <string>
#include <vector>

#include "core/export/chunk_reader.h"
#include "io/pipeline/piece_source.h"

namespace stage {

// A file of an export: a header, and then the elements of some tensors, row by row.
struct ExportedFile {
  std::string name;
  std::string header;
  // Their chunks must have been checked. Each must begin at a multiple of its elements' size.
  std::vector<ModelTensor> tensors;
};

std::uint64_t exported_bytes(const ModelTensor& tensor);

// Returns a source that gathers the pieces of `file` from the chunks of its tensors. Reading throws
// Failure::kUsage if a value is too large for its new dtype. The arguments must outlive the result.
std::unique_ptr<PieceSource> gathered_pieces(ChunkFiles& files, const ExportedFile& file);

}  // namespace stage
