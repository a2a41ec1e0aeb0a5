#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "core/formats/tar_header.h"
#include "core/items/contents.h"

namespace stage {

inline constexpr const char* kShardPrefix = "stage-bundle";  // All shards' names begin so.

// What decides the bytes of a bundled item's shards, besides its files.
struct BundleRules {
  static constexpr std::uint64_t kSmallestShardBytes = 1 << 20;

  std::uint64_t shard_bytes = 0;  // A shard ends with the member that brings it to this size.
  std::uint32_t mode = 0;         // What tar gives a file that is not executable.
};

// Whether `entry` goes into a shard. All entries do, except large files and links that lead out.
bool is_member(const Entry& entry);

// Where each member of a tree lies in the tar shards of a bundled item. The same entries and rules
// always give the same shards, so a manifest need not list any offset.
class BundleLayout {
 public:
  struct Shard {
    std::string name;
    std::size_t first = 0;  // It holds the members among the entries from `first` up to `end`.
    std::size_t end = 0;
    std::uint64_t size = 0;
  };

  BundleLayout(const Contents& tree, BundleRules rules);

  const BundleRules& rules() const { return rules_; }
  const std::vector<Shard>& shards() const { return shards_; }

  // The index of the first entry of `shard` that reaches beyond `offset`, or else its `end`.
  std::size_t first_beyond(const Shard& shard, std::uint64_t offset) const;
  // These are offsets in the shard of the entry `index`.
  std::uint64_t header_offset(const Shard& shard, std::size_t index) const {
    return index == shard.first ? 0 : ends_[index - 1];
  }
  std::uint64_t data_offset(const Entry& member, std::size_t index) const {
    return ends_[index] - in_whole_tar_blocks(member.size());
  }
  std::string header_of(const Entry& member) const { return tar_header(in_tar(member)); }

  // What the item has on storage: the shards, the entries of `tree` that are no members, and the
  // folders above those. No digest is known.
  std::deque<Entry> stored_entries(const Contents& tree) const;

 private:
  TarMember in_tar(const Entry& member) const;

  const BundleRules rules_;
  std::int64_t newest_ns_ = 0;  // The time of folders and links, which have none of their own.
  std::vector<Shard> shards_;
  std::vector<std::uint64_t> ends_;  // Where each entry ends in its shard.
};

}  // namespace stage
