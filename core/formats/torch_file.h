#pragma once

#include <map>
#include <optional>
#include <string>

#include "core/formats/pickle.h"
#include "core/formats/stored_tensor.h"
#include "core/formats/zip.h"

namespace stage {

// What torch.save wrote as a zip, without the bytes of its tensors.
struct TorchArchive {
  ContainerCheck check;
  PickleValue root;
  std::map<std::string, ZipMember> storages;  // By key.
};

// The formats from before PyTorch 1.6, and a file from a big-endian machine, are unknown.
TorchArchive read_torch_archive(const Bytes& bytes);

// Whether the value is a tensor of any kind, including the kinds that locate_tensor() cannot read.
bool is_torch_tensor(const PickleValue& value);

// Reads a torch.Size, or a tuple or list of sizes.
std::optional<Extents> shape_in(const PickleValue& value);

struct LocatedTensor {
  ContainerCheck check;
  StoredTensor stored;      // If the check is sound, all its elements lie inside `bytes`.
  std::uint64_t begin = 0;  // Where its storage begins.
};

// Finds the elements of `tensor`, a value in `archive`. A tensor that is not a plain array, such as
// a sparse, quantized or distributed one, is unknown.
LocatedTensor locate_tensor(const Bytes& bytes, const TorchArchive& archive, PickleValue tensor);

}  // namespace stage
