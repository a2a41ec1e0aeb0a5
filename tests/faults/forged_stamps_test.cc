// A matching stamp saves reading a file. But the stamps in a teammate's item are whatever the
// teammate has written there, so they must not be trusted.

#include <fmt/format.h>
#include <gmock/gmock.h>
#include <sys/stat.h>

#include <filesystem>

#include "core/items/stamps.h"
#include "support/cluster.h"

namespace stage {
namespace {

constexpr int kAnn = 0;
constexpr int kBob = 1;

class ForgedStamps : public ::testing::Test {
 protected:
  void must_run(int user, const std::vector<std::string>& command) {
    const CommandResult result = site.run(user, command);
    ASSERT_EQ(result.exit_code, 0) << result.err;
  }

  // Adds to the stamps of `item` that a.dat in `folder`, as it is now, holds `bytes`.
  static void vouch(const std::string& item, const std::string& folder, const std::string& bytes,
                    const char* role = "source") {
    struct stat status{};
    ASSERT_EQ(::stat((folder + "/a.dat").c_str(), &status), 0);
    status.st_ctim.tv_sec -= Sandbox::kCtimeAgeSeconds;
    const auto ns = [](timespec time) { return time.tv_sec * std::nano::den + time.tv_nsec; };
    const Stamp stamp{bytes.size(), status.st_ino, ns(status.st_mtim), ns(status.st_ctim)};
    const std::string path = item + "/.stage/stamps";
    put_file(path, get_file(path) + fmt::format("{} {:016x}\n", role,
                                                sighting_of("a.dat", stamp, {{hash(bytes)}})));
  }

  Cluster site{2};
  const Sample precious{{"a.dat", noise(3000, 1)}};
  const Sample junk{{"a.dat", noise(3000, 2)}};
  const std::string anns = site.scratch(kAnn) + "/data";
  const std::string bobs = site.scratch(kBob) + "/data";
  const std::string drop = site.work() + "/drop";
};

TEST_F(ForgedStamps, DoNotMakeAMoveDeleteItsSource) {
  site.write(kAnn, anns, precious);
  site.write(kBob, bobs, junk);
  must_run(kBob, {"promote", bobs, "--to", drop});
  vouch(drop + "/data", anns, junk.at("a.dat"));

  EXPECT_EQ(site.run(kAnn, {"promote", anns, "--to", drop, "--move"}).exit_code, 4);

  ASSERT_TRUE(path_exists(anns));
  EXPECT_EQ(get_tree(anns), precious);
}

TEST_F(ForgedStamps, DoNotOutweighWhatAMoveHasRead) {
  site.write(kAnn, anns, precious);
  site.write(kBob, bobs, precious);
  must_run(kBob, {"promote", bobs, "--to", drop});
  put_tree(drop + "/data", junk);
  vouch(drop + "/data", drop + "/data", precious.at("a.dat"), "stored");
  // The time is later than anything that Ann will remember of the item.
  std::filesystem::last_write_time(
      drop + "/data/.stage/stamps",
      std::chrono::file_clock::from_sys(site.now + std::chrono::days(1)));

  const CommandResult moved = site.run(kAnn, {"promote", anns, "--to", drop, "--move"});

  ASSERT_EQ(moved.exit_code, 0) << moved.err;
  EXPECT_EQ(get_tree(moved.out.substr(0, moved.out.find('\n'))), precious);
}

TEST_F(ForgedStamps, DoNotMakeAnEvictionTakeTheLastCopy) {
  const std::string pulled = site.fast() + "/pretrained_models/data";
  const std::vector<std::string> pull_next{"pull", site.work() + "/next"};
  site.write(kAnn, anns, precious);
  site.write(kBob, bobs, precious);
  site.write(kAnn, site.work() + "/next", junk);
  site.write(kBob, site.work(), {{"stage.yaml", "tiers: {fast: {budget: 5000B}}"}});
  must_run(kAnn, {"pull", anns});
  must_run(kBob, {"promote", bobs, "--to", drop});
  erase_tree(site.fast() + "/.stage/holds");
  put_tree(drop + "/data", junk);
  vouch(drop + "/data", drop + "/data", precious.at("a.dat"));

  EXPECT_EQ(site.run(kAnn, pull_next).exit_code, 5);
  EXPECT_TRUE(path_exists(pulled));

  put_tree(drop + "/data", precious);  // A teammate's true copy does count.
  must_run(kAnn, pull_next);
  EXPECT_FALSE(path_exists(pulled));
}

}  // namespace
}  // namespace stage
