// What a fetch writes, and the local rules that it keeps.

#include <gmock/gmock.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <nlohmann/json.hpp>

#include "support/sandbox.h"

namespace stage {
namespace {

using ::testing::HasSubstr;
using Point = FakeRemote::Point;
using Words = std::vector<std::string>;

constexpr std::uint64_t kFileBytes = 200'000;
// More than the manifest, the journal and the records take, and less than a file.
constexpr std::uint64_t kBookkeepingBytes = 20'000;

Sample two_files() {
  return {{"a.dat", noise(kFileBytes, 1)}, {"sub", kAFolder}, {"sub/b.dat", noise(kFileBytes, 2)}};
}

auto is_about(std::uint64_t bytes) {
  return ::testing::AllOf(::testing::Ge(bytes), ::testing::Le(bytes + kBookkeepingBytes));
}

class AFetch : public ::testing::TestWithParam<FakeRemote::Kind> {
 protected:
  AFetch() {
    site.add_remote(GetParam());
    site.spy.after = [this](const Request& request) {
      if (request.op == Op::kWrite && request.result > 0) bytes_written += request.result;
    };
  }

  // Counts afresh, and returns what the command has printed to standard error.
  std::string run(const Words& command, int exit_code = 0) {
    bytes_written = site.remote->bytes_fetched = 0;
    const CommandResult result = site.run(command);
    EXPECT_EQ(result.exit_code, exit_code) << result.err;
    printed = result.out;
    return result.err;
  }

  void put_item(const Words& options = {}) {
    put_tree(site / "work/data", two_files());
    Words command{"promote", "work:data", "--to", "far:/work"};
    command.insert(command.end(), options.begin(), options.end());
    run(command);
    erase_tree(site / "work/data");
  }

  void stop_half_way_through(const std::string& file) {
    site.remote->at_each_point = [this, file](const Point& at) {
      if (at.path != file) return;
      site.remote->at_each_point = {};
      throw Error(Failure::kStopped, "told to");
    };
  }

  bool has_drafts() const {
    return std::ranges::any_of(get_tree(site.path()), [](const auto& entry) {
      return entry.first.find(kDraftPrefix) != std::string::npos;
    });
  }

  Sandbox site;
  const std::string pulled = site / "fast/pretrained_models/data";
  std::uint64_t bytes_written = 0;
  std::string printed;
};

TEST_P(AFetch, OfAnItemWritesEachByteOnce) {
  put_item();
  run({"pull", "far:/work/data"});
  EXPECT_THAT(bytes_written, is_about(2 * kFileBytes));
  EXPECT_EQ(get_tree(pulled), two_files());
  EXPECT_FALSE(has_drafts());
  run({"verify", pulled});
}

TEST_P(AFetch, OfAPlainFolderWritesEachByteOnce) {
  site.remote->put("/work/data", two_files());
  for (const Words& command : {Words{"pull", "far:/work/data"},
                               {"promote", "far:/work/data", "--verify"},
                               {"copy", "far:/work/data", "home:copy"},
                               {"copy", "far:/work/data", "outside/the/tiers"}}) {
    run(command);
    EXPECT_THAT(bytes_written, is_about(2 * kFileBytes)) << command.back();
    EXPECT_EQ(get_tree(printed.substr(0, printed.size() - 1)), two_files());
    run(command);
    EXPECT_EQ(site.remote->bytes_fetched, 0) << command.back();
  }
}

TEST_P(AFetch, OfALoneFileWritesEachByteOnce) {
  site.remote->put("/work/data", two_files());
  run({"copy", "far:/work/data/a.dat", "home:other.dat"});
  EXPECT_THAT(bytes_written, is_about(kFileBytes));
  EXPECT_EQ(get_file(site / "home/other.dat"), two_files().at("a.dat"));
  run({"pull", "far:/work/data/a.dat"});
  EXPECT_THAT(bytes_written, is_about(kFileBytes));
}

TEST_P(AFetch, OfAPackedItemThatStaysPackedWritesEachByteOnce) {
  put_item({"--compress"});
  run({"copy", "far:/work/data", "home:packed", "--compress"});
  EXPECT_THAT(bytes_written, is_about(2 * kFileBytes));  // Noise does not shrink.
  run({"copy", "home:packed", "home:plain"});
  EXPECT_EQ(get_tree(site / "home/plain"), two_files());
}

TEST_P(AFetch, ToTwoTiersFetchesOnceAndWritesEachCopyOnce) {
  put_item();
  run({"promote", "far:/work/data", "--to", "work:one", "--to", "home:two"});
  EXPECT_THAT(site.remote->bytes_fetched, is_about(2 * kFileBytes));
  EXPECT_THAT(bytes_written, is_about(4 * kFileBytes));
  EXPECT_EQ(get_tree(site / "work/one/data"), two_files());
  EXPECT_EQ(get_tree(site / "home/two/data"), two_files());
}

TEST_P(AFetch, ThatMendsAnItemTakesOnlyTheLostFile) {
  put_item();
  run({"pull", "far:/work/data"});
  erase_tree(pulled + "/sub");
  run({"pull", "far:/work/data"});
  EXPECT_THAT(bytes_written, is_about(kFileBytes));
  EXPECT_EQ(get_tree(pulled), two_files());
}

TEST_P(AFetch, ThatUpdatesACopyTakesOnlyTheFileThatChangedThoughItKeptItsSizeAndTime) {
  site.remote->put("/work/data", two_files());
  run({"copy", "far:/work/data", "home:copy"});
  site.remote->find("/work/data/a.dat")->bytes = noise(kFileBytes, 3);

  EXPECT_THAT(run({"copy", "far:/work/data", "home:copy"}, 2), HasSubstr("changed: a.dat"));
  EXPECT_EQ(site.remote->bytes_fetched, 0);
  run({"copy", "far:/work/data", "home:copy", "--update"});
  EXPECT_THAT(bytes_written, is_about(kFileBytes));
  EXPECT_EQ(get_tree(site / "home/copy"), site.remote->get("/work/data"));
}

TEST_P(AFetch, ThatUpdatesACopyCarriesOverAChangedExecuteBit) {
  site.remote->put("/work/data", two_files());
  run({"copy", "far:/work/data", "home:copy"});
  site.remote->find("/work/data/a.dat")->is_executable = true;
  run({"copy", "far:/work/data", "home:copy", "--update"});
  struct stat status{};
  ASSERT_EQ(::stat((site / "home/copy/a.dat").c_str(), &status), 0);
  EXPECT_NE(status.st_mode & S_IXUSR, 0);
}

TEST_P(AFetch, OfRetrainedWeightsWithTheSameSizeAndTimeMakesANewVersion) {
  site.remote->put("/work/data", two_files());
  run({"pull", "far:/work/data"});
  site.remote->find("/work/data/a.dat")->bytes = noise(kFileBytes, 3);
  run({"pull", "far:/work/data"});
  EXPECT_THAT(printed, HasSubstr("/data@"));
  EXPECT_EQ(get_tree(pulled), two_files());
}

TEST_P(AFetch, FromAPurgedTierServesTheWholeVersionOfASourceThatLostFiles) {
  put_file(site / "home/.config/stage/config.yaml",
           "remotes: {far: {ssh: far.invalid, tiers: {scratch: /scratch, work: /work}}}");
  for (const std::string tier : {"/scratch", "/work"}) {
    site.remote->put(tier + "/data", two_files());
    run({"pull", "far:" + tier + "/data"});
    site.remote->erase(tier + "/data/a.dat");
    const std::string said = run({"pull", "far:" + tier + "/data"});
    EXPECT_EQ(said.find("probably to the purge") != said.npos, tier == "/scratch") << said;
    EXPECT_EQ(printed == pulled + "\n", tier == "/scratch") << printed;
    EXPECT_EQ(site.remote->bytes_fetched == 0, tier == "/scratch");
  }
}

TEST_P(AFetch, OfAnItemThatLostFilesServesTheWholeVersionWithAWarning) {
  put_item();
  run({"pull", "far:/work/data"});
  site.remote->erase("/work/data/a.dat");
  EXPECT_THAT(run({"pull", "far:/work/data"}), HasSubstr("using the complete copy"));
  EXPECT_EQ(printed, pulled + "\n");
  run({"pull", "far:/work/data", "--to", "work"}, 4);
}

TEST_P(AFetch, ThatIsStoppedResumesAndStillWritesEachByteOnce) {
  put_item();
  stop_half_way_through("sub/b.dat");
  run({"pull", "far:/work/data"}, 75);
  EXPECT_FALSE(path_exists(pulled));
  run({"pull", "far:/work/data"});
  // An object store cannot continue a partial file.
  EXPECT_THAT(bytes_written,
              is_about(GetParam() == FakeRemote::kFileSystem ? kFileBytes / 2 : kFileBytes));
  EXPECT_EQ(get_tree(pulled), two_files());
  EXPECT_FALSE(has_drafts());
}

TEST_P(AFetch, ThatFailsAfterItsFilesHaveMovedIntoTheDraftDoesNotFetchThemAgain) {
  put_item();
  site.spy.before = [&](const Request& request) -> Spy::Answer {
    if (request.op != Op::kRename || path_behind(request.other_fd, request.other_name) != pulled)
      return {};
    return -EIO;
  };
  run({"pull", "far:/work/data"}, 1);
  site.spy.before = {};
  run({"pull", "far:/work/data"});
  EXPECT_THAT(site.remote->bytes_fetched, is_about(0));
  EXPECT_EQ(get_tree(pulled), two_files());
  EXPECT_FALSE(has_drafts());
}

TEST_P(AFetch, EvictsUnderABudgetOnlyWhatOneCopyNeeds) {
  put_item();
  const std::string settings = site / "home/.config/stage/config.yaml";
  put_file(settings, get_file(settings) + "tiers: {fast: {budget: 900000B}}");
  for (const std::string name : {"older", "newer"}) {
    put_tree(site / ("work/" + name), {{name + ".dat", noise(2 * kFileBytes)}});
    run({"pull", "work:" + name});
  }
  erase_tree(site / "fast/.stage/holds");
  run({"pull", "far:/work/data", "--json"});
  EXPECT_EQ(nlohmann::json::parse(printed).at("deleted").size(), 1);
  EXPECT_EQ(get_tree(pulled), two_files());
}

INSTANTIATE_TEST_SUITE_P(Remotes, AFetch,
                         ::testing::Values(FakeRemote::kFileSystem, FakeRemote::kObjectStore),
                         [](const auto& test) {
                           return test.param == FakeRemote::kFileSystem ? "ssh" : "rclone";
                         });

}  // namespace
}  // namespace stage
