#pragma once

#include <map>
#include <string>
#include <vector>

#include "core/formats/bytes.h"
#include "core/formats/container.h"
#include "core/formats/stored_tensor.h"
#include "io/codec/tensor_map.h"

namespace stage {

struct SafetensorsHeader {
  ContainerCheck check;
  // The tensors' names, sorted. They and `check.tensor_bytes` are set even if a dtype is unknown.
  std::vector<std::string> tensors;
  TensorMap map;
  // The tensors by name, in the file's order. A dtype is null if kDtypes lacks it.
  std::vector<std::pair<std::string, StoredTensor>> stored;
};

// Checks that the tensors fill the file exactly, and that each fits its dtype and shape.
SafetensorsHeader read_safetensors(const Bytes& bytes);

// A file such as model.safetensors.index.json or pytorch_model.bin.index.json.
struct ShardIndex {
  ContainerCheck check;
  // Each shard's tidy path from the index's folder, and its tensors, sorted. Empty unless sound.
  std::map<std::string, std::vector<std::string>> shards;
};

// An index that maps no tensor, or names a file outside its folder, is damaged.
ShardIndex read_shard_index(const Bytes& bytes);

}  // namespace stage
