#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

// Divides the work of one transfer among the nodes of a job.
namespace stage {

// What is left to copy of one file.
struct PendingFile {
  std::uint64_t pieces = 0;  // At least one.
  std::uint64_t bytes = 0;
  bool is_divisible = false;  // Several workers may write this file.
};

// Consecutive pieces of one file.
struct PieceRange {
  std::size_t pending = 0;  // The file's index in the list that share_out() was given.
  std::uint64_t first = 0;
  std::uint64_t count = 0;

  bool operator==(const PieceRange&) const = default;
};

// One worker's ranges, in the order of the files. It has at most one range of each file.
using Share = std::vector<PieceRange>;

// Deals every piece into one of at most `workers` shares of about equal bytes, none of them empty.
// Few files are divided, and only into long ranges, since a file's writers contend for its locks.
std::vector<Share> share_out(std::span<const PendingFile> pending_files, std::size_t workers);

}  // namespace stage
