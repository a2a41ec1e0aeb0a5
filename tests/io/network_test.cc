// What network file systems answer, and local ones do not.

#include <gmock/gmock.h>
#include <sys/stat.h>

#include <cerrno>

#include "io/base/error.h"
#include "io/fs/nfs.h"
#include "support/spied_folder.h"

namespace stage {
namespace {

using ::testing::ElementsAre;
using ::testing::Property;
using ::testing::Throws;

struct OnTheNetwork : ::testing::Test, SpiedFolder {
  // Each request on what has been removed fails as on NFS.
  void make_handles_go_stale() {
    spy.before = [](const Request& request) -> Spy::Answer {
      struct stat status{};
      if (::fstat(request.fd, &status) == 0 && status.st_nlink == 0) return -ESTALE;
      return {};
    };
  }
};

TEST_F(OnTheNetwork, AFolderThatWasRemovedWhileOpenHoldsNothing) {
  for (const bool is_nfs : {false, true}) {
    if (is_nfs) make_handles_go_stale();
    put_tree(scratch / "save", {{"a", "a"}});
    const Folder save = root.open_folder("save");
    erase_tree(scratch / "save");

    EXPECT_THAT(save.names(), ElementsAre());
    EXPECT_FALSE(save.status_of("a"));
    EXPECT_FALSE(save.find_file("a"));
  }
}

TEST_F(OnTheNetwork, AStaleMountIsNotAnEmptyOne) {
  spy.before = [](const Request&) -> Spy::Answer { return -ESTALE; };
  EXPECT_THAT([&] { root.names(); }, Throws<Error>(Property(&Error::code, ESTALE)));
  EXPECT_THAT([&] { root.status_of("a"); }, Throws<Error>(Property(&Error::code, ESTALE)));
}

TEST_F(OnTheNetwork, AFolderThatWasReplacedIsNotAnEmptyOne) {
  make_handles_go_stale();
  put_tree(scratch / "holds", {});
  const Folder holds = root.open_folder("holds");
  erase_tree(scratch / "holds");
  put_tree(scratch / "holds", {{"pin", "pin"}});

  EXPECT_THAT([&] { holds.names(); }, Throws<Error>(Property(&Error::code, ESTALE)));
}

TEST_F(OnTheNetwork, ARenameHasNotHappenedJustBecauseAnotherTookBothNames) {
  put_file(scratch / "ours", "ours");
  put_file(scratch / "theirs", "theirs");
  spy.before = [&](const Request& request) -> Spy::Answer {
    if (request.op == Op::kRename) erase_tree(scratch / "ours");
    return {};
  };
  EXPECT_THAT([&] { root.rename("ours", root, "theirs"); },
              Throws<Error>(Property(&Error::code, ENOENT)));
}

TEST_F(OnTheNetwork, TheKernelsOwnWordForUnsupportedIsUnderstood) {
  fail(Op::kGetAttribute, 524);
  EXPECT_EQ(root.attribute("system.posix_acl_default"), "");
}

TEST(ADeletedButOpenFile, IsKnownByTheWholeFormOfItsName) {
  EXPECT_TRUE(is_deleted_but_open(".nfs00000000075d8a2c0000001f"));
  for (const char* name : {".nfs", ".nfs01", ".nfsmounts-of-the-whole-site", "nfs"})
    EXPECT_FALSE(is_deleted_but_open(name)) << name;
}

}  // namespace
}  // namespace stage
