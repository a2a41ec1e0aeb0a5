#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <span>
#include <string>
#include <string_view>

#include "core/formats/pickle.h"

namespace stage {

// The values of one pickle. They refer to each other by number, so a cycle leaks nothing and depth
// costs no stack. They are packed, since a pickle may hold millions.
//
// The children of a dict are its keys and values in turn; those of a global, its module and name.
class PickleTree {
 public:
  using Id = std::uint32_t;
  static constexpr Id kAbsent = 0;

  // The children of an object.
  enum Part : std::uint8_t { kCallable, kArgs, kState, kEntries, kItems, kParts };

  // Adding values beyond `max_memory` throws Unsound.
  explicit PickleTree(std::size_t max_memory);

  Id add(PickleKind kind, std::span<const Id> children = {});
  Id add_number(PickleKind kind, std::uint64_t bits);
  Id add_text(PickleKind kind, std::string_view text);
  void append(Id parent, std::span<const Id> children);
  void set_child(Id parent, std::size_t index, Id child);
  void spend(std::size_t memory);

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

  Id add_node(PickleKind kind, std::size_t begin, std::size_t size);

  std::string texts_;
  std::size_t memory_left_;
  std::deque<Node> nodes_;
  std::deque<Id> children_;
  std::deque<std::uint64_t> numbers_;
};

}  // namespace stage
