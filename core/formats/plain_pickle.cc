#include <algorithm>
#include <cctype>

#include "core/formats/file_checks.h"
#include "core/formats/pickle_opcodes.h"

namespace stage {
namespace {

constexpr std::uint64_t kMaxWalkedOpcodes = 256 << 20;
constexpr std::size_t kLongestModuleBytes = 64;

Unsound mixed_pickle() { return unknown_container("holds other data beside its pickle"); }

// joblib puts the bytes of each array between two opcodes, after an object of this module.
void refuse_joblib(std::string_view module) {
  if (module.ends_with("joblib.numpy_pickle")) throw mixed_pickle();
}

void walk_pickle(Stream& input, std::uint64_t& opcodes) {
  using enum PickleAction;
  take_pickle_protocol(input);
  while (++opcodes <= kMaxWalkedOpcodes) {
    const std::uint64_t byte = input.number(1);
    const PickleOpcode& opcode = kPickleOpcodes[byte];
    const std::uint64_t argument = input.number(opcode.width);
    if (opcode.action == kStop) return;
    if (opcode.action == kText && argument <= kLongestModuleBytes) {
      refuse_joblib(input.take(argument));
    } else if (opcode.action == kText || opcode.action == kLong) {
      input.skip(argument);
    } else if (opcode.action == kName) {
      refuse_joblib(take_pickle_line(input));
      take_pickle_line(input);
    } else if (opcode.action == kInvalid || opcode.action == kUnread) {
      // A crash can leave zeros in place of a file's end.
      if (byte == 0 && input.left() > 0) input.skip(input.left() - 1);
      if (byte == 0 && input.number(1) == 0) input.fail();
      throw unknown_container("has a pickle with an opcode that cannot be checked");
    }
  }
  throw past_bound("opcodes", kMaxWalkedOpcodes);
}

}  // namespace

bool is_surely_pickle(std::string_view head) {
  if (head.size() < 5 || head[0] != '\x80' || head[1] < 2 || head[1] > 5) return false;
  const bool is_framed = head[1] >= 4;
  if (is_framed &&
      (head[2] != '\x95' || head.size() < 13 || little_endian(head.substr(7, 4)) != 0)) {
    return false;
  }
  const std::string_view value = head.substr(is_framed ? 11 : 2);
  // An empty dict or list is put into the memo at once, at index 0, or 1 in Python 2.
  if (value[0] == '}' || value[0] == ']') {
    return is_framed ? value[1] == '\x94' : value[1] == 'q' && (value[2] == 0 || value[2] == 1);
  }
  const auto is_in_name = [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '_' || c == '.' || c == '\n';
  };
  const std::string_view name = value.substr(is_framed ? 2 : 1, 5);
  return value[0] == (is_framed ? '\x8c' : 'c') && name.size() == 5 &&
         std::ranges::all_of(name, is_in_name);
}

ContainerCheck check_plain_pickle(const Bytes& bytes) {
  return check_with([&] {
    Stream input(bytes, kCutPickle);
    std::uint64_t opcodes = 0;
    walk_pickle(input, opcodes);
    const ContainerCheck rest = check_with([&] {
      while (input.left() > 0) walk_pickle(input, opcodes);
    });
    if (rest.soundness != Soundness::kSound && opcodes <= kMaxWalkedOpcodes) throw mixed_pickle();
    require_sound(rest);
  });
}

}  // namespace stage
