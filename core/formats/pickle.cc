#include "core/formats/pickle.h"

#include <array>
#include <bit>
#include <deque>
#include <span>

#include "core/formats/pickle_tree.h"
#include "core/formats/reading.h"

namespace stage {
namespace {

using enum PickleKind;
using Id = PickleTree::Id;

constexpr std::size_t kMaxStack = 4 << 20;
constexpr std::size_t kMaxPersistentIds = 1 << 20;

// By their names in Python's pickletools.
enum class Opcode : unsigned char {
  kMark = '(',
  kEmptyTuple = ')',
  kStop = '.',
  kPop = '0',
  kPopMark = '1',
  kDup = '2',
  kBinBytes = 'B',
  kShortBinBytes = 'C',
  kBinFloat = 'G',
  kBinInt = 'J',
  kBinInt1 = 'K',
  kBinInt2 = 'M',
  kNone = 'N',
  kBinPersId = 'Q',
  kReduce = 'R',
  kBinString = 'T',
  kShortBinString = 'U',
  kBinUnicode = 'X',
  kEmptyList = ']',
  kAppend = 'a',
  kBuild = 'b',
  kGlobal = 'c',
  kAppends = 'e',
  kBinGet = 'h',
  kLongBinGet = 'j',
  kBinPut = 'q',
  kLongBinPut = 'r',
  kSetItem = 's',
  kTuple = 't',
  kSetItems = 'u',
  kEmptyDict = '}',
  kProto = 0x80,
  kNewObj = 0x81,
  kTuple1 = 0x85,
  kTuple2 = 0x86,
  kTuple3 = 0x87,
  kNewTrue = 0x88,
  kNewFalse = 0x89,
  kLong1 = 0x8a,
  kLong4 = 0x8b,
  kShortBinUnicode = 0x8c,
  kBinUnicode8 = 0x8d,
  kBinBytes8 = 0x8e,
  kEmptySet = 0x8f,
  kAddItems = 0x90,
  kFrozenSet = 0x91,
  kNewObjEx = 0x92,
  kStackGlobal = 0x93,
  kMemoize = 0x94,
  kFrame = 0x95,
  kByteArray8 = 0x96,
};

// Valid, but of the text protocols, the extension registry, or buffers kept outside the pickle.
constexpr std::string_view kUnreadOpcodes = "FILPSVdgilop\x82\x83\x84\x97\x98";

Unsound malformed() { return damaged_container("has a malformed pickle"); }

// Follows the opcodes as Python would, but records each call where Python would make it.
class Machine {
 public:
  explicit Machine(PickleTree& tree)
      : tree_(tree),
        input_(tree.source(), "has a pickle that is cut short"),
        none_(tree.add(kNone)),
        empty_tuple_(tree.add(kTuple)) {}

  Id run() {
    if (next_opcode() != Opcode::kProto)
      throw unknown_container("is not a pickle of protocol 2 to 5");
    if (const std::uint64_t protocol = input_.number(1); protocol < 2 || protocol > 5) {
      throw unknown_container("is not a pickle of protocol 2 to 5");
    }
    for (Opcode opcode = next_opcode(); opcode != Opcode::kStop; opcode = next_opcode()) {
      if (stack_.size() + marks_.size() > kMaxStack) throw past_bound("open values", kMaxStack);
      if (const Id value = make_scalar(opcode)) {
        stack_.push_back(value);
      } else if (const Id compound = make_compound(opcode)) {
        stack_.push_back(compound);
      } else {
        rearrange(opcode);
      }
    }
    return pop();
  }

  const std::vector<Id>& persistent_ids() const { return persistent_ids_; }

 private:
  Opcode next_opcode() { return static_cast<Opcode>(input_.number(1)); }

  // This and the next give no value for an opcode that is not theirs.
  Id make_scalar(Opcode opcode) {
    switch (opcode) {
      case Opcode::kNone:
        return none_;
      case Opcode::kNewTrue:
        return tree_.add_number(kBool, 1);
      case Opcode::kNewFalse:
        return tree_.add_number(kBool, 0);
      case Opcode::kBinInt1:
        return tree_.add_number(kInt, input_.number(1));
      case Opcode::kBinInt2:
        return tree_.add_number(kInt, input_.number(2));
      case Opcode::kBinInt:
        return make_integer(input_.take(4));
      case Opcode::kLong1:
        return make_integer(counted(1));
      case Opcode::kLong4:
        return make_integer(counted(4));
      case Opcode::kBinFloat:
        return tree_.add_number(kFloat, __builtin_bswap64(input_.number(8)));
      case Opcode::kShortBinUnicode:
      case Opcode::kShortBinString:
        return tree_.add_text(kString, counted(1));
      case Opcode::kBinUnicode:
      case Opcode::kBinString:
        return tree_.add_text(kString, counted(4));
      case Opcode::kBinUnicode8:
        return tree_.add_text(kString, counted(8));
      case Opcode::kShortBinBytes:
        return tree_.add_text(kBytes, counted(1));
      case Opcode::kBinBytes:
        return tree_.add_text(kBytes, counted(4));
      case Opcode::kBinBytes8:
      case Opcode::kByteArray8:
        return tree_.add_text(kBytes, counted(8));
      default:
        return PickleTree::kAbsent;
    }
  }

  Id make_compound(Opcode opcode) {
    switch (opcode) {
      case Opcode::kEmptyTuple:
        return empty_tuple_;
      case Opcode::kEmptyList:
      case Opcode::kEmptySet:
        return tree_.add(kList);
      case Opcode::kEmptyDict:
        return tree_.add(kDict);
      case Opcode::kTuple1:
        return collect(kTuple, 1);
      case Opcode::kTuple2:
        return collect(kTuple, 2);
      case Opcode::kTuple3:
        return collect(kTuple, 3);
      case Opcode::kTuple:
        return collect(kTuple, close_mark());
      case Opcode::kFrozenSet:
        return collect(kList, close_mark());
      case Opcode::kGlobal:
        stack_.push_back(tree_.add_text(kString, input_.line()));
        stack_.push_back(tree_.add_text(kString, input_.line()));
        [[fallthrough]];
      case Opcode::kStackGlobal:
        return collect(kGlobal, 2);
      case Opcode::kNewObjEx:
        pop();  // The keyword arguments.
        [[fallthrough]];
      case Opcode::kNewObj:
      case Opcode::kReduce: {
        const Id args = pop();
        return make_object(pop(), args);
      }
      case Opcode::kBinPersId:
        if (persistent_ids_.size() == kMaxPersistentIds) {
          throw past_bound("tensors", kMaxPersistentIds);
        }
        persistent_ids_.push_back(last(1).front());
        return make_object(PickleTree::kAbsent, collect(kTuple, 1));
      case Opcode::kBinGet:
        return recall(input_.number(1));
      case Opcode::kLongBinGet:
        return recall(input_.number(4));
      case Opcode::kDup:
        return last(1).front();
      default:
        return PickleTree::kAbsent;
    }
  }

  void rearrange(Opcode opcode) {
    switch (opcode) {
      case Opcode::kMark:
        return marks_.push_back(static_cast<std::uint32_t>(stack_.size()));
      case Opcode::kPop:
        return drop(marks_.empty() || above_mark() > 0 ? 1 : close_mark());
      case Opcode::kPopMark:
        return drop(close_mark());
      case Opcode::kAppend:
        return fill(kList, 1);
      case Opcode::kAppends:
      case Opcode::kAddItems:
        return fill(kList, close_mark());
      case Opcode::kSetItem:
        return fill(kDict, 2);
      case Opcode::kSetItems:
        return fill(kDict, close_mark());
      case Opcode::kBuild:
        return set_state();
      case Opcode::kBinPut:
        return remember(input_.number(1));
      case Opcode::kLongBinPut:
        return remember(input_.number(4));
      case Opcode::kMemoize:
        return remember(memo_.size());
      case Opcode::kFrame:
        input_.take(8);
        return;
      default:
        if (kUnreadOpcodes.find(static_cast<char>(opcode)) == std::string_view::npos) {
          throw malformed();
        }
        throw unknown_container("has a pickle with an opcode that cannot be checked");
    }
  }

  std::string_view counted(std::size_t width) { return input_.take(input_.number(width)); }

  // From two's complement, least significant byte first.
  Id make_integer(std::string_view bytes) {
    const bool is_negative = !bytes.empty() && (bytes.back() & 0x80) != 0;
    std::uint64_t bits = is_negative ? ~std::uint64_t{0} : 0;
    double rounded = is_negative ? -1 : 0;
    for (std::size_t i = bytes.size(); i > 0; --i) {
      const auto byte = static_cast<unsigned char>(bytes[i - 1]);
      bits = bits << 8 | byte;
      rounded = rounded * 256 + byte;
    }
    return bytes.size() <= 8 ? tree_.add_number(kInt, bits)
                             : tree_.add_number(kFloat, std::bit_cast<std::uint64_t>(rounded));
  }

  Id make_object(Id callable, Id args) {
    if (tree_.kind(args) != kTuple) throw malformed();
    return tree_.add(kObject, std::array<Id, PickleTree::kParts>{callable, args});
  }

  Id collect(PickleKind kind, std::size_t count) {
    const Id value = tree_.add(kind, last(count));
    drop(count);
    return value;
  }

  // Moves the last `count` values into the one below them, which is of this kind or acts like it.
  void fill(PickleKind kind, std::size_t count) {
    Id target = last(count + 1).front();
    if (tree_.kind(target) == kObject) {
      const auto part = kind == kDict ? PickleTree::kEntries : PickleTree::kItems;
      if (tree_.child(target, part) == PickleTree::kAbsent) {
        tree_.set_child(target, part, tree_.add(kind));
      }
      target = tree_.child(target, part);
    }
    if (tree_.kind(target) != kind || (kind == kDict && count % 2 != 0)) throw malformed();
    tree_.append(target, last(count));
    drop(count);
  }

  void set_state() {
    const Id state = pop();
    const Id object = last(1).front();
    if (tree_.kind(object) != kObject) throw malformed();
    tree_.set_child(object, PickleTree::kState, state);
  }

  void remember(std::size_t index) {
    // Python numbers them in order, and each takes a byte at least.
    if (index > tree_.source().size()) throw unknown_container("has a pickle with a sparse memo");
    if (index >= memo_.size()) {
      tree_.spend((index + 1 - memo_.size()) * sizeof(Id));
      memo_.resize(index + 1);
    }
    memo_[index] = last(1).front();
  }

  Id recall(std::size_t index) const {
    if (index >= memo_.size() || memo_[index] == PickleTree::kAbsent) throw malformed();
    return memo_[index];
  }

  std::size_t above_mark() const { return stack_.size() - (marks_.empty() ? 0 : marks_.back()); }

  // Removes the last mark, and counts the values after it.
  std::size_t close_mark() {
    if (marks_.empty()) throw malformed();
    const std::size_t count = above_mark();
    marks_.pop_back();
    return count;
  }

  std::span<const Id> last(std::size_t count) const {
    if (count > above_mark()) throw malformed();
    return std::span(stack_).last(count);
  }

  void drop(std::size_t count) { stack_.resize(stack_.size() - last(count).size()); }

  Id pop() {
    const Id value = last(1).front();
    stack_.pop_back();
    return value;
  }

  PickleTree& tree_;
  Fields input_;
  Id none_;
  Id empty_tuple_;
  std::vector<Id> stack_;
  std::vector<std::uint32_t> marks_;  // The height of the stack at each.
  std::deque<Id> memo_;
  std::vector<Id> persistent_ids_;
};

}  // namespace

Pickle parse_pickle(std::string text, std::size_t max_memory) {
  Pickle result;
  result.check = check_with([&] {
    require_content(text);
    if (text.size() > kMaxPickleBytes) throw past_bound("bytes of pickle", kMaxPickleBytes);
    const auto tree = std::make_shared<PickleTree>(std::move(text), max_memory);
    Machine machine(*tree);
    result.root = PickleValue(tree, machine.run());
    for (const Id id : machine.persistent_ids()) result.persistent_ids.emplace_back(tree, id);
  });
  return result;
}

}  // namespace stage
