#include <algorithm>
#include <array>
#include <bit>
#include <tuple>
#include <vector>

#include "core/formats/file_checks.h"
#include "core/formats/reading.h"

namespace stage {
namespace {

constexpr std::size_t kMaxGgufHeaderBytes = 256 << 20;
constexpr std::size_t kMaxTensors = 1 << 20;
constexpr std::size_t kMaxDimensions = 8;
constexpr std::size_t kMaxNesting = 8;

constexpr std::string_view kAlignmentKey = "general.alignment";
constexpr std::uint64_t kDefaultAlignment = 32;

// The type ids of the header's values. kValueBytes has the width of each type, or 0 if it varies.
constexpr std::uint64_t kUint32 = 4;
constexpr std::uint64_t kStringType = 8;
constexpr std::uint64_t kArrayType = 9;
constexpr std::array<std::uint64_t, 13> kValueBytes = {1, 1, 2, 2, 4, 4, 4, 1, 0, 0, 8, 8, 8};

// A ggml type stores its elements in blocks.
struct TensorType {
  std::uint64_t id;
  std::uint64_t block_elements;
  std::uint64_t block_bytes;
};

constexpr std::uint64_t kInt8 = 24;
constexpr std::uint64_t kInt64 = 27;
constexpr std::uint64_t kTwoBits = 42;  // Q2_0.

// Q8_1 (9) is left out: it is not meant for files, and ggml and its Python writer differ on it.
constexpr auto kTensorTypes = std::to_array<TensorType>({
    {0, 1, 4},      {1, 1, 2},     {2, 32, 18},    {3, 32, 20},    {6, 32, 22},    {7, 32, 24},
    {8, 32, 34},    {10, 256, 84}, {11, 256, 110}, {12, 256, 144}, {13, 256, 176}, {14, 256, 210},
    {15, 256, 292}, {16, 256, 66}, {17, 256, 74},  {18, 256, 98},  {19, 256, 50},  {20, 32, 18},
    {21, 256, 110}, {22, 256, 82}, {23, 256, 136}, {24, 1, 1},     {25, 1, 2},     {26, 1, 4},
    {27, 1, 8},     {28, 1, 8},    {29, 256, 56},  {30, 1, 2},     {34, 256, 54},  {35, 256, 66},
    {39, 32, 17},   {40, 64, 36},  {41, 128, 18},  {42, 64, 18},
});

struct GgufTensor {
  std::uint64_t offset = 0;
  std::uint64_t type = 0;
  std::optional<std::uint64_t> bytes;  // Unset if the type is unknown.
  Element element;
};

// Skips `count` bytes, within the limit on the header's size. The header does not state its own
// length, and a vocabulary makes it megabytes long.
void skip_in_header(Stream& header, std::uint64_t count) {
  header.skip(count);
  if (header.position() > kMaxGgufHeaderBytes)
    throw past_bound("bytes of header", kMaxGgufHeaderBytes);
}

void skip_values(Stream& header, std::uint64_t type, std::uint64_t count, std::size_t nesting) {
  if (type >= kValueBytes.size()) {
    throw unknown_container("has a value of the unknown type " + std::to_string(type));
  }
  if (nesting > kMaxNesting) throw past_bound("levels of arrays", kMaxNesting);
  if (type == kStringType) {
    for (; count > 0; --count) skip_in_header(header, header.number(8));
  } else if (type == kArrayType) {
    for (; count > 0; --count) {
      const std::uint64_t item_type = header.number(4);
      skip_values(header, item_type, header.number(8), nesting + 1);
    }
  } else {
    skip_in_header(header, multiply_sizes(count, kValueBytes[type]));
  }
}

// Passes over `count` keys and values, and returns the alignment that they set.
std::uint64_t take_values(Stream& header, std::uint64_t count) {
  std::uint64_t alignment = kDefaultAlignment;
  for (; count > 0; --count) {
    bool is_alignment = false;
    if (const std::uint64_t key_bytes = header.number(8); key_bytes == kAlignmentKey.size()) {
      is_alignment = header.take(key_bytes) == kAlignmentKey;
    } else {
      skip_in_header(header, key_bytes);
    }
    const std::uint64_t type = header.number(4);
    if (is_alignment) {
      alignment = type == kUint32 ? header.number(4) : 0;
      if (!std::has_single_bit(alignment)) throw damaged_container("has an invalid alignment");
    } else {
      skip_values(header, type, 1, 0);
    }
  }
  return alignment;
}

GgufTensor take_tensor(Stream& header) {
  skip_in_header(header, header.number(8));  // The tensor's name.
  const std::uint64_t dimensions = header.number(4);
  if (dimensions > kMaxDimensions) throw past_bound("dimensions in a tensor", kMaxDimensions);
  const std::uint64_t row = dimensions > 0 ? header.number(8) : 1;
  std::uint64_t rows = 1;
  for (std::uint64_t i = 1; i < dimensions; ++i) rows = multiply_sizes(rows, header.number(8));

  GgufTensor tensor;
  tensor.type = header.number(4);
  tensor.offset = header.number(8);
  const auto type = std::ranges::find(kTensorTypes, tensor.type, &TensorType::id);
  if (type == kTensorTypes.end()) return tensor;
  if (row % type->block_elements != 0) {
    throw damaged_container("has a tensor whose shape does not fit its type");
  }
  const bool is_quantized = type->block_elements > 1;
  const bool is_integer = type->id >= kInt8 && type->id <= kInt64;
  tensor.element = {static_cast<std::uint8_t>(is_quantized ? 1 : type->block_bytes),
                    !is_quantized && !is_integer};
  tensor.bytes =
      multiply_sizes(multiply_sizes(row / type->block_elements, type->block_bytes), rows);
  return tensor;
}

std::uint64_t aligned(std::uint64_t offset, std::uint64_t alignment) {
  return add_sizes(offset, alignment - 1) / alignment * alignment;
}

// Checks where the tensors lie, and returns how many bytes they hold. Sorts them by offset.
std::uint64_t check_data(std::vector<GgufTensor>& tensors, std::uint64_t header_end,
                         std::uint64_t alignment, std::uint64_t file_size) {
  if (tensors.empty() && file_size == header_end) return 0;  // A vocabulary is not padded.
  std::ranges::sort(tensors, {},
                    [](const GgufTensor& one) { return std::tie(one.offset, one.bytes); });
  std::uint64_t end = 0;
  std::uint64_t total = 0;
  for (const GgufTensor& tensor : tensors) {
    if (tensor.offset < end) throw damaged_container("has tensors that overlap");
    if (tensor.offset % alignment != 0) throw damaged_container("has a misaligned tensor");
    end = add_sizes(tensor.offset, tensor.bytes.value_or(1));
    total += tensor.bytes.value_or(0);
  }
  end = add_sizes(aligned(header_end, alignment), end);
  if (file_size < end) {
    throw tensors.empty() || tensors.back().bytes
        ? wrong_length(file_size, aligned(end, alignment))
        : damaged_container("ends before its last tensor");
  }
  for (const GgufTensor& tensor : tensors) {
    if (tensor.bytes) continue;
    throw unknown_container("has a tensor of the unknown type " + std::to_string(tensor.type));
  }
  // llama.cpp's writers always end with the padding, but loaders accept more or less of it.
  if (file_size != aligned(end, alignment)) {
    throw unknown_container("holds all its tensors, but does not end where their padding does");
  }
  return total;
}

// Q2_0 came from a fork of ggml, which used the same type id for blocks of 128 elements in 34
// bytes. Returns whether the file is sound when read that way.
bool fits_forked_type(std::vector<GgufTensor> tensors, std::uint64_t header_end,
                      std::uint64_t alignment, std::uint64_t file_size) {
  for (GgufTensor& tensor : tensors) {
    if (tensor.type == kTwoBits) tensor.bytes = tensor.bytes.value_or(0) / 36 * 34;
  }
  return check_with([&] { check_data(tensors, header_end, alignment, file_size); }).soundness ==
         Soundness::kSound;
}

}  // namespace

ContainerCheck check_gguf(const Bytes& bytes, TensorMap* map) {
  std::optional<std::uint64_t> tensor_bytes;
  ContainerCheck check = check_with([&] {
    Stream header(bytes, "is cut short inside its header");
    if (header.take(4) != kGgufMagic) throw damaged_container("does not begin as a GGUF file does");
    if (const std::uint64_t version = header.number(4); version != 2 && version != 3) {
      throw unknown_container("has a GGUF version or byte order that cannot be checked");
    }
    const std::uint64_t count = header.number(8);
    const std::uint64_t alignment = take_values(header, header.number(8));
    std::vector<GgufTensor> tensors;
    while (tensors.size() < count) {
      if (tensors.size() == kMaxTensors) throw past_bound("tensors", kMaxTensors);
      tensors.push_back(take_tensor(header));
    }
    const ContainerCheck data_check = check_with(
        [&] { tensor_bytes = check_data(tensors, header.position(), alignment, bytes.size()); });
    if (data_check.soundness == Soundness::kDamaged &&
        fits_forked_type(tensors, header.position(), alignment, bytes.size())) {
      throw unknown_container("has Q2_0 tensors in blocks that only a fork of ggml reads");
    }
    require_sound(data_check);
    if (map == nullptr) return;
    const std::uint64_t data = aligned(header.position(), alignment);
    for (const GgufTensor& tensor : tensors)
      map->push_back({data + tensor.offset, tensor.bytes.value_or(0), tensor.element});
  });
  check.tensor_bytes = tensor_bytes;
  return check;
}

}  // namespace stage
