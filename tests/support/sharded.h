#pragma once

#include <string>
#include <vector>

#include "core/formats/stored_tensor.h"
#include "support/containers.h"
#include "support/scratch.h"

// Sharded checkpoints with real content, made without the frameworks. All tensors are F32.
namespace stage {

struct SampleChunk {
  Extents start;
  Extents size;
  std::size_t rank = 0;
  bool is_transposed = false;  // Its first dimension varies fastest in storage.
};

struct SampleTensor {
  std::vector<std::string> path;
  Extents shape;
  std::string bytes;  // Row by row.
  std::vector<SampleChunk> chunks;
};

// A pickled view of the storage `key`.
std::string sample_view(const std::string& key, const Extents& shape, const Extents& strides,
                        std::uint64_t first = 0);
// What torch.save writes for the pickled `value`. The storages have the keys "0", "1" and so on.
std::string sample_archive(const std::string& value, const std::vector<std::string>& storages);

// The files of a PyTorch distributed checkpoint.
Sample sample_dcp(const std::vector<SampleTensor>& tensors);
// A checkpoint of two ranks. Its model has the one tensor "fc.weight" of 2 by 4, cut into columns.
Sample small_dcp();
// What an export of small_dcp() holds.
Sample small_export();

// The files of a ZeRO-3 tag whose one parameter, "w", has 5 elements, on `ranks` ranks.
Sample sample_zero3(const std::string& bytes, std::size_t ranks, const TextPairs& more_state = {});

}  // namespace stage
