#include "core/formats/pickle.h"

#include <array>
#include <deque>
#include <span>

#include "core/formats/pickle_machine.h"
#include "core/formats/pickle_tree.h"

namespace stage {
namespace {

using enum PickleKind;

constexpr std::size_t kMaxPersistentIds = 1 << 20;

// Keeps every value, and records each call where Python would make it.
class TreeStore {
 public:
  using Value = PickleTree::Id;

  explicit TreeStore(PickleTree& tree) : tree_(tree) {}

  Value number(PickleKind kind, std::uint64_t bits) { return tree_.add_number(kind, bits); }
  Value text(PickleKind kind, std::string_view bytes) { return tree_.add_text(kind, bytes); }
  Value collect(PickleKind kind, std::span<const Value> values) { return tree_.add(kind, values); }

  Value object(Value callable, Value args) {
    if (args != PickleTree::kAbsent && tree_.kind(args) != kTuple) throw malformed_pickle();
    return tree_.add(kObject, std::array<Value, PickleTree::kParts>{callable, args});
  }

  Value persistent(Value id) {
    if (persistent_ids.size() == kMaxPersistentIds) throw past_bound("tensors", kMaxPersistentIds);
    persistent_ids.push_back(id);
    return object(PickleTree::kAbsent, collect(kTuple, std::array{id}));
  }

  // An object may act like a list or a dict.
  void fill(PickleKind kind, std::span<const Value> stack, std::span<const Value> values) {
    Value target = stack.back();
    if (tree_.kind(target) == kObject) {
      const auto part = kind == kDict ? PickleTree::kEntries : PickleTree::kItems;
      if (tree_.child(target, part) == PickleTree::kAbsent) {
        tree_.set_child(target, part, tree_.add(kind));
      }
      target = tree_.child(target, part);
    }
    if (tree_.kind(target) != kind) throw malformed_pickle();
    tree_.append(target, values);
  }

  void set_state(Value object, Value state) {
    if (tree_.kind(object) != kObject) throw malformed_pickle();
    tree_.set_child(object, PickleTree::kState, state);
  }

  void remember(std::size_t index, Value value) {
    if (index >= memo_.size()) {
      tree_.spend((index + 1 - memo_.size()) * sizeof(Value));
      memo_.resize(index + 1);
    }
    memo_[index] = value;
  }

  Value recall(std::size_t index) const {
    if (memo_[index] == PickleTree::kAbsent) throw malformed_pickle();
    return memo_[index];
  }

  std::vector<Value> persistent_ids;

 private:
  PickleTree& tree_;
  std::deque<Value> memo_;
};

}  // namespace

Pickle take_pickle(Stream& input, std::size_t max_memory) {
  Pickle result;
  result.check = check_with([&] {
    const auto tree = std::make_shared<PickleTree>(max_memory);
    TreeStore store(*tree);
    result.root = PickleValue(tree, PickleMachine(input, store).run());
    for (const PickleTree::Id id : store.persistent_ids)
      result.persistent_ids.emplace_back(tree, id);
  });
  return result;
}

Pickle parse_pickle(std::string_view text, std::size_t max_memory) {
  const TextBytes bytes(text);
  Stream input(bytes, kCutPickle);
  return take_pickle(input, max_memory);
}

}  // namespace stage
