// A checkpoint whose members lie in several folders goes to the trash and comes back as a whole,
// whichever request fails.

#include <gmock/gmock.h>

#include <cerrno>
#include <random>

#include "core/removal/trash.h"
#include "io/base/path.h"
#include "support/direct.h"
#include "support/simulated_disk.h"

namespace stage {
namespace {

using ::testing::AnyOf;
using ::testing::IsEmpty;

const Sample kSiblings{{"energon", kAFolder},
                       {"rank_0", kAFolder},
                       {"rank_0/step_1.dat", "older"},
                       {"rank_1", kAFolder}};

class TrashedMembers : public ::testing::TestWithParam<TrashState> {
 protected:
  TrashedMembers() {
    whole.insert({{"energon/step_2.dat", kAFolder},
                  {"energon/step_2.dat/state", "loader"},
                  {"rank_0/step_2.dat", "first"},
                  {"rank_1/step_2.dat", "second"}});
    put_tree(run, whole);
  }

  void follow(SimulatedDisk& disk) {
    site.spy.before = [this, &disk](Request& request) -> Spy::Answer {
      disk.begin(request);
      if (request.op == Op::kClose || until_failure-- != 0) return std::nullopt;
      return -EIO;
    };
    site.spy.after = [&disk](Request& request) { disk.end(request); };
  }

  void take(const std::vector<std::string>& paths, TrashState fate) {
    Direct direct(site);
    Trash(direct.context, run).take(paths, fate, [](const std::vector<std::string>&) {});
  }

  // Recovers the checkpoint by the path of one member, and then whatever else is left.
  void recover() {
    Direct direct(site);
    for (const Step& step : Trash(direct.context, run).plan_recovery(members[1])) step.carry_out();
    for (const Step& step : Trash(direct.context, run).plan_recovery("/")) step.carry_out();
  }

  void expect_all_or_nothing() {
    recover();
    ASSERT_THAT(get_tree(run), AnyOf(whole, kSiblings));
    site.run({"restore", run});
    ASSERT_THAT(get_tree(run),
                AnyOf(whole, GetParam() == TrashState::kDeleted ? kSiblings : whole));
    Direct direct(site);
    ASSERT_THAT(Trash(direct.context, run).entries(), IsEmpty());
  }

  Sandbox site;
  const std::string run = site / "scratch/run";
  const std::vector<std::string> members{run + "/rank_0/step_2.dat", run + "/rank_1/step_2.dat",
                                         run + "/energon/step_2.dat"};
  Sample whole = kSiblings;
  int until_failure = -1;
};

TEST_P(TrashedMembers, GoAllOrNotAtAllThroughAKillOrAPowerCut) {
  SimulatedDisk disk(site.path());
  follow(disk);
  take(members, GetParam());
  ASSERT_EQ(get_tree(run), kSiblings);
  std::mt19937 random(GTEST_FLAG_GET(random_seed));
  for (SimulatedDisk::Moment moment = 0; moment <= disk.now(); ++moment) {
    for (int kind = 0; kind < 8; ++kind) {
      SCOPED_TRACE("moment " + std::to_string(moment) + ", survival " + std::to_string(kind));
      disk.cut_power(moment, [&] { return kind < 2 ? kind == 0 : random() % 2 == 0; });
      ASSERT_NO_FATAL_FAILURE(expect_all_or_nothing());
    }
  }
}

TEST_P(TrashedMembers, GoAllOrNotAtAllIfAnyRequestFails) {
  SimulatedDisk disk(site.path());
  follow(disk);
  bool has_failed = true;
  for (int turn = 0; has_failed; ++turn) {
    SCOPED_TRACE("turn " + std::to_string(turn));
    disk.start_over();
    until_failure = turn;
    go_on_after([&] { take(members, GetParam()); }, [](const Error&) {});
    has_failed = std::exchange(until_failure, -1) < 0;
    ASSERT_NO_FATAL_FAILURE(expect_all_or_nothing());
  }
}

TEST_P(TrashedMembers, AreRecoveredAsOneThoughTheRecoveryIsKilled) {
  SimulatedDisk disk(site.path());
  follow(disk);
  take(members, GetParam());
  for (SimulatedDisk::Moment moment = 0; moment <= disk.now(); ++moment) {
    for (std::size_t done = 1; done < members.size(); ++done) {
      SCOPED_TRACE("moment " + std::to_string(moment) + ", steps " + std::to_string(done));
      disk.cut_power(moment, [] { return true; });
      Direct direct(site);
      const Steps steps = Trash(direct.context, run).plan_recovery("/");
      for (std::size_t i = 0; i < std::min(done, steps.size()); ++i) steps[i].carry_out();
      ASSERT_NO_FATAL_FAILURE(expect_all_or_nothing());
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Fates, TrashedMembers,
                         ::testing::Values(TrashState::kDropped, TrashState::kDeleted));

using RestoredMembers = TrashedMembers;

TEST_F(RestoredMembers, AllComeBackByThePathOfAnyOneThoughTheirFoldersAreGone) {
  for (const std::string& member : members) {
    take(members, TrashState::kDropped);
    erase_tree(run + "/rank_1");
    EXPECT_EQ(site.run({"restore", member}).exit_code, 0);
    EXPECT_EQ(get_tree(run), whole);
  }
}

TEST_F(RestoredMembers, AllComeBackIfAKilledRestoreIsRunAgain) {
  take(members, TrashState::kDropped);
  SimulatedDisk disk(site.path());
  follow(disk);
  ASSERT_EQ(site.run({"restore", members[0]}).exit_code, 0);
  for (SimulatedDisk::Moment moment = 0; moment <= disk.now(); ++moment) {
    disk.cut_power(moment, [] { return true; });
    site.run({"restore", members[0]});
    ASSERT_EQ(get_tree(run), whole) << "at moment " << moment;
  }
}

TEST_F(RestoredMembers, AreNotMixedWithThoseOfAnEarlierSaveOfTheSameName) {
  take(members, TrashState::kDropped);
  put_file(members[0], "saved again, by one rank");
  take({members[0]}, TrashState::kDropped);
  EXPECT_EQ(site.run({"restore", members[0]}).exit_code, 0);
  EXPECT_EQ(get_file(members[0]), "saved again, by one rank");
  EXPECT_FALSE(path_exists(members[1]));
}

TEST_F(RestoredMembers, AreAllDeletedWithAnyOne) {
  take(members, TrashState::kDropped);
  EXPECT_EQ(site.run({"rm", members[1], "--now"}).exit_code, 0);
  EXPECT_EQ(site.run({"restore", run}).exit_code, 3);
}

}  // namespace
}  // namespace stage
