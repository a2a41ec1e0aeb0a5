#include "core/formats/safetensors.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <tuple>
#include <utility>

#include "core/formats/python_json.h"
#include "core/formats/reading.h"

namespace stage {
namespace {

using nlohmann::json;

constexpr std::size_t kLengthBytes = 8;
constexpr std::size_t kMaxHeaderBytes = 100'000'000;  // The format's own limit.

constexpr auto kDtypeBits = std::to_array<std::pair<std::string_view, std::uint64_t>>(
    {{"F4", 4},          {"F6_E2M3", 6}, {"F6_E3M2", 6}, {"BOOL", 8},    {"U8", 8},
     {"I8", 8},          {"F8_E5M2", 8}, {"F8_E4M3", 8}, {"F8_E8M0", 8}, {"F8_E4M3FNUZ", 8},
     {"F8_E5M2FNUZ", 8}, {"I16", 16},    {"U16", 16},    {"F16", 16},    {"BF16", 16},
     {"I32", 32},        {"U32", 32},    {"F32", 32},    {"I64", 64},    {"U64", 64},
     {"F64", 64},        {"C64", 64}});

struct Tensor {
  std::string name;
  std::uint64_t begin = 0;
  std::uint64_t end = 0;
  std::optional<std::string> unknown_dtype;
  Element element;
  StoredTensor stored;
};

json parse_object(std::string_view text, const char* why_malformed) {
  JsonFile file = read_json_text(text);
  if (file.check.soundness == Soundness::kUnknown) throw Unsound{file.check};
  if (!file.root.is_object()) throw damaged_container(why_malformed);
  if (file.repeated_key)
    throw damaged_container("lists " + quoted_name(*file.repeated_key) + " twice");
  return std::move(file.root);
}

bool is_list_of_sizes(const json& value) {
  return value.is_array() && std::all_of(value.begin(), value.end(),
                                         [](const json& one) { return one.is_number_unsigned(); });
}

Tensor read_tensor(const std::string& name, const json& entry) {
  const json& dtype = json_field(entry, "dtype");
  const json& shape = json_field(entry, "shape");
  const json& offsets = json_field(entry, "data_offsets");
  if (!dtype.is_string() || !is_list_of_sizes(shape) || !is_list_of_sizes(offsets) ||
      offsets.size() != 2 || offsets[0] > offsets[1]) {
    throw damaged_container("has a malformed entry for the tensor " + quoted_name(name));
  }
  Tensor tensor{name, offsets[0].get<std::uint64_t>(), offsets[1].get<std::uint64_t>()};
  const auto& dtype_name = dtype.get_ref<const std::string&>();
  tensor.stored = {find_dtype(dtype_name), shape.get<Extents>()};
  const auto known =
      std::ranges::find_if(kDtypeBits, [&](const auto& one) { return one.first == dtype_name; });
  if (known == kDtypeBits.end()) {
    tensor.unknown_dtype = dtype_name;
    return tensor;
  }
  // A complex number is two floats.
  const std::uint64_t width = dtype_name == "C64" ? 4 : (known->second + 7) / 8;
  tensor.element = {static_cast<std::uint8_t>(width), dtype_name.find_first_of("FC") <= 1};
  std::uint64_t elements = 1;
  for (const json& extent : shape) elements = multiply_sizes(elements, extent.get<std::uint64_t>());
  const std::uint64_t bits = multiply_sizes(elements, known->second);
  if (bits % 8 != 0 || bits / 8 != tensor.end - tensor.begin) {
    throw damaged_container("gives the tensor " + quoted_name(name) +
                            " a length that does not fit its dtype and shape");
  }
  return tensor;
}

// Returns where the last tensor ends. The tensors must have no hole or overlap between them.
std::uint64_t end_of(std::vector<Tensor>& tensors) {
  std::ranges::sort(tensors, {}, [](const Tensor& one) { return std::tie(one.begin, one.end); });
  std::uint64_t end = 0;
  for (const Tensor& tensor : tensors) {
    if (tensor.begin != end) {
      throw damaged_container(
          (tensor.begin < end ? "has an overlap at the tensor " : "has a hole before the tensor ") +
          quoted_name(tensor.name));
    }
    end = tensor.end;
  }
  return end;
}

std::string read_header(const Bytes& bytes) {
  const Prefetched head(bytes, 0, kHeadBytes);
  require_content(head.part());
  Fields fields(head.part(), "is cut short inside its header");
  const std::uint64_t length = fields.number(kLengthBytes);
  if (fields.take(1).find_first_of("{ \t\r\n") != 0)
    throw damaged_container("does not begin as a safetensors file does");
  if (length > bytes.size() - kLengthBytes) {
    throw damaged_container("is cut short inside its header");
  }
  if (length > kMaxHeaderBytes) throw past_bound("bytes of header", kMaxHeaderBytes);
  return read_exactly(head, kLengthBytes, length);
}

}  // namespace

SafetensorsHeader read_safetensors(const Bytes& bytes) {
  SafetensorsHeader result;
  std::optional<std::uint64_t> tensor_bytes;
  result.check = check_with([&] {
    const std::string header = read_header(bytes);
    const json entries = parse_object(header, "has a header that is not valid JSON");
    std::vector<Tensor> tensors;
    for (const auto& [name, entry] : entries.get_ref<const json::object_t&>()) {
      if (name != "__metadata__") tensors.push_back(read_tensor(name, entry));
    }
    const std::uint64_t end = end_of(tensors);
    const std::uint64_t promised = add_sizes(kLengthBytes + header.size(), end);
    if (bytes.size() != promised) throw wrong_length(bytes.size(), promised);

    tensor_bytes = end;
    for (const Tensor& tensor : tensors) {
      result.tensors.push_back(tensor.name);
      result.stored.emplace_back(tensor.name, tensor.stored).second.offset =
          kLengthBytes + header.size() + tensor.begin;
      result.map.push_back(
          {kLengthBytes + header.size() + tensor.begin, tensor.end - tensor.begin, tensor.element});
    }
    std::ranges::sort(result.tensors);
    for (const Tensor& tensor : tensors) {
      if (!tensor.unknown_dtype) continue;
      throw unknown_container("has the unknown dtype " + quoted_name(*tensor.unknown_dtype));
    }
  });
  result.check.tensor_bytes = tensor_bytes;
  return result;
}

ShardIndex read_shard_index(const Bytes& bytes) {
  return catch_unsound([&] {
    const json index =
        parse_object(read_whole(bytes, kMaxJsonBytes), "is cut short or is not a JSON object");
    const json& map = json_field(index, "weight_map");
    if (!map.is_object() || map.empty()) throw damaged_container("maps no tensor to a file");
    ShardIndex result{ContainerCheck{Soundness::kSound}};
    for (const auto& [tensor, file] : map.get_ref<const json::object_t&>()) {
      if (!file.is_string()) throw damaged_container("gives no file for " + quoted_name(tensor));
      std::string_view path = file.get_ref<const std::string&>();
      if (path.starts_with("./")) path.remove_prefix(2);
      require_in_folder(path);
      result.shards[std::string(path)].push_back(tensor);
    }
    return result;
  });
}

}  // namespace stage
