#include "core/items/bundle_layout.h"

#include <gtest/gtest.h>

#include <random>

#include "core/formats/container.h"
#include "io/fs/bulk_file.h"
#include "support/data_samples.h"

namespace stage {
namespace {

Contents random_tree(std::uint32_t seed) {
  std::mt19937 random(seed);
  std::deque<Entry> entries;
  for (int i = 0; i < 40; ++i) {
    Entry entry{.path = std::to_string(i) +
                        std::string(random() % 2 == 0 ? 3 : 94 + random() % 8, 'n')};
    if (i % 5 == 0) entry.type = FileType::kFolder;
    if (i % 5 == 1) entry.type = FileType::kLink;
    if (i % 5 == 1) entry.target = std::string(1 + random() % 1100, i % 10 == 1 ? '/' : 't');
    if (entry.is_file())
      entry.stamp.size = i == 7 ? kPieceBytes + 1 : random() % 4 * (random() % 200'000);
    entries.push_back(std::move(entry));
  }
  return Contents(std::move(entries));
}

TEST(BundleLayout, PutsEachMemberWhereAReaderOfTarFindsIt) {
  for (std::uint32_t seed = 0; seed < 10; ++seed) {
    const Contents tree = random_tree(seed);
    const BundleLayout layout(tree, {BundleRules::kSmallestShardBytes, 0644});
    std::size_t members = 0;
    for (const BundleLayout::Shard& shard : layout.shards()) {
      std::string tar;
      for (std::size_t i = shard.first; i < shard.end; ++i) {
        const Entry& entry = tree.entries()[i];
        if (!is_member(entry)) continue;
        ++members;
        ASSERT_EQ(layout.header_offset(shard, i), tar.size()) << seed;
        ASSERT_EQ(layout.first_beyond(shard, tar.size()), i) << seed;
        tar += layout.header_of(entry);
        ASSERT_EQ(layout.data_offset(entry, i), tar.size()) << seed;
        tar.append(in_whole_tar_blocks(entry.size()), 'd');
      }
      EXPECT_EQ(tar.size() + kTarEndBytes, shard.size) << seed;
      // Without its end mark, an archive is followed from header to header.
      EXPECT_TRUE(check_container("0.tar", MemoryBytes(tar)).why.starts_with("has no end mark"))
          << seed;
    }
    EXPECT_EQ(members, tree.entries().size() - 5) << seed;
    EXPECT_EQ(layout.stored_entries(tree).size(), layout.shards().size() + 5) << seed;
  }
}

// A repair makes a shard again, so these bytes are part of the stored format.
TEST(TarHeader, NeverChanges) {
  const std::string header = tar_header({.path = "a", .size = 9, .mode = 0640, .mtime_seconds = 8});
  std::string fields = header;
  std::erase(fields, '\0');
  EXPECT_EQ(header.size(), kTarBlock);
  EXPECT_EQ(fields, "a0000640000000000000000000000001100000000010006075 0ustar00");
  const std::string path(990, 'p');
  EXPECT_EQ(tar_header({.path = path}).substr(kTarBlock, 1001), "1001 path=" + path + "\n");
}

}  // namespace
}  // namespace stage
