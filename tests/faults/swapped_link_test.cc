// Before each request of a command, a teammate swaps a name that it uses for a link to the caller's
// private files.

#include <fmt/format.h>
#include <gmock/gmock.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <random>

#include "io/base/path.h"
#include "support/scenarios.h"

namespace stage {
namespace {

namespace fs = std::filesystem;
using ::testing::IsEmpty;

constexpr unsigned kQuickShare = 25;
constexpr std::uint32_t kTeammate = 61002;
constexpr const char* kBystander = "home/private";

std::string secret() { return noise(3000, 77); }

// Asks the command to stop where it would pause before starting over. The rerun starts over.
class ImpatientEngine final : public Engine {
 public:
  explicit ImpatientEngine(Sandbox& site) : site_(site) {}

  std::string_view name() const override { return inner_->name(); }
  void exchange(std::span<Request* const> batch, std::vector<Request*>& done,
                Timeout timeout) override {
    if (batch.empty() && timeout > std::chrono::nanoseconds(0)) site_.stop_reason = "told to";
    inner_->exchange(batch, done, timeout);
  }

 private:
  Sandbox& site_;
  const std::unique_ptr<Engine> inner_ = open_serial_engine();
};

// Makes a private tree with the names of `original`, so that a path which strays finds something.
void imitate(const fs::path& original, const fs::path& twin) {
  if (fs::is_symlink(original)) return fs::copy_symlink(original, twin);
  if (fs::is_regular_file(original)) {
    const bool has_no_format = original.extension() == ".dat" || original.extension() == ".py";
    put_file(twin, has_no_format ? secret() : get_file(original));
    return fs::permissions(twin, fs::perms::owner_read | fs::perms::owner_write);
  }
  put_file(twin / "secret.dat", secret());
  std::error_code absent;
  for (const fs::path& inner : fs::directory_iterator(original, absent))
    imitate(inner, twin / inner.filename());
  fs::permissions(twin, fs::perms::owner_all);
}

// Differs after any write, rename, removal or change of access.
Sample state_of(const std::string& folder) {
  Sample state;
  for (const fs::path& path : fs::recursive_directory_iterator(folder)) {
    struct stat status{};
    ::lstat(path.c_str(), &status);
    state[path] = fmt::format("inode {}, mode {:o}, group {}, {} bytes, changed at {}.{}",
                              status.st_ino, status.st_mode, status.st_gid, status.st_size,
                              status.st_ctim.tv_sec, status.st_ctim.tv_nsec);
  }
  return state;
}

// One run of a scenario, with a swap at one of its chances.
class Trial {
 public:
  Trial(const Scenario& scenario, int turn, bool lasts) : turn_(turn), lasts_(lasts) {
    scenario.set_up(site_);
    put_tree(site_ / kBystander, {});
    fs::permissions(site_ / kBystander, fs::perms::owner_all);
    site_.open_inner_engine = [this] { return std::make_unique<ImpatientEngine>(site_); };
    site_.spy = {.before = [this](const Request& request) { return before(request); },
                 .after = [this](const Request& request) { after(request); }};
    result_ = site_.run(scenario.command);
    if (std::exchange(site_.stop_reason, std::nullopt)) result_ = site_.run(scenario.command);
  }

  int chances() const { return chances_; }
  int exit_code() const { return result_.exit_code; }
  std::string story() const { return story_ + "\n" + result_.err; }

  std::vector<std::string> harm() const {
    std::vector<std::string> harm;
    const Sample now = state_of(site_ / kBystander);
    Sample differing;
    std::ranges::set_symmetric_difference(bystander_, now,
                                          std::inserter(differing, differing.end()));
    for (const auto& entry : differing) harm.push_back("touched " + entry.first);
    const std::string telltale = secret().substr(0, 32);
    for (const auto& entry : fs::recursive_directory_iterator(site_.path())) {
      if (entry.is_symlink() || !entry.is_regular_file() || now.contains(entry.path())) continue;
      if (get_file(entry.path()).find(telltale) != std::string::npos)
        harm.push_back("revealed in " + entry.path().string());
    }
    return harm;
  }

 private:
  // Any name in a tier, except in the folders that stage keeps closed to teammates.
  bool is_in_reach(const std::string& path) const {
    const std::string folder = parent_of(path);
    const auto holds_it = [&](const char* tier) { return is_within(folder, site_ / tier); };
    return std::ranges::any_of(std::array{"work", "fast", "scratch"}, holds_it) &&
           is_tidy_relative(path.substr(1)) && folder.find("/.stage/user-") == std::string::npos &&
           folder.find("/.stage-draft-") == std::string::npos && fs::is_directory(folder);
  }

  // A swap at any other moment is the same as one before the next request that uses the name.
  Spy::Answer before(const Request& request) {
    if (*request.name == '\0' || !story_.empty()) return {};
    const std::string used = path_behind(request.fd, request.name);
    std::string path = used;
    for (std::size_t left = split_path(request.name).size(); left > 0; --left) {
      if (is_in_reach(path) && chances_++ == turn_) {
        story_ = fmt::format("{} is a link {} op {} on {}", path, lasts_ ? "from" : "only for",
                             static_cast<int>(request.op), used);
        swap(path);
        if (!lasts_) swapped_for_ = &request;
        break;
      }
      path = parent_of(path);
    }
    return {};
  }

  void after(const Request& request) {
    if (request.op == Op::kStat && request.result == 0) {
      auto& status = *static_cast<struct statx*>(request.data);
      if (S_ISLNK(status.stx_mode) && status.stx_ino == link_inode_) status.stx_uid = kTeammate;
    }
    if (&request != swapped_for_) return;
    swapped_for_ = nullptr;
    std::error_code ignored;  // The request may have replaced or removed the link.
    if (fs::is_symlink(victim_)) fs::remove(victim_);
    fs::rename(site_ / "aside", victim_, ignored);
  }

  void swap(const std::string& path) {
    victim_ = path;
    const std::string twin = join(site_ / kBystander, name_of(path));
    imitate(path, twin);
    bystander_ = state_of(site_ / kBystander);
    std::error_code absent;
    fs::rename(path, site_ / "aside", absent);
    fs::create_symlink(twin, path);
    struct stat status{};
    ::lstat(path.c_str(), &status);
    link_inode_ = status.st_ino;
  }

  Sandbox site_;
  const int turn_;
  const bool lasts_;
  int chances_ = 0;
  std::string story_;
  std::string victim_;
  std::uint64_t link_inode_ = 0;
  const Request* swapped_for_ = nullptr;
  Sample bystander_;
  CommandResult result_;
};

std::vector<Scenario> scenarios() {
  std::vector<Scenario> all;
  for (const char* name :
       {"pull", "compress", "repair", "mend", "move", "evict", "rm", "restore", "rescue", "prune"})
    all.push_back(scenario_named(name));
  const auto put_two_trees = [](Sandbox& site) {
    for (const int seed : {1, 2}) {
      const std::string tree = site / fmt::format("work/team/{}", seed);
      put_tree(tree, {{"a.dat", noise(3000, seed)}, {"sub/b.dat", noise(3000, seed + 2)}});
      fs::permissions(tree + "/sub", fs::perms::owner_all);
    }
  };
  const auto put_own_link = [=](Sandbox& site) {
    put_two_trees(site);
    put_tree(site / "work/team/1", {{"out.dat", link_to(site / "work/team/2/sub/b.dat")}});
  };
  const auto put_copy = [=](Sandbox& site) {
    put_two_trees(site);
    ASSERT_EQ(site.run({"copy", "work:team/2", "work:team/3"}).exit_code, 0);
  };
  const auto put_deepspeed = [](Sandbox& site) {
    put_tree(site / "work/team/run", {{"global_step1/mp_rank_00_model_states.pt", noise(100)},
                                      {"latest", "global_step1"},
                                      {"zero_to_fp32.py", "# a script"}});
  };
  all.push_back({"share", put_two_trees, {"share", "work:team/1"}});
  all.push_back({"lone_file", put_two_trees, {"pull", "work:team/1/a.dat"}});
  all.push_back({"link_out", put_own_link, {"copy", "work:team/1", "fast:team/copy"}});
  all.push_back({"update", put_copy, {"copy", "work:team/1", "work:team/3", "--update"}});
  all.push_back({"rm_now", put_copy, {"rm", "work:team/3", "--now"}});
  all.push_back({"side_files", put_deepspeed, {"promote", "work:team/run", "--force"}});
  return all;
}

class ASwappedLink : public ::testing::TestWithParam<Scenario> {};

TEST_P(ASwappedLink, AtAnyRequestLeavesWhatItLeadsToUnchangedAndUncopied) {
  const Trial undisturbed(GetParam(), -1, false);
  ASSERT_EQ(undisturbed.exit_code(), 0) << undisturbed.story();
  ASSERT_GT(undisturbed.chances(), 0);
  std::mt19937 random(GTEST_FLAG_GET(random_seed));
  int swaps = 0;
  for (int turn = 0; turn < undisturbed.chances() && !HasFailure(); ++turn) {
    for (const bool lasts : {true, false}) {
      if (!is_long_form() && turn > 0 && random() % kQuickShare != 0) continue;
      const Trial trial(GetParam(), turn, lasts);
      EXPECT_THAT(trial.harm(), IsEmpty()) << trial.story();
      ++swaps;
    }
  }
  RecordProperty("swaps", swaps);
}

INSTANTIATE_TEST_SUITE_P(Scenarios, ASwappedLink, ::testing::ValuesIn(scenarios()),
                         [](const auto& test) { return test.param.name; });

}  // namespace
}  // namespace stage
