#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "core/formats/bytes.h"
#include "core/formats/container.h"
#include "core/formats/stored_tensor.h"

namespace stage {

// Everything that the `.metadata` of a PyTorch distributed checkpoint says about its tensors. A
// large run has millions of chunks, so they refer to shapes and files by index.
struct DcpTensors {
  // A box of a tensor, which torch.save wrote by itself into a range of a file.
  struct Chunk {
    std::uint32_t start = 0;  // This and `size` are indices in `shapes`.
    std::uint32_t size = 0;
    std::uint32_t file = 0;
    std::uint64_t offset = 0;
    std::uint64_t length = 0;  // Zero if the metadata gives the chunk no place.
  };
  struct Value {
    std::vector<std::string> path;  // The keys that lead to it in the state that was saved.
    bool is_tensor = false;
    std::string dtype;  // "torch.float32"
    Extents shape;
    std::vector<Chunk> chunks;
  };

  ContainerCheck check;
  std::vector<Value> values;  // In the order in which they were saved.
  std::vector<Extents> shapes;
  std::vector<std::string> files;  // Tidy paths from the metadata's folder.
};

// A checkpoint whose chunks were compressed or otherwise transformed is unknown.
DcpTensors read_dcp_tensors(const Bytes& bytes);

}  // namespace stage
