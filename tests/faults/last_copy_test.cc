// Spoils the copy that a deletion relies on, before each request in turn.

#include <gmock/gmock.h>
#include <sys/stat.h>

#include <filesystem>
#include <fstream>
#include <random>
#include <set>
#include <thread>

#include "io/base/path.h"
#include "support/scenarios.h"

namespace stage {
namespace {

using ::testing::IsEmpty;

constexpr unsigned kQuickShare = 20;

// A command that deletes data because another copy exists. `stand_in` is a file of that other copy.
// Once the test has spoiled the file, the data must stay.
struct Deletion {
  Scenario scenario;
  std::string stand_in;
};

void PrintTo(const Deletion& deletion, std::ostream* out) { *out << deletion.scenario.name; }

Deletion emptying_for_room() {
  Scenario scenario = scenario_named("evict");
  scenario.name = "empty";
  scenario.set_up = [set_up = scenario.set_up](Sandbox& site) {
    set_up(site);
    ASSERT_EQ(site.run({"rm", "fast:pretrained_models/data"}).exit_code, 0);
  };
  return {scenario, "work/data/a.dat"};
}

Deletion pruning_with_no_trash() {
  Scenario scenario = scenario_named("prune");
  scenario.set_up = [set_up = scenario.set_up](Sandbox& site) {
    put_file(site / "home/.config/stage/config.yaml", "tiers: {scratch: {keep_trash: 0s}}");
    set_up(site);
  };
  return {scenario, "scratch/runs/ft/checkpoint-2/model.safetensors"};
}

Deletion eviction_of_a_lone_file() {
  Scenario scenario = scenario_named("evict");
  scenario.name = "evict_a_lone_file";
  const Sample item{{"a.dat", noise(6000)}};
  scenario.set_up = [item](Sandbox& site) {
    put_file(site / "home/.config/stage/config.yaml", "tiers: {fast: {budget: 9000B}}");
    put_tree(site / "work/data", item);
    put_file(site / "work/next/b.dat", noise(6000, 2));
    ASSERT_EQ(site.run({"pull", "work:data/a.dat", "--as", "data"}).exit_code, 0);
    erase_tree(site / "fast/.stage/holds");
  };
  scenario.trees = {{"fast/pretrained_models/data", item, Scenario::ExpectedTree::kGoes}};
  return {scenario, "work/data/a.dat"};
}

void overwrite(const std::string& file) {
  namespace fs = std::filesystem;
  const std::string other_bytes = noise(fs::file_size(file), 7);
  fs::permissions(file, fs::perms::owner_write, fs::perm_options::add);
  std::ofstream(file, std::ios::binary) << other_bytes;
}

bool reads(const Request& request, const std::string& file) {
  return request.op == Op::kStat && path_behind(request.fd, request.name) == file;
}

bool moves_to_trash(const Request& request) {
  return request.op == Op::kRename && name_of(path_behind(request.other_fd)) == "trash";
}

class TheLastCopy : public ::testing::TestWithParam<Deletion> {};

// No check can find damage that is done after it. So this spoils the other copy only up to the
// rename into the trash or, for data that lies in the trash already, up to the end of the plan.
TEST_P(TheLastCopy, StaysIfItsStandInIsSpoiledBeforeTheDeletion) {
  Scenario scenario = GetParam().scenario;
  std::erase_if(scenario.trees,
                [](const auto& expected) { return expected.fate != expected.kGoes; });
  ScenarioRunner runner(scenario, true);
  const std::string stand_in = runner.site / GetParam().stand_in;

  int requests = 0;
  std::vector<int> looks;
  std::vector<int> renames;
  runner.run({.before = [&](const Request& request) {
    if (reads(request, stand_in)) looks.push_back(requests);
    if (moves_to_trash(request)) renames.push_back(requests);
    ++requests;
    return std::nullopt;
  }});
  ASSERT_FALSE(renames.empty() || looks.empty());
  const int last_turn =
      scenario.name.starts_with("empty") ? looks[looks.size() / 2] : renames.front();

  std::mt19937 random(GTEST_FLAG_GET(random_seed));
  int spoiled = 0;
  for (int turn = last_turn; turn >= 0 && !HasFailure(); --turn) {
    if (!is_long_form() && turn > 0 && turn < last_turn && random() % kQuickShare != 0) continue;
    bool has_spoiled = false;
    const CommandResult result = runner.run({.before = [&, left = turn](Request&) mutable {
      if (left-- == 0 && path_exists(stand_in)) {
        overwrite(stand_in);
        has_spoiled = true;
      }
      return std::nullopt;
    }});
    if (!has_spoiled) continue;
    ++spoiled;
    EXPECT_THAT(runner.check_any_moment(), IsEmpty()) << "turn " << turn << ": " << result.err;
  }
  EXPECT_GT(spoiled, 0);
  RecordProperty("spoiled", spoiled);
}

// The other copy may have been written a moment ago, by a program that does not sync.
TEST_P(TheLastCopy, GoesOnlyOnceItsStandInIsDurable) {
  ScenarioRunner runner(GetParam().scenario, true);
  std::set<std::string> synced;
  bool is_deleting = false;
  runner.run({.after = [&](const Request& request) {
    if (request.op == Op::kRename && std::string_view(request.other_name).starts_with("1.deleted."))
      is_deleting = true;
    if (request.op == Op::kSync && !is_deleting) synced.insert(path_behind(request.fd));
  }});
  ASSERT_TRUE(is_deleting);
  for (std::string path = GetParam().stand_in; !path.empty(); path = parent_of(path))
    EXPECT_THAT(synced, ::testing::Contains(runner.site / path));
}

INSTANTIATE_TEST_SUITE_P(
    Deletions, TheLastCopy,
    ::testing::Values(Deletion{scenario_named("evict"), "work/data/a.dat"}, emptying_for_room(),
                      eviction_of_a_lone_file(), pruning_with_no_trash(),
                      Deletion{scenario_named("rm_spare"), "work/data/a.dat"},
                      Deletion{scenario_named("empty_the_common_trash"), "work/data/a.dat"},
                      Deletion{scenario_named("move"),
                               "work/checkpoints/ft/checkpoint-1/config.json"}),
    ::testing::PrintToStringParamName());

// Once the copy is published, the trainer appends to the save, or someone puts a new file there.
TEST(TheLastCopyOfANewWrite, SurvivesAMove) {
  const Scenario move = scenario_named("move");
  ScenarioRunner runner(move, true);
  const std::string save = runner.site / move.trees.front().path;
  std::mt19937 random(GTEST_FLAG_GET(random_seed));
  int requests = 0;
  int published_at = 0;
  runner.run({.after = [&](const Request&) {
    ++requests;
    if (!path_exists(runner.site / move.trees.back().path)) published_at = requests;
  }});

  int writes = 0;
  for (const char* name : {"config.json", ".stage-draft-notes"}) {
    for (int turn = requests; turn > published_at && !HasFailure(); --turn) {
      if (!is_long_form() && random() % kQuickShare != 0) continue;
      Sample written;
      const CommandResult result = runner.run({.before = [&, left = turn](Request&) mutable {
        if (left-- == 0 && path_exists(save)) {
          std::ofstream(join(save, name), std::ios::app) << "\n";
          written = get_tree(save);
        }
        return std::nullopt;
      }});
      if (written.empty()) continue;
      ++writes;
      EXPECT_TRUE(path_exists(save) && get_tree(save) == written)
          << name << " at turn " << turn << ": " << result.err;
    }
  }
  EXPECT_GT(writes, 0);
  RecordProperty("writes", writes);
}

// Shows times in whole seconds, as Lustre does, and undoes the sandbox's ageing of the ctime. There
// is then a tick to wait for.
void show_whole_seconds(const Request& request) {
  if (request.op != Op::kStat) return;
  struct statx& status = *static_cast<struct statx*>(request.data);
  status.stx_ctime.tv_sec += Sandbox::kCtimeAgeSeconds;
  status.stx_ctime.tv_nsec = status.stx_mtime.tv_nsec = 0;
}

// A sweep that does not wait plans and acts within the second in which the saves were written.
// Returns whether the older save stays if `save` is spoiled just before the first `moment`.
bool stays_if_spoiled(const std::string& save, const std::function<bool(const Request&)>& moment) {
  using std::chrono::system_clock;
  const Scenario prune = scenario_named("prune");
  Sandbox site;
  prune.set_up(site);
  std::this_thread::sleep_until(std::chrono::ceil<std::chrono::seconds>(system_clock::now()) +
                                std::chrono::milliseconds(20));
  for (const Scenario::ExpectedTree& expected : prune.trees) {
    erase_tree(site / expected.path);
    put_tree(site / expected.path, *expected.tree);
  }
  bool is_spoiled = false;
  site.spy.after = show_whole_seconds;
  site.spy.before = [&](const Request& request) {
    if (!is_spoiled && moment(request)) {
      is_spoiled = true;
      overwrite(site / ("scratch/runs/ft/" + save + "/model.safetensors"));
    }
    return std::nullopt;
  };
  const CommandResult result = site.run(prune.command);
  EXPECT_TRUE(is_spoiled) << result.err;
  return path_exists(site / prune.trees.front().path);
}

TEST(AFreshSave, IsNotPrunedIfItIsRewrittenOnItsWayOut) {
  EXPECT_TRUE(stays_if_spoiled("checkpoint-1", moves_to_trash));
}

TEST(AFreshSave, IsNotPrunedIfItsStandInIsSpoiledOnceItHasBeenJudged) {
  EXPECT_TRUE(stays_if_spoiled("checkpoint-2", [](const Request& request) {
    return request.op == Op::kClose &&
           path_behind(request.fd).ends_with("checkpoint-2/model.safetensors");
  }));
}

TEST(ALastCopyInTheTrash, HasItsWholeTermWhateverTheNodesClocksSay) {
  using namespace std::chrono_literals;
  for (const auto& [at_removal, at_sweep] : {std::pair(-240h, 0h), std::pair(0h, 240h)}) {
    const Scenario remove = scenario_named("rm");
    ScenarioRunner runner(remove, true);
    runner.site.clock_offset = at_removal;
    ASSERT_EQ(runner.site.run(remove.command).exit_code, 0);
    runner.site.clock_offset = at_sweep;
    ASSERT_EQ(runner.site.run({"sweep"}).exit_code, 0);
    EXPECT_THAT(runner.check_any_moment(), IsEmpty());
  }
}

TEST(AFreshDraft, IsNotClearedByANodeWhoseClockIsAhead) {
  const Scenario resume = scenario_named("resume");
  ScenarioRunner runner(resume, true);
  runner.site.clock_offset = std::chrono::days(50);
  EXPECT_THAT(runner.site.run({"sweep"}).out, ::testing::Not(::testing::HasSubstr("clear ")));
}

}  // namespace
}  // namespace stage
