#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace stage {

// What is left to copy of one file.
struct Chore {
  std::uint64_t pieces = 0;  // At least one.
  std::uint64_t bytes = 0;
  bool is_divisible = false;
};

// A run of a chore's pieces.
struct Portion {
  std::size_t chore = 0;
  std::uint64_t first = 0;
  std::uint64_t count = 0;

  bool operator==(const Portion&) const = default;
};

// In the order of the chores, with at most one portion of each.
using Share = std::vector<Portion>;

// Deals every piece into one of at most `workers` shares of about equal bytes. None is empty. Few
// files are divided, and only into long runs: writers of one file contend for its locks.
std::vector<Share> share_out(std::span<const Chore> chores, std::size_t workers);

}  // namespace stage
