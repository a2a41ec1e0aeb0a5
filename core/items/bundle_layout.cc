#include "core/items/bundle_layout.h"

#include <fmt/format.h>

#include <algorithm>
#include <ratio>

#include "io/base/path.h"
#include "io/fs/bulk_file.h"

namespace stage {
namespace {

// The start of the shards' names, with which no path of `tree` begins.
std::string free_shard_prefix(const Contents& tree) {
  std::string prefix = fmt::format("{}-", kShardPrefix);
  for (int number = 2;; ++number) {
    const auto next = std::ranges::lower_bound(tree.entries(), prefix, {}, &Entry::path);
    if (next == tree.entries().end() || !next->path.starts_with(prefix)) return prefix;
    prefix = fmt::format("{}{}-", kShardPrefix, number);
  }
}

}  // namespace

bool is_member(const Entry& entry) {
  return entry.type == FileType::kLink ? is_portable_link(entry.path, entry.target)
                                       : !is_large(entry.size());
}

BundleLayout::BundleLayout(const Contents& tree, BundleRules rules) : rules_(rules) {
  const std::string prefix = free_shard_prefix(tree);
  ends_.reserve(tree.entries().size());
  for (const Entry& entry : tree.entries()) {
    if (is_member(entry)) {
      if (shards_.empty() || shards_.back().size >= rules.shard_bytes)
        shards_.push_back({fmt::format("{}{:05}.tar", prefix, shards_.size()), ends_.size()});
      shards_.back().size += tar_header_bytes(in_tar(entry)) + in_whole_tar_blocks(entry.size());
      shards_.back().end = ends_.size() + 1;
      newest_ns_ = std::max(newest_ns_, entry.stamp.mtime_ns);
    }
    ends_.push_back(shards_.empty() ? 0 : shards_.back().size);
  }
  for (Shard& shard : shards_) shard.size += kTarEndBytes;
}

std::size_t BundleLayout::first_beyond(const Shard& shard, std::uint64_t offset) const {
  const auto ends = std::span(ends_).subspan(shard.first, shard.end - shard.first);
  return shard.first + (std::ranges::upper_bound(ends, offset) - ends.begin());
}

TarMember BundleLayout::in_tar(const Entry& member) const {
  const bool is_searched_or_run = !member.is_file() || member.is_executable();
  return {
      .type = member.is_file()                 ? TarMember::kFile
              : member.type == FileType::kLink ? TarMember::kLink
                                               : TarMember::kFolder,
      .path = member.path,
      .target = member.target,
      .size = member.size(),
      .mode = rules_.mode | (is_searched_or_run ? (rules_.mode & 0444) >> 2 : 0),
      .mtime_seconds = (member.is_file() ? member.stamp.mtime_ns : newest_ns_) / std::nano::den};
}

std::deque<Entry> BundleLayout::stored_entries(const Contents& tree) const {
  std::vector<std::string> others;
  for (const Entry& entry : tree.entries()) {
    if (!is_member(entry)) others.push_back(entry.path);
  }
  std::deque<Entry> entries;
  for (const Entry* entry : entries_at(tree, others))
    entries.emplace_back(*entry).form.is_in_shard = false;
  for (const Shard& shard : shards_)
    entries.push_back({.path = shard.name, .stamp = {.size = shard.size}});
  return entries;
}

}  // namespace stage
