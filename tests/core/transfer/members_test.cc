// Sources whose names are paths in several folders.

#include <gmock/gmock.h>
#include <sys/stat.h>

#include "core/holds/holds.h"
#include "core/runs/move.h"
#include "core/space/copies.h"
#include "core/transfer/versions.h"
#include "io/base/path.h"
#include "support/direct.h"

namespace stage {
namespace {

using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

const Sample kMembers{{"energon", kAFolder},
                      {"energon/iter_2", kAFolder},
                      {"energon/iter_2/state.dat", "loader"},
                      {"rank_0", kAFolder},
                      {"rank_0/step_2.dat", "first"},
                      {"rank_1", kAFolder},
                      {"rank_1/step_2.dat", "second"}};

class Members : public ::testing::Test {
 protected:
  Members() {
    put_tree(run, kMembers);
    put_tree(run, {{"rank_0/step_1.dat", "older"}, {"energon/iter_1/state.dat", "older"}});
  }

  Outcome promote(const TransferOptions& options = {}) {
    Versions versions(context, site / "work/checkpoints", "step_2", ItemKind::kPromote, options);
    return transfer(context, spec, versions, options);
  }

  Sandbox site;
  Direct direct{site};
  Context& context = direct.context;
  const std::string run = site / "scratch/run";
  SourceSpec spec{.path = run + "/rank_0/step_2.dat",
                  .root = run,
                  .names = {"rank_0/step_2.dat", "rank_1/step_2.dat", "energon/iter_2"},
                  .load_path = "rank_0/step_2.dat"};
};

TEST_F(Members, AreCopiedWithTheirFoldersAndNothingElse) {
  const Outcome copy = promote();
  EXPECT_EQ(get_tree(copy.item), kMembers);
  EXPECT_EQ(copy.path, copy.item + "/rank_0/step_2.dat");
  EXPECT_EQ(Item::open_at(context, copy.path).header().provenance.root, run);
  EXPECT_EQ(promote().action, Action::kNone);
}

TEST_F(Members, ComeBackFromAPackedCopy) {
  const Outcome copy = promote({.packing = Packing::kZstd});
  ASSERT_EQ(site.run({"copy", copy.item, "home:plain"}).exit_code, 0);
  EXPECT_EQ(get_tree(site / "home/plain"), kMembers);
}

TEST_F(Members, OneInAFolderIsNoLoneFile) {
  spec.names = {"rank_0/step_2.dat"};
  EXPECT_FALSE(spec.is_lone_file());
  EXPECT_EQ(get_tree(promote().item),
            (Sample{{"rank_0", kAFolder}, {"rank_0/step_2.dat", "first"}}));
}

TEST_F(Members, ThatOverlapAreTakenOnce) {
  spec.names.insert(spec.names.end(), {"energon/iter_2/state.dat", "rank_1", "rank_1"});
  EXPECT_EQ(get_tree(promote().item), kMembers);
}

TEST_F(Members, AreUnchangedByNewSiblingsButNotByTheirOwnChange) {
  Source source(context, spec);
  source.examine();
  put_tree(run, {{"rank_0/step_3.dat", "next"}, {"energon/iter_3/state.dat", "next"}});
  EXPECT_NO_THROW(source.check_unchanged());
  EXPECT_EQ(Source(context, spec).state(), source.state());

  put_file(run + "/energon/iter_2/more.dat", "late");
  EXPECT_THROW(source.check_unchanged(), ChangedError);
  erase_tree(run + "/rank_1/step_2.dat");
  EXPECT_THAT([&] { source.check_unchanged(); },
              ThrowsMessage<Error>(HasSubstr("rank_1/step_2.dat disappeared")));
}

TEST_F(Members, ThatAreAbsentAreNamed) {
  erase_tree(run + "/rank_1");
  EXPECT_THAT([&] { promote(); }, ThrowsMessage<Error>(HasSubstr("rank_1")));
  put_tree(run, {{"rank_1", link_to("nowhere")}});
  EXPECT_THAT([&] { promote(); }, ThrowsMessage<Error>(HasSubstr("rank_1")));
}

TEST_F(Members, KeepLinksToEachOtherAndFollowTheRest) {
  put_tree(run, {{"energon/iter_2/taken", link_to("../../rank_1/step_2.dat")},
                 {"energon/iter_2/sibling", link_to("../../rank_0/step_1.dat")}});
  const Sample copy = get_tree(promote().item);
  EXPECT_EQ(copy.at("energon/iter_2/taken"), link_to("../../rank_1/step_2.dat"));
  EXPECT_EQ(copy.at("energon/iter_2/sibling"), "older");
}

TEST_F(Members, AreTakenAloneFromALinkedFolderAndStayBehindItsGate) {
  erase_tree(run + "/rank_1");
  put_tree(site / "home/private", {{"r/step_2.dat", "second"}, {"r/step_1.dat", "older"}});
  ASSERT_EQ(::chmod((site / "home/private").c_str(), 0700), 0);
  put_tree(run, {{"rank_1", link_to(site / "home/private/r")}});
  EXPECT_EQ(Source(context, spec).contents().find("rank_1/step_2.dat")->permissions.mode & 077, 0U);
  EXPECT_EQ(get_tree(promote().item), kMembers);
}

TEST_F(Members, MayBeThousands) {
  spec.names.clear();
  for (int rank = 0; rank < 2000; ++rank) {
    spec.names.push_back("rank_" + std::to_string(rank) + "/step_2.dat");
    put_file(join(run, spec.names.back()), std::to_string(rank));
  }
  const Outcome copy = promote();
  Mover(context, run).take_away(spec, run, spec.names, {local_folder(context, copy.item)});
  EXPECT_EQ(copy.files, 2000U);
  EXPECT_EQ(get_file(copy.item + "/rank_1999/step_2.dat"), "1999");
  EXPECT_FALSE(path_exists(run + "/rank_1999/step_2.dat"));
}

TEST_F(Members, MendTheirCopyAndCountAsItsOtherCopy) {
  put_tree(site / "work/run", kMembers);
  spec.root = site / "work/run";
  spec.path = spec.root + "/rank_0/step_2.dat";
  const Outcome copy = promote();
  erase_tree(copy.item + "/rank_1");
  EXPECT_EQ(site.run({"verify", "--repair", copy.path}).exit_code, 0);
  EXPECT_EQ(get_tree(copy.item), kMembers);
  EXPECT_TRUE(CopyIndex(context).lasting_copy_of(copy.item, copy.item));
  erase_tree(spec.root + "/rank_1");
  EXPECT_FALSE(CopyIndex(context).lasting_copy_of(copy.item, copy.item));
}

TEST_F(Members, APinOnOneKeepsAllAndTheirCopy) {
  const Outcome copy = promote();
  const Item item = Item::open(context, copy.item);
  pin(context, run + "/rank_0/step_1.dat");
  EXPECT_EQ(HoldIndex(context).on_item(copy.item, item), "");

  pin(context, run + "/rank_1/step_2.dat");
  EXPECT_THAT(HoldIndex(context).on_item(copy.item, item), HasSubstr("pinned"));
  EXPECT_THAT(
      [&] {
        Mover(context, run).take_away(spec, run, spec.names, {local_folder(context, copy.item)});
      },
      ThrowsMessage<Error>(HasSubstr("pinned")));
  for (const std::string& name : spec.names) EXPECT_TRUE(path_exists(join(run, name)));
}

TEST_F(Members, AreListedInAPlan) {
  Step step{.verb = "trash", .path = spec.path, .reason = "old", .members = {spec.path}};
  EXPECT_THAT(plan_lines(context, step), ::testing::SizeIs(1));
  step.members.push_back(run + "/rank_1/step_2.dat");
  EXPECT_THAT(
      plan_lines(context, step),
      ::testing::ElementsAre("trash scratch:run/rank_0/step_2.dat: old",
                             "  scratch:run/rank_0/step_2.dat", "  scratch:run/rank_1/step_2.dat"));
}

}  // namespace
}  // namespace stage
