#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "core/formats/stored_tensor.h"
#include "core/items/contents.h"
#include "io/base/error.h"

namespace stage {

// A box of a tensor's elements, which lies in one file.
struct Chunk {
  const Entry* file = nullptr;
  std::uint64_t offset = 0;
  // If this is not zero, the bytes from `offset` on are a torch.save of the chunk alone, and their
  // header says where the elements are. Otherwise the elements begin at `offset`.
  std::uint64_t archive_bytes = 0;
};

// A tensor of the model, as the chunks that make it up.
struct ModelTensor {
  std::string name;
  const Dtype* dtype = nullptr;     // Of the chunks.
  const Dtype* exported = nullptr;  // If this is null, the dtype stays.
  Extents shape;
  Extents grid;     // What the boxes are parts of: the shape, or the flattened shape.
  Extents strides;  // Of the chunks that are no archives. Empty if they have no gaps.
  std::vector<Chunk> chunks;
  Extents boxes;  // For each chunk, its start and then its size in every dimension of the grid.

  // A tensor that is one chunk.
  static ModelTensor whole(std::string name, const Entry& file, const StoredTensor& stored);

  // Does nothing if the chunk is empty. Requires: `start` and `size` are as long as the grid.
  void add(const Chunk& chunk, std::span<const std::uint64_t> start,
           std::span<const std::uint64_t> size);
  std::span<const std::uint64_t> start_of(std::size_t chunk) const {
    return std::span(boxes).subspan(2 * chunk * grid.size(), grid.size());
  }
  std::span<const std::uint64_t> size_of(std::size_t chunk) const {
    return std::span(boxes).subspan((2 * chunk + 1) * grid.size(), grid.size());
  }
  const Dtype& exported_dtype() const { return exported != nullptr ? *exported : *dtype; }
};

// The number of elements. A count that no file could hold comes out as kMaxFileBytes + 1.
std::uint64_t count_elements(std::span<const std::uint64_t> shape);

// Drops the chunks that repeat another's box, as replicas do. Throws Failure::kDamaged unless the
// rest cover each element once. Messages name the checkpoint as `source`.
void check_chunks(ModelTensor& tensor, const std::string& source);

// The two ways in which an export is refused.
Error cannot_export(const std::string& path, const std::string& why,
                    const std::string& remedy = "convert it with its framework's own tools");
Error damaged_for_export(const std::string& path, const std::string& why);

}  // namespace stage
