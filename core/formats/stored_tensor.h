#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <vector>

namespace stage {

// A type of element that both PyTorch and the safetensors format have.
struct Dtype {
  std::string_view name;           // In a safetensors header.
  std::string_view torch_name;     // As a pickle names the dtype.
  std::string_view torch_storage;  // As a pickle names the storage, unless that is untyped.
  std::uint64_t bytes = 0;

  bool is_float() const { return name.starts_with('F') || name == "BF16"; }
};

inline constexpr auto kDtypes =
    std::to_array<Dtype>({{"F64", "torch.float64", "torch.DoubleStorage", 8},
                          {"F32", "torch.float32", "torch.FloatStorage", 4},
                          {"F16", "torch.float16", "torch.HalfStorage", 2},
                          {"BF16", "torch.bfloat16", "torch.BFloat16Storage", 2},
                          {"F8_E5M2", "torch.float8_e5m2", "", 1},
                          {"F8_E4M3", "torch.float8_e4m3fn", "", 1},
                          {"C64", "torch.complex64", "torch.ComplexFloatStorage", 8},
                          {"I64", "torch.int64", "torch.LongStorage", 8},
                          {"I32", "torch.int32", "torch.IntStorage", 4},
                          {"I16", "torch.int16", "torch.ShortStorage", 2},
                          {"I8", "torch.int8", "torch.CharStorage", 1},
                          {"U64", "torch.uint64", "", 8},
                          {"U32", "torch.uint32", "", 4},
                          {"U16", "torch.uint16", "", 2},
                          {"U8", "torch.uint8", "torch.ByteStorage", 1},
                          {"BOOL", "torch.bool", "torch.BoolStorage", 1}});

// Finds a dtype by any of its three names. Returns null if there is none.
constexpr const Dtype* find_dtype(std::string_view name) {
  for (const Dtype& one : kDtypes) {
    if (!name.empty() && (one.name == name || one.torch_name == name || one.torch_storage == name))
      return &one;
  }
  return nullptr;
}

inline constexpr std::size_t kMaxTensorDims = 8;
using Extents = std::vector<std::uint64_t>;  // A number for each dimension.

// Where the elements of a tensor lie in a file.
struct StoredTensor {
  const Dtype* dtype = nullptr;
  Extents shape;
  Extents strides;           // In elements. Empty if the rows follow each other without gaps.
  std::uint64_t offset = 0;  // Of the first element, in bytes.
};

}  // namespace stage
