#include <algorithm>
#include <array>

#include "core/base/whole_number.h"
#include "core/formats/file_checks.h"
#include "core/formats/reading.h"

namespace stage {
namespace {

constexpr std::size_t kMaxOnnxFields = 1 << 24;
constexpr std::size_t kMaxOnnxDepth = 64;
constexpr std::size_t kMaxExternalFiles = 1 << 16;
constexpr std::uint64_t kLongestEntryBytes = 4096;
constexpr std::uint64_t kLastModelField = 31;

// The messages of onnx.proto that lie on the way from a model to its tensors.
enum class OnnxMessage : std::uint8_t { kModel, kGraph, kNode, kAttribute, kSparse, kTensor };

struct OnnxNesting {
  OnnxMessage outer;
  std::uint64_t field;
  OnnxMessage inner;
};

constexpr auto kOnnxNestings = std::to_array<OnnxNesting>({
    {OnnxMessage::kModel, 7, OnnxMessage::kGraph},
    {OnnxMessage::kGraph, 1, OnnxMessage::kNode},
    {OnnxMessage::kGraph, 5, OnnxMessage::kTensor},
    {OnnxMessage::kGraph, 15, OnnxMessage::kSparse},
    {OnnxMessage::kSparse, 1, OnnxMessage::kTensor},
    {OnnxMessage::kSparse, 2, OnnxMessage::kTensor},
    {OnnxMessage::kNode, 5, OnnxMessage::kAttribute},
    {OnnxMessage::kAttribute, 5, OnnxMessage::kTensor},
    {OnnxMessage::kAttribute, 6, OnnxMessage::kGraph},
    {OnnxMessage::kAttribute, 10, OnnxMessage::kTensor},
    {OnnxMessage::kAttribute, 11, OnnxMessage::kGraph},
});

// Walks the Protocol Buffers fields of a model, and skips the tensors' payloads.
class OnnxReader {
 public:
  explicit OnnxReader(const Bytes& file) : input_(file, "is cut short") {}

  ContainerCheck read() {
    read_message(OnnxMessage::kModel, input_.left(), 0);
    if (!has_graph_) throw damaged_container("is cut short before its graph");
    // The operator sets follow the graph, but the earliest models have none.
    if (!has_operator_set_) throw unknown_container(kUncheckedFormat);
    return std::move(result_);
  }

 private:
  struct Field {
    std::uint64_t number = 0;
    std::uint64_t value = 0;  // Set for a varint.
    std::uint64_t end = 0;    // The content of any other field lies between the cursor and here.
  };

  std::uint64_t varint() {
    std::uint64_t value = 0;
    for (int shift = 0; shift < 64; shift += 7) {
      const std::uint64_t byte = input_.number(1);
      value |= (byte & 0x7f) << shift;
      if (byte < 0x80) return value;
    }
    throw unknown_container(kUncheckedFormat);
  }

  // Calls `visit` for each field up to `end`. A cut shows in the model's own fields, so a field
  // that overruns an inner message means that this is another format.
  template <typename Visit>
  void for_each_field(std::uint64_t end, bool is_model, const Visit& visit) {
    while (input_.position() < end) {
      if (++fields_ > kMaxOnnxFields) throw past_bound("fields", kMaxOnnxFields);
      const std::uint64_t tag = varint();
      const std::uint64_t type = tag & 7;
      Field field{.number = tag >> 3};
      if (field.number == 0 || (is_model && field.number > kLastModelField) ||
          (type > 2 && type != 5))
        throw unknown_container(kUncheckedFormat);
      if (type == 0) field.value = varint();
      const std::uint64_t fixed_bytes = type == 1 ? 8 : 4;
      const std::uint64_t length = type == 2 ? varint() : type == 0 ? 0 : fixed_bytes;
      field.end = add_sizes(input_.position(), length);
      if (field.end > end)
        throw is_model ? wrong_length(end, field.end) : unknown_container(kUncheckedFormat);
      visit(field);
      input_.skip(field.end - input_.position());
    }
  }

  void read_message(OnnxMessage message, std::uint64_t end, std::size_t depth) {
    if (depth > kMaxOnnxDepth) throw past_bound("levels", kMaxOnnxDepth);
    if (message == OnnxMessage::kTensor) return read_tensor(end);
    const bool is_model = message == OnnxMessage::kModel;
    for_each_field(end, is_model, [&](const Field& field) {
      has_graph_ |= is_model && field.number == 7;
      has_operator_set_ |= is_model && field.number == 8;
      for (const OnnxNesting& nesting : kOnnxNestings) {
        if (nesting.outer == message && nesting.field == field.number)
          read_message(nesting.inner, field.end, depth + 1);
      }
    });
  }

  // Field 14 of a tensor says that its data is in another file, and the entries in 13 say where.
  void read_tensor(std::uint64_t end) {
    bool is_external = false;
    std::string location;
    std::uint64_t offset = 0;
    std::uint64_t length = 0;
    for_each_field(end, false, [&](const Field& field) {
      if (field.number == 14) is_external = field.value == 1;
      if (field.number != 13 || field.end - input_.position() > kLongestEntryBytes) return;
      std::string key;
      std::string value;
      for_each_field(field.end, false, [&](const Field& text) {
        (text.number == 1 ? key : value) = input_.take(text.end - input_.position());
      });
      if (key == "location") location = value.substr(value.starts_with("./") ? 2 : 0);
      if (key == "offset") offset = whole_number(value).value_or(0);
      if (key == "length") length = whole_number(value).value_or(0);
    });
    // A location that begins with '#' names memory of the program that loads the model.
    if (!is_external || !stays_in_folder(location) || location.starts_with('#')) return;
    std::uint64_t& needed = result_.needed_files[location];
    needed = std::max(needed, add_sizes(offset, length));
    if (result_.needed_files.size() > kMaxExternalFiles)
      throw past_bound("external files", kMaxExternalFiles);
  }

  Stream input_;
  ContainerCheck result_{Soundness::kSound};
  std::size_t fields_ = 0;
  bool has_graph_ = false;
  bool has_operator_set_ = false;
};

}  // namespace

ContainerCheck check_onnx(const Prefetched& file) {
  return catch_unsound([&] {
    // The format has no magic, but writers begin with field 1, which is a small version number.
    const std::string_view head = file.part();
    if (!head.starts_with('\x08') || little_endian(head.substr(1, 1)) > 32)
      throw unknown_container(kUncheckedFormat);
    return OnnxReader(file).read();
  });
}

}  // namespace stage
