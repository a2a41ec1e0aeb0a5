#pragma once

#include <algorithm>
#include <bit>
#include <span>
#include <vector>

#include "core/formats/pickle_opcodes.h"

namespace stage {

inline constexpr std::size_t kMaxPickleStack = 4 << 20;
// A longer string is payload, such as a NumPy array. It is skipped, and stands as an empty object.
inline constexpr std::size_t kMaxPickleTextBytes = 64 << 10;

inline Unsound malformed_pickle() { return damaged_container("has a malformed pickle"); }

// Follows the opcodes as Python would, but imports nothing and calls nothing. `Store` makes the
// values and keeps the memo, and so decides how much of the pickle stays in memory:
//
//   Value number(kind, bits)       Value text(kind, bytes)      Value collect(kind, values)
//   Value object(callable, args)   Value persistent(id)         void set_state(object, state)
//   void remember(index, value)    Value recall(index)
//   void fill(kind, stack, values), in which the last of `stack` takes the values
template <typename Store>
class PickleMachine {
 public:
  using Value = typename Store::Value;

  PickleMachine(Stream& input, Store& store) : input_(input), store_(store) {}

  // Returns the pickle's value, and leaves the input just after the pickle's end.
  Value run() {
    take_pickle_protocol(input_);
    while (true) {
      const PickleOpcode& opcode = kPickleOpcodes[input_.number(1)];
      if (opcode.action == PickleAction::kStop) return last(1).front();
      follow(opcode, opcode.width == 0 ? 0 : input_.number(opcode.width));
    }
  }

 private:
  void follow(const PickleOpcode& opcode, std::uint64_t argument) {
    using enum PickleAction;
    switch (opcode.action) {
      case kConstant:
        return push(store_.number(opcode.kind, opcode.count));
      case kNumber:
        if (opcode.width == 4) argument = static_cast<std::int32_t>(argument);
        if (opcode.width == 8) argument = __builtin_bswap64(argument);
        return push(store_.number(opcode.kind, argument));
      case kLong:
      case kText:
        if (argument > kMaxPickleTextBytes) {
          input_.skip(argument);
          return push(store_.object(Value(), Value()));
        }
        return push(opcode.action == kLong ? make_integer(input_.take(argument))
                                           : store_.text(opcode.kind, input_.take(argument)));
      case kName:
        push(store_.text(PickleKind::kString, take_pickle_line(input_)));
        push(store_.text(PickleKind::kString, take_pickle_line(input_)));
        return replace(2, store_.collect(PickleKind::kGlobal, last(2)));
      case kCollect: {
        const std::size_t count = count_for(opcode);
        return replace(count, store_.collect(opcode.kind, last(count)));
      }
      case kFill: {
        const std::size_t count = count_for(opcode);
        if (count >= above_mark() || (opcode.kind == PickleKind::kDict && count % 2 != 0)) {
          throw malformed_pickle();
        }
        store_.fill(opcode.kind, std::span(stack_).first(stack_.size() - count), last(count));
        return drop(count);
      }
      case kCall:
        return replace(opcode.count, store_.object(last(opcode.count)[0], last(opcode.count)[1]));
      case kBuild:
        store_.set_state(last(2)[0], last(2)[1]);
        return drop(1);
      case kPersistentId:
        return replace(1, store_.persistent(last(1).front()));
      case kMark:
        require_room();
        return marks_.push_back(stack_.size());
      case kPop:
        return drop(above_mark() == 0 ? close_mark() : count_for(opcode));
      case kDup:
        return push(last(1).front());
      case kPut:
        return remember(opcode.width == 0 ? memo_size_ : argument);
      case kGet:
        if (argument >= memo_size_) throw malformed_pickle();
        return push(store_.recall(argument));
      case kIgnore:
        return;
      case kUnread:
        throw unknown_container("has a pickle with an opcode that cannot be checked");
      default:
        throw malformed_pickle();
    }
  }

  // Makes a number from its two's complement, least significant byte first.
  Value make_integer(std::string_view bytes) {
    const bool is_negative = !bytes.empty() && (bytes.back() & 0x80) != 0;
    std::uint64_t bits = is_negative ? ~std::uint64_t{0} : 0;
    double rounded = is_negative ? -1 : 0;
    for (std::size_t i = bytes.size(); i > 0; --i) {
      const auto byte = static_cast<unsigned char>(bytes[i - 1]);
      bits = bits << 8 | byte;
      rounded = rounded * 256 + byte;
    }
    if (bytes.size() <= 8) return store_.number(PickleKind::kInt, bits);
    return store_.number(PickleKind::kFloat, std::bit_cast<std::uint64_t>(rounded));
  }

  void remember(std::uint64_t index) {
    // Python numbers the memo's entries in order, and each takes at least one byte of input.
    if (index > input_.position()) throw unknown_container("has a pickle with a sparse memo");
    store_.remember(index, last(1).front());
    memo_size_ = std::max(memo_size_, index + 1);
  }

  std::size_t above_mark() const { return stack_.size() - (marks_.empty() ? 0 : marks_.back()); }

  // Removes the last mark, and counts the values after it.
  std::size_t close_mark() {
    if (marks_.empty()) throw malformed_pickle();
    const std::size_t count = above_mark();
    marks_.pop_back();
    return count;
  }

  std::size_t count_for(const PickleOpcode& opcode) {
    return opcode.count == PickleOpcode::kToMark ? close_mark() : opcode.count;
  }

  std::span<const Value> last(std::size_t count) const {
    if (count > above_mark()) throw malformed_pickle();
    return std::span(stack_).last(count);
  }

  void require_room() const {
    if (stack_.size() + marks_.size() >= kMaxPickleStack) {
      throw past_bound("open values", kMaxPickleStack);
    }
  }

  void push(Value value) {
    require_room();
    stack_.push_back(value);
  }

  void drop(std::size_t count) { stack_.erase(stack_.end() - last(count).size(), stack_.end()); }

  void replace(std::size_t count, Value value) {
    drop(count);
    push(value);
  }

  Stream& input_;
  Store& store_;
  std::vector<Value> stack_;
  std::vector<std::size_t> marks_;  // The height of the stack at each open mark.
  std::uint64_t memo_size_ = 0;
};

}  // namespace stage
