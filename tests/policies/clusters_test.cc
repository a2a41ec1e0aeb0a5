#include "policies/clusters.h"

#include <gtest/gtest.h>

#include <algorithm>

namespace stage {
namespace {

// A root on the file system number `disk`, which is mounted at its path.
KnownRoot root_on(std::uint64_t disk, const std::string& tier, unsigned cluster = 0) {
  const InodeId id{2, static_cast<std::int64_t>(disk)};
  return {.cluster = cluster,
          .tier = tier,
          .path = "/" + tier,
          .is_purged = tier == "scratch",
          .id = id,
          .mount = "/" + tier,
          .mount_id = id};
}

// The folder that shows at the tier's path when nothing is mounted there.
KnownRoot bare_mount_point(const std::string& tier) {
  KnownRoot root = root_on(99, tier);
  root.mount = "/";
  return root;
}

class ChoosingACluster : public testing::Test, public StorageFacts {
 public:
  std::optional<ClusterChoice> choose() {
    facts.recorded = recorded;
    for (const KnownRoot& seen : here) facts.tier_roots.insert(seen.path);
    return choose_cluster(facts, *this);
  }

  const std::vector<KnownRoot>& present() override {
    has_listed = true;
    return here;
  }
  bool is_here(const KnownRoot& root) override {
    return std::ranges::any_of(here, [&](const KnownRoot& seen) {
      return seen.path == root.path && root.is_same_storage(seen);
    });
  }
  bool has_entries(const KnownRoot& /*seen*/) override { return !is_empty; }
  bool has_unassigned_paths() override { return old_path_is_here.has_value(); }
  bool has_unassigned_path_here() override { return old_path_is_here.value_or(false); }
  bool has_failed() const override { return hangs; }

  ClusterFacts facts;
  std::vector<KnownRoot> recorded{root_on(1, "work"), root_on(2, "scratch")};
  std::vector<KnownRoot> here;
  std::optional<bool> old_path_is_here;
  bool is_empty = false;
  bool hangs = false;
  bool has_listed = false;
};

TEST_F(ChoosingACluster, TheFirstIsNewAndCostsNoLookAtTheTiers) {
  recorded.clear();

  EXPECT_EQ(choose(), ClusterChoice{.is_new = true});
  EXPECT_FALSE(has_listed);
}

TEST_F(ChoosingACluster, TheScratchAreaDecidesAloneEvenIfWorkIsShared) {
  recorded.insert(recorded.end(), {root_on(1, "work", 1), root_on(3, "scratch", 1)});
  here = {root_on(1, "work"), root_on(3, "scratch")};
  hangs = true;

  EXPECT_EQ(choose(), ClusterChoice{.number = 1});
  EXPECT_FALSE(has_listed);
}

TEST_F(ChoosingACluster, ANodeWithoutScratchIsKnownByWorkUnlessTwoClustersShareThat) {
  here = {root_on(1, "work")};
  EXPECT_EQ(choose(), ClusterChoice());

  recorded.push_back(root_on(1, "work", 1));
  EXPECT_EQ(choose(), (ClusterChoice{.is_guess = true, .has_rivals = true}));
}

TEST_F(ChoosingACluster, AnotherScratchBesideTheSameWorkIsAFurtherCluster) {
  here = {root_on(1, "work"), root_on(3, "scratch")};
  here[0].mount_id = root_on(7, "work").mount_id;

  EXPECT_EQ(choose(), (ClusterChoice{.number = 1, .is_new = true}));
}

TEST_F(ChoosingACluster, AJobsOwnScratchFolderIsNoFurtherCluster) {
  here = {root_on(1, "work"), root_on(3, "scratch")};
  here[0].mount_id = root_on(7, "work").mount_id;
  here[1].path = here[1].mount = "/job/scratch";
  EXPECT_EQ(choose(), (ClusterChoice{.number = 1, .is_new = true}));

  facts.is_in_job = true;
  EXPECT_EQ(choose(), ClusterChoice());
}

TEST_F(ChoosingACluster, AScratchFolderMadeAgainOnTheSameFileSystemIsTheSameCluster) {
  recorded = here = {root_on(2, "scratch", 3)};
  here[0].id = {50, 50};

  EXPECT_EQ(choose(), ClusterChoice{.number = 3});
}

TEST_F(ChoosingACluster, UnmountedTiersAreOnlyAGuessUnlessTheUserVouchesForThem) {
  here = {bare_mount_point("work"), bare_mount_point("scratch")};
  EXPECT_EQ(choose(), ClusterChoice{.is_guess = true});

  recorded.push_back(root_on(3, "scratch", 1));
  EXPECT_EQ(choose(), (ClusterChoice{.is_guess = true, .has_rivals = true}));

  facts.trusts_empty = true;
  EXPECT_EQ(choose(), (ClusterChoice{.number = 2, .is_new = true}));
}

TEST_F(ChoosingACluster, AnEmptyTierAtANewPathCountsOnlyIfAllPathsAreNew) {
  is_empty = true;
  here = {root_on(5, "fast"), bare_mount_point("work")};
  EXPECT_EQ(choose(), ClusterChoice{.is_guess = true});

  here.pop_back();
  EXPECT_EQ(choose(), (ClusterChoice{.number = 1, .is_new = true}));
}

TEST_F(ChoosingACluster, NothingIsChosenIfNoRootIsKnownAndSomeCouldNotBeSeen) {
  here = {root_on(5, "work")};
  hangs = true;

  EXPECT_EQ(choose(), std::nullopt);
}

TEST_F(ChoosingACluster, PathsFromBeforeAnyRecordStayWithTheStorageThatTheyWereTrackedOn) {
  recorded.clear();
  here = {root_on(2, "scratch")};

  old_path_is_here = true;
  EXPECT_EQ(choose(), ClusterChoice{.is_new = true});
  old_path_is_here = false;
  EXPECT_EQ(choose(), (ClusterChoice{.number = 1, .is_new = true}));
}

TEST(AKnownRoot, IsRecognisedByItsMarkOrAfterThePurgeByItsInode) {
  const KnownRoot root{.path = "/s/ann", .id = {7, 0}, .mount = "/s", .mark = "a"};
  KnownRoot purged = root;
  purged.is_purged = true;
  KnownRoot top = purged;
  top.mount = top.path;

  EXPECT_TRUE(root.is_same_storage({.id = {8, 0}, .mark = "a"}));
  EXPECT_FALSE(root.is_same_storage({.id = {7, 0}, .mark = "b"}));
  EXPECT_FALSE(root.is_same_storage({.id = {7, 0}}));
  EXPECT_TRUE(purged.is_same_storage({.id = {7, 0}}));
  EXPECT_FALSE(top.is_same_storage({.id = {7, 0}}));
}

}  // namespace
}  // namespace stage
