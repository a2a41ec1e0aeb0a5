#include "core/formats/pickle.h"

#include <algorithm>
#include <array>
#include <bit>
#include <deque>
#include <span>

#include "core/formats/pickle_machine.h"

namespace stage {

using enum PickleKind;

// The values of one pickle. Values refer to each other by number, so that a cycle leaks nothing and
// depth costs no stack. They are packed tightly, since a pickle may hold millions.
//
// A dict's children are its keys and values in turn. A global's children are its module and name.
class PickleTree {
 public:
  using Id = std::uint32_t;
  static constexpr Id kAbsent = 0;

  // The children of an object.
  enum Part : std::uint8_t { kCallable, kArgs, kState, kEntries, kItems, kParts };

  // Adding values beyond `max_memory` throws Unsound.
  explicit PickleTree(std::size_t max_memory)
      : memory_left_(std::min(max_memory, kMaxPickleMemory)), nodes_(1) {}

  Id add(PickleKind kind, std::span<const Id> children = {}) {
    const Id id = add_node(kind, 0, 0);
    append(id, children);
    return id;
  }

  Id add_number(PickleKind kind, std::uint64_t bits) {
    spend(sizeof bits);
    numbers_.push_back(bits);
    return add_node(kind, numbers_.size() - 1, 0);
  }

  Id add_text(PickleKind kind, std::string_view text) {
    spend(2 * text.size());  // The string doubles as it grows.
    texts_ += text;
    return add_node(kind, texts_.size() - text.size(), text.size());
  }

  void append(Id parent, std::span<const Id> children) {
    Node& node = nodes_[parent];
    if (node.size + children.size() > node.capacity) {
      const std::size_t capacity = 2 * std::size_t{node.size} + children.size();
      const std::size_t begin = children_.size();
      spend(capacity * sizeof(Id));
      children_.resize(begin + capacity);
      for (std::size_t i = 0; i < node.size; ++i) children_[begin + i] = child(parent, i);
      node.begin = static_cast<std::uint32_t>(begin);
      node.capacity = static_cast<std::uint32_t>(capacity);
    }
    for (const Id id : children) set_child(parent, node.size++, id);
  }

  void set_child(Id parent, std::size_t index, Id child) {
    children_[nodes_[parent].begin + index] = child;
  }

  void spend(std::size_t memory) {
    if (memory > memory_left_) throw unknown_container("has a pickle of too many values to check");
    memory_left_ -= memory;
  }

  PickleKind kind(Id id) const { return nodes_[id].kind; }
  std::size_t size(Id id) const { return nodes_[id].size; }  // In children, or bytes of text.
  Id child(Id id, std::size_t index) const { return children_[nodes_[id].begin + index]; }
  std::uint64_t bits(Id id) const { return numbers_[nodes_[id].begin]; }
  std::string_view text(Id id) const {
    return std::string_view(texts_).substr(nodes_[id].begin, size(id));
  }

 private:
  struct Node {
    PickleKind kind = PickleKind::kAbsent;
    std::uint32_t begin = 0;  // In `children_`, `numbers_` or `texts_`, by its kind.
    std::uint32_t size = 0;
    std::uint32_t capacity = 0;
  };

  Id add_node(PickleKind kind, std::size_t begin, std::size_t size) {
    spend(sizeof(Node));
    nodes_.push_back({kind, static_cast<std::uint32_t>(begin), static_cast<std::uint32_t>(size)});
    return static_cast<Id>(nodes_.size() - 1);
  }

  std::string texts_;
  std::size_t memory_left_;
  std::deque<Node> nodes_;
  std::deque<Id> children_;
  std::deque<std::uint64_t> numbers_;
};

namespace {

constexpr std::size_t kMaxPersistentIds = 1 << 20;

// The Store of a PickleMachine that keeps every value, and records calls without making them.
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
  return catch_unsound([&] {
    const auto tree = std::make_shared<PickleTree>(max_memory);
    TreeStore store(*tree);
    Pickle pickle{ContainerCheck{Soundness::kSound},
                  PickleValue(tree, PickleMachine(input, store).run())};
    for (const PickleTree::Id id : store.persistent_ids)
      pickle.persistent_ids.emplace_back(tree, id);
    return pickle;
  });
}

Pickle parse_pickle(std::string_view text, std::size_t max_memory) {
  const TextBytes bytes(text);
  Stream input(bytes, kCutPickle);
  return take_pickle(input, max_memory);
}

PickleValue::PickleValue(std::shared_ptr<const PickleTree> tree, std::uint32_t id)
    : tree_(std::move(tree)), id_(id) {}

PickleKind PickleValue::kind() const { return tree_ ? tree_->kind(id_) : kAbsent; }

std::size_t PickleValue::size() const {
  if (!exists() || kind() == kGlobal || kind() == kObject) return 0;
  return kind() == kDict ? tree_->size(id_) / 2 : tree_->size(id_);
}

std::optional<bool> PickleValue::boolean() const {
  if (kind() != kBool) return std::nullopt;
  return tree_->bits(id_) != 0;
}

std::optional<std::int64_t> PickleValue::integer() const {
  if (kind() != kInt) return std::nullopt;
  return static_cast<std::int64_t>(tree_->bits(id_));
}

std::optional<double> PickleValue::number() const {
  if (const auto whole = integer()) return static_cast<double>(*whole);
  if (kind() != kFloat) return std::nullopt;
  return std::bit_cast<double>(tree_->bits(id_));
}

std::optional<std::string> PickleValue::text() const {
  if (kind() != kString && kind() != kBytes) return std::nullopt;
  return std::string(tree_->text(id_));
}

PickleValue PickleValue::operator[](std::string_view key) const {
  // The state of an object with __slots__ is a pair of dicts.
  for (const PickleValue& dict :
       {*this, part(PickleTree::kEntries), state(), state().item(0), state().item(1)}) {
    if (PickleValue value = dict.find(key); value.exists()) return value;
  }
  return {};
}

std::vector<std::pair<PickleValue, PickleValue>> PickleValue::entries() const {
  const PickleValue dict = kind() == kDict ? *this : part(PickleTree::kEntries);
  std::vector<std::pair<PickleValue, PickleValue>> all;
  all.reserve(dict.size());
  for (std::size_t i = 0; i < dict.size(); ++i) {
    all.emplace_back(dict.child(2 * i), dict.child(2 * i + 1));
  }
  return all;
}

std::vector<PickleValue> PickleValue::items() const {
  std::vector<PickleValue> all;
  while (item(all.size()).exists()) all.push_back(item(all.size()));
  return all;
}

PickleValue PickleValue::item(std::size_t index) const {
  const PickleValue list = kind() == kList || kind() == kTuple ? *this : part(PickleTree::kItems);
  return index < list.size() ? list.child(index) : PickleValue();
}

std::string PickleValue::class_name() const {
  const PickleValue global = kind() == kGlobal ? *this : part(PickleTree::kCallable);
  if (global.kind() != kGlobal) return {};
  return global.child(0).text().value_or("") + "." + global.child(1).text().value_or("");
}

PickleValue PickleValue::args() const { return part(PickleTree::kArgs); }

PickleValue PickleValue::state() const { return part(PickleTree::kState); }

PickleValue PickleValue::child(std::size_t index) const {
  return {tree_, tree_->child(id_, index)};
}

PickleValue PickleValue::part(std::size_t index) const {
  return kind() == kObject ? child(index) : PickleValue();
}

// Searches from the back, since a key that was set twice has its later value.
PickleValue PickleValue::find(std::string_view key) const {
  if (kind() != kDict) return {};
  for (std::size_t i = size(); i > 0; --i) {
    const PickleTree::Id name = tree_->child(id_, 2 * i - 2);
    if (tree_->kind(name) == kString && tree_->text(name) == key) return child(2 * i - 1);
  }
  return {};
}

}  // namespace stage
