#pragma once

#include <map>
#include <string>
#include <vector>

#include "core/formats/bytes.h"
#include "core/formats/container.h"
#include "io/codec/tensor_map.h"

namespace stage {

struct SafetensorsHeader {
  ContainerCheck check;
  // Sorted. These and `check.tensor_bytes` are also set if only a dtype is unknown.
  std::vector<std::string> tensors;
  TensorMap map;
};

// Checks that the tensors tile the file exactly, each with the length that its dtype and shape
// give.
SafetensorsHeader read_safetensors(const Bytes& bytes);

// A file such as model.safetensors.index.json or pytorch_model.bin.index.json.
struct ShardIndex {
  ContainerCheck check;
  // If it is sound: each shard, as a tidy path from the index's folder, and its tensors, sorted.
  std::map<std::string, std::vector<std::string>> shards;
};

// An index that maps no tensor, or names a file outside its folder, is damaged.
ShardIndex read_shard_index(const Bytes& bytes);

}  // namespace stage
