// Shows that each sync is needed. tests/mutation takes them out one by one, and expects a test to
// fail.

#include <fcntl.h>
#include <gmock/gmock.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <random>
#include <set>

#include "io/base/path.h"
#include "support/scenarios.h"

namespace stage {
namespace {

using ::testing::Contains;
using ::testing::IsEmpty;
using Words = std::vector<std::string>;

constexpr unsigned kQuickShare = 10;

const Sample kTree{{"a.dat", "first"}, {"one", kAFolder},       {"one/link", link_to("../a.dat")},
                   {"two", kAFolder},  {"two/b.dat", "second"}, {"two/link", link_to("../a.dat")}};

bool has(const std::string& text, const char* part) { return text.find(part) != std::string::npos; }

// A scenario whose only promise is that its command's work is durable. Its work:data holds kTree
// and `files`.
Scenario durability_scenario(std::string name, const std::vector<Words>& earlier, Words command,
                             const Sample& files = {}, const Words& lost = {}) {
  const auto set_up = [=](Sandbox& site) {
    put_tree(site / "work/data", kTree);
    put_tree(site.path(), files);
    for (const Words& words : earlier) ASSERT_EQ(site.run(words).exit_code, 0);
    for (const std::string& path : lost) erase_tree(site / path);
  };
  return {std::move(name), set_up, std::move(command), {{"work/data", kTree}}};
}

Scenario removal_with_no_trash_yet() {
  Scenario scenario = scenario_named("rm");
  scenario.name = "rm_with_no_trash_yet";
  scenario.set_up = [set_up = scenario.set_up](Sandbox& site) {
    set_up(site);
    erase_tree(site / "fast/.stage/user-" + std::to_string(::geteuid()) + "/trash");
  };
  return scenario;
}

Scenario second_removal_to_the_common_trash() {
  Scenario scenario = scenario_named("rm_to_the_common_trash");
  scenario.name = "rm_to_the_common_trash_again";
  scenario.set_up = [set_up = scenario.set_up, remove = scenario.command](Sandbox& site) {
    set_up(site);
    ASSERT_EQ(site.run(remove).exit_code, 0);
    ASSERT_EQ(site.run({"restore", remove.back()}).exit_code, 0);
  };
  return scenario;
}

std::vector<Scenario> scenarios_with_syncs() {
  const std::string item = "fast/pretrained_models/data";
  const std::string long_name(200, 'n');
  const Words pull{"pull", "work:data"};
  const Words copy{"copy", "work:data", "home:copy"};
  const Words update{"copy", "work:data", "home:copy", "--update"};
  const Sample plain{{"work/plain/sub/a.dat", "first"}, {"work/plain/sub/b.dat", "second"}};
  std::vector<Scenario> all{
      durability_scenario("pin", {}, {"pin", "work:data"}),
      durability_scenario("unpin", {{"pin", "work:data"}}, {"unpin", "work:data"}),
      durability_scenario("track", {}, {"track", "work:data"}),
      durability_scenario("untrack", {{"track", "work:data"}}, {"untrack", "work:data"}),
      durability_scenario("copy", {}, copy),
      durability_scenario("copy_a_file", {}, {"copy", "work:data/a.dat", "home:a.dat"}),
      durability_scenario("copy_in_place", {}, copy, {{"home/copy/.stage-draft-other", kAFolder}}),
      durability_scenario("update_a_folder", {}, update, {{"home/copy/a.dat", "other"}}),
      durability_scenario("repair_links", {pull}, {"verify", "--repair", "./" + item}, {},
                          {item + "/one/link", item + "/two/link"}),
      durability_scenario("mend_links", {pull}, pull, {}, {item + "/one/link", item + "/two/link"}),
      durability_scenario("mend_files", {{"pull", "work:plain"}}, {"pull", "work:plain"}, plain,
                          {"fast/pretrained_models/plain/sub/a.dat"}),
      durability_scenario("mend_a_manifest", {pull}, pull, {}, {item + "/.stage/manifest.jsonl"}),
      // With the tiers' state in place, no other sync covers for a missing one.
      durability_scenario("copy_into_a_new_folder", {copy}, {"copy", "work:data", "home:new/copy"}),
      durability_scenario("track_after_a_sweep", {{"sweep"}}, {"track", "work:data"}),
      removal_with_no_trash_yet(), second_removal_to_the_common_trash(),
      durability_scenario("rm_now", {pull}, {"rm", "--now", "./" + item}),
      durability_scenario("rm_a_long_name", {{"pull", "work:data", "--as", long_name}},
                          {"rm", "fast:pretrained_models/" + long_name})};
  std::ranges::move(all_scenarios(), std::back_inserter(all));
  std::ranges::move(team_scenarios(), std::back_inserter(all));
  return all;
}

// The site's files, without caches, claims, drafts and whatever is being deleted.
Sample lasting_part_of(const Sandbox& site) {
  Sample tree = get_tree(site.path());
  std::erase_if(tree, [](const auto& entry) {
    const auto& [path, bytes] = entry;
    const bool is_state = has(path, "/.stage") || has(path, "/.local");
    return (is_state && bytes == kAFolder) || has(path, "/.stage-") || has(path, "/.new-") ||
           has(path, "/.stage/space/") || has(path, "/1.deleted.") || path.ends_with(".old") ||
           has(path, "/settled/") || has(path, "~1~");
  });
  return tree;
}

Words paths_that_a_cut_changes(ScenarioRunner& runner) {
  const Sample before = lasting_part_of(runner.site);
  runner.disk->cut_power(runner.disk->now(), [] { return false; });
  const Sample after = lasting_part_of(runner.site);
  Sample changed;
  std::ranges::set_symmetric_difference(before, after, std::inserter(changed, changed.end()));
  Words paths;
  for (const auto& [path, bytes] : changed)
    paths.push_back(has(bytes, "term_seconds") ? "a lease" : path);
  return paths;
}

// Whether a killed command may lose the file `path`. At worst, data then stays longer, or is read
// or marked again.
bool is_harmless_to_lose(const std::string& path) {
  const bool is_record_of_a_copy = path.starts_with("home/.stage/items/");
  return path == "a lease" || is_record_of_a_copy || has(path, "/stamps") || has(path, "/trash/") ||
         has(path, "stage/history/") || has(path, "/stage/runs/") ||
         has(path, "/storage/mark.json") || has(path, "/stage/updates/") ||
         has(path, "/stage/clusters/");
}

bool changes_names(const Request& request) {
  return request.op == Op::kRename || request.op == Op::kLink || request.op == Op::kRemove ||
         request.op == Op::kMakeFolder || request.op == Op::kMakeSymlink ||
         (request.op == Op::kOpen && (request.flags & O_CREAT) != 0);
}

class Syncs : public ::testing::TestWithParam<Scenario> {};

TEST_P(Syncs, LeaveNothingForAPowerCutToChangeAfterTheEnd) {
  ScenarioRunner runner(GetParam(), true);
  const CommandResult result = runner.run();
  ASSERT_EQ(result.exit_code, GetParam().exit_code) << result.err;
  EXPECT_THAT(paths_that_a_cut_changes(runner), IsEmpty());
}

// The simulated disk renames whole, but POSIX does not say so of a power cut.
TEST_P(Syncs, FollowARenameInTheTrashAtOnceAndTheNewNameFirst) {
  ScenarioRunner runner(GetParam(), true);
  Words owed;
  runner.run({.after = [&](const Request& request) {
    if (request.op == Op::kSync && !owed.empty()) {
      EXPECT_EQ(path_behind(request.fd), owed.front());
      owed.erase(owed.begin());
    }
    if (!changes_names(request) || request.result < 0) return;
    EXPECT_THAT(owed, IsEmpty());
    if (request.op == Op::kMakeSymlink && name_of(path_behind(request.fd)) == "trash")
      owed = {path_behind(request.fd)};
    if (request.op != Op::kRename) return;
    const std::string from = path_behind(request.fd);
    const std::string to = path_behind(request.other_fd);
    if (name_of(from) == "trash" || name_of(to) == "trash")
      owed = from == to ? Words{to} : Words{to, from};
  }});
  EXPECT_THAT(owed, IsEmpty());
}

// A command that was killed may have made the trash, and left its name in the cache.
TEST_P(Syncs, FollowTheTrashToItsNameBeforeAnythingIsKeptThere) {
  ScenarioRunner runner(GetParam(), true);
  std::set<std::string> synced;
  runner.run({.after = [&](const Request& request) {
    if (request.op == Op::kSync) synced.insert(path_behind(request.fd));
    if (request.op != Op::kRename || has(request.other_name, "1.deleted.")) return;
    const std::string to = path_behind(request.other_fd);
    if (name_of(to) != "trash" || path_behind(request.fd) == to) return;
    EXPECT_THAT(synced, Contains(parent_of(to)));
  }});
}

TEST_P(Syncs, ThatAKilledCommandLeftOutAreMadeByTheRerun) {
  std::mt19937 random(GTEST_FLAG_GET(random_seed));
  ScenarioRunner runner(GetParam(), true);
  int steps = 0;
  int last_step = INT_MAX;
  const Spy killer{.before = [&](const Request& request) -> Spy::Answer {
    if (request.op == Op::kSync || request.op == Op::kRename) ++steps;
    if (steps > last_step && request.op != Op::kCompute) return -EIO;
    return {};
  }};
  runner.run(killer);
  const bool tries_all =
      is_long_form() || GetParam().command.front() == "tag";  // It has few steps.
  // The last steps of this rescue publish a copy that the rerun finds by its content alone.
  const bool is_from_end = GetParam().name == "rescue_from_end_to_fast";
  const int always_from = is_from_end ? steps - 12 : steps;
  int kills = 0;
  for (int left = steps; left-- > 0 && !HasFailure();) {
    if (!tries_all && left < always_from && random() % kQuickShare != 0) continue;
    ++kills;
    steps = 0;
    last_step = left;
    runner.run(killer);
    // What is no longer there cannot be moved, removed or restored again.
    if (runner.site.run(GetParam().command).exit_code != 0) continue;
    Words changed = paths_that_a_cut_changes(runner);
    std::erase_if(changed, is_harmless_to_lose);
    // An anchor that comes back only marks a file that is no longer pinned, or a run that is gone.
    if (GetParam().name == "unpin" || is_from_end)
      std::erase_if(changed, [](const std::string& path) { return has(path, "/stage/anchors/"); });
    // The rerun finds the first item gone. A record of it that comes back only keeps its name
    // taken.
    if (GetParam().name == "rm_several")
      std::erase_if(changed, [](const std::string& path) { return has(path, "/.stage/items/"); });
    EXPECT_THAT(changed, IsEmpty()) << "killed after step " << left;
    EXPECT_THAT(runner.check_end(), IsEmpty()) << "killed after step " << left;
  }
  RecordProperty("kills", kills);
}

INSTANTIATE_TEST_SUITE_P(Commands, Syncs, ::testing::ValuesIn(scenarios_with_syncs()),
                         ::testing::PrintToStringParamName());

TEST(OtherSyncs, MakeACopyDurableThatAnotherProgramLeftInTheCache) {
  for (const Scenario& scenario :
       {durability_scenario("tree", {}, {"copy", "work:data", "home:copy", "--update"},
                            {{"home/copy/a.dat", "other"}}),
        durability_scenario("file", {}, {"copy", "work:data/a.dat", "home:a.dat"})}) {
    ScenarioRunner runner(scenario, true);
    runner.disk->ignores_sync = [](const std::string&) { return true; };
    ASSERT_EQ(runner.run().exit_code, 0);
    runner.disk->ignores_sync = nullptr;
    ASSERT_EQ(runner.site.run(scenario.command).exit_code, 0);
    EXPECT_THAT(paths_that_a_cut_changes(runner), IsEmpty()) << scenario.name;
  }
}

TEST(OtherSyncs, MakeARecordDurableThatIsFoundAsWanted) {
  const std::pair<Scenario, const char*> unsynced_folders[] = {
      {durability_scenario("track", {}, {"track", "work:data"}), "/stage/clusters"},
      {scenario_named("tag_first"), "/work/.stage"}};
  for (const auto& [scenario, folder] : unsynced_folders) {
    ScenarioRunner runner(scenario, true);
    runner.disk->ignores_sync = [end = folder](const std::string& path) {
      return path.ends_with(end);
    };
    ASSERT_EQ(runner.run().exit_code, 0);
    runner.disk->ignores_sync = nullptr;
    ASSERT_EQ(runner.site.run(scenario.command).exit_code, 0);
    EXPECT_THAT(paths_that_a_cut_changes(runner), IsEmpty()) << scenario.name;
  }
}

TEST(OtherSyncs, KeepTheWayToTheTrashOfAFolderWithItsOwnProject) {
  const Scenario removal = scenario_named("rm");
  ScenarioRunner runner(removal, true);
  const std::string top = runner.site / "fast/pretrained_models";
  const Spy projects{.before = [&](const Request& request) -> Spy::Answer {
    if (request.op != Op::kGetProject) return {};
    return is_within(path_behind(request.fd), top) ? 7 : 0;
  }};
  ASSERT_EQ(runner.run(projects).exit_code, 0);
  ASSERT_TRUE(path_exists(top + "/.stage-user-" + std::to_string(::geteuid())));
  runner.disk->cut_power(runner.disk->now(), [] { return false; });
  EXPECT_EQ(runner.site.run({"restore", top + "/data"}).exit_code, 0);
}

// Whether `command` makes a change that `is_meant` accepts, and syncs that folder before it changes
// any further name.
bool syncs_at_once(Sandbox& site, const Words& command,
                   const std::function<bool(const Request&)>& is_meant) {
  std::optional<std::string> owed;
  std::optional<bool> is_in_time;
  site.spy.after = [&](const Request& request) {
    if (is_in_time || request.result < 0) return;
    if (!owed) {
      if (is_meant(request)) owed = path_behind(request.fd);
    } else if (request.op == Op::kSync && path_behind(request.fd) == *owed) {
      is_in_time = true;
    } else if (changes_names(request)) {
      is_in_time = false;
    }
  };
  EXPECT_EQ(site.run(command).exit_code, 0);
  site.spy = {};
  return is_in_time.value_or(false);
}

TEST(OtherSyncs, SaveAnEditedResultBeforeARepairTakesItsName) {
  Sandbox site;
  const std::string item = site / "fast/pretrained_models/data";
  put_tree(site / "work/data", {{"a.dat", "first"}, {"results.txt", "old"}});
  ASSERT_EQ(site.run({"pull", "work:data"}).exit_code, 0);
  erase_tree(item + "/results.txt");
  put_file(item + "/results.txt", "written again");
  EXPECT_TRUE(syncs_at_once(site, {"verify", "--repair", item}, [](const Request& request) {
    return request.op == Op::kRename && has(request.other_name, ".edited");
  }));
}

TEST(OtherSyncs, CloseAManifestBeforeItListsAPrivateFile) {
  Sandbox site;
  const Words update{"copy", "work:data", "home:copy", "--update"};
  put_file(site / "work/data/open.dat", "first");
  ASSERT_EQ(::chmod(site.path().c_str(), 0755), 0);
  ASSERT_EQ(site.run(update).exit_code, 0);
  put_file(site / "work/data/private/closed.dat", "second");
  ASSERT_EQ(::chmod((site / "work/data/private").c_str(), 0700), 0);
  EXPECT_TRUE(syncs_at_once(site, update, [&](const Request& request) {
    return request.op == Op::kSetMode && path_behind(request.fd) == site / "home/copy/.stage";
  }));
}

// Acts like a pull that was killed just after it had published. Returns the item's folder.
std::string pull_without_syncing_the_name(ScenarioRunner& runner) {
  std::string folder = runner.site / "fast/pretrained_models";
  runner.disk->ignores_sync = [&](const std::string& path) { return path == folder; };
  EXPECT_EQ(runner.run().exit_code, 0);
  runner.disk->ignores_sync = nullptr;
  return folder;
}

TEST(OtherSyncs, MakeAnItemDurableThatGetsItsManifestBack) {
  const Scenario pull = scenario_named("pull");
  ScenarioRunner runner(pull, true);
  const std::string folder = pull_without_syncing_the_name(runner);
  erase_tree(folder + "/data/.stage/manifest.jsonl");
  EXPECT_EQ(runner.site.run(pull.command).out, folder + "/data\n");
  EXPECT_THAT(paths_that_a_cut_changes(runner), IsEmpty());
}

TEST(OtherSyncs, MakeTheItemDurableThatWonARaceAndWasKilled) {
  const Scenario pull = scenario_named("pull");
  ScenarioRunner runner(pull, true);
  const std::string folder = pull_without_syncing_the_name(runner);
  // The loser does not see it until it has filled a draft of its own.
  const Spy follow = runner.site.spy;
  runner.site.spy.after = [&](Request& request) {
    follow.after(request);
    if (request.op == Op::kList && path_behind(request.fd) == folder) request.result = 0;
  };
  EXPECT_EQ(runner.site.run(pull.command).out, folder + "/data\n");
  runner.site.spy = follow;
  EXPECT_THAT(paths_that_a_cut_changes(runner), IsEmpty());
}

// NFS shows a write to other nodes only once it has been sent. On Lustre a sync would only cost.
TEST(OtherSyncs, SendAHeartbeatToOtherNodesOnNfsAlone) {
  for (const bool is_nfs : {true, false}) {
    const Scenario pull = scenario_named("pull");
    ScenarioRunner runner(pull, true);
    std::size_t syncs = 0;
    runner.run({.after = [&](const Request& request) {
      if (is_nfs && request.op == Op::kStatFileSystem)
        static_cast<struct statfs*>(request.data)->f_type = NFS_SUPER_MAGIC;
      syncs += request.op == Op::kSync && has(path_behind(request.fd), ".stage-claim-") ? 1 : 0;
    }});
    EXPECT_EQ(syncs > 0, is_nfs);
  }
}

}  // namespace
}  // namespace stage
