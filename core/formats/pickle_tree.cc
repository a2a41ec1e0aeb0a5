#include "core/formats/pickle_tree.h"

#include <algorithm>

#include "core/formats/reading.h"

namespace stage {

PickleTree::PickleTree(std::size_t max_memory)
    : memory_left_(std::min(max_memory, kMaxPickleMemory)), nodes_(1) {}

PickleTree::Id PickleTree::add(PickleKind kind, std::span<const Id> children) {
  const Id id = add_node(kind, 0, 0);
  append(id, children);
  return id;
}

PickleTree::Id PickleTree::add_number(PickleKind kind, std::uint64_t bits) {
  spend(sizeof bits);
  numbers_.push_back(bits);
  return add_node(kind, numbers_.size() - 1, 0);
}

PickleTree::Id PickleTree::add_text(PickleKind kind, std::string_view text) {
  spend(2 * text.size());  // The string doubles as it grows.
  texts_ += text;
  return add_node(kind, texts_.size() - text.size(), text.size());
}

void PickleTree::append(Id parent, std::span<const Id> children) {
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

void PickleTree::set_child(Id parent, std::size_t index, Id child) {
  children_[nodes_[parent].begin + index] = child;
}

void PickleTree::spend(std::size_t memory) {
  if (memory > memory_left_) throw unknown_container("has a pickle of too many values to check");
  memory_left_ -= memory;
}

PickleTree::Id PickleTree::add_node(PickleKind kind, std::size_t begin, std::size_t size) {
  spend(sizeof(Node));
  nodes_.push_back({kind, static_cast<std::uint32_t>(begin), static_cast<std::uint32_t>(size)});
  return static_cast<Id>(nodes_.size() - 1);
}

}  // namespace stage
