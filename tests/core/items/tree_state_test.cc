#include "core/items/tree_state.h"

#include <gtest/gtest.h>

#include <set>
#include <vector>

namespace stage {
namespace {

using namespace std::chrono_literals;

constexpr std::int64_t kSecondNs = 1'800'000'000'000'000'000;
constexpr Stamp kFresh{.size = 1, .inode = 2, .mtime_ns = 3, .ctime_ns = kSecondNs};

TEST(Fingerprint, ChangesWithEachNameStampAndLinkTarget) {
  std::vector<Entry> entries(7, {.path = "a", .stamp = kFresh});
  entries[1].path = "b";
  ++entries[2].stamp.size;
  ++entries[3].stamp.inode;
  ++entries[4].stamp.mtime_ns;
  ++entries[5].stamp.ctime_ns;
  entries[6].target = "b";
  std::set<std::uint64_t> values{Fingerprint().value()};
  for (const Entry& entry : entries) values.insert(Fingerprint(Contents({entry})).value());
  EXPECT_EQ(values.size(), entries.size() + 1);
}

TEST(Fingerprint, DoesNotDependOnTheOrderOfTheWalk) {
  Fingerprint forwards;
  Fingerprint backwards;
  for (const char* name : {"a", "b"}) forwards.add(name, kFresh);
  for (const char* name : {"b", "a"}) backwards.add(name, kFresh);
  EXPECT_EQ(forwards.value(), backwards.value());
}

TEST(Fingerprint, WaitsForACoarseFileInAFolderThoughAFineOneIsNewer) {
  Fingerprint inside;
  inside.add("on-lustre", kFresh);
  Fingerprint tree;
  tree.add_folder("mount", 7, inside);
  tree.add("on-ext4", {.ctime_ns = kSecondNs + 1});
  EXPECT_EQ(tree.tick_left(time_from_ns(kSecondNs) + 50ms), 1s);
}

TEST(Fingerprint, WaitsOnlyForFilesAndGoesByTheMtimeOfARemoteOne) {
  Fingerprint local;
  local.add("folder", kFresh, FileType::kFolder);
  EXPECT_EQ(local.tick_left(time_from_ns(kSecondNs)), 0s);

  Fingerprint remote(FileClock::kRemote);
  remote.add("old", kFresh);
  EXPECT_EQ(remote.tick_left(time_from_ns(kSecondNs)), 0s);
  remote.add("new", {.mtime_ns = kSecondNs});
  EXPECT_EQ(remote.tick_left(time_from_ns(kSecondNs) + 30s), 1050ms);
}

}  // namespace
}  // namespace stage
