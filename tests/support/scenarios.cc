#include "support/scenarios.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <ctime>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <stdexcept>

#include "core/removal/trashed.h"
#include "io/fs/bulk_file.h"
#include "io/process/process.h"
#include "support/containers.h"
#include "support/sharded.h"

namespace stage {
namespace {

namespace fs = std::filesystem;
using ExpectedTree = Scenario::ExpectedTree;
using Broken = ScenarioRunner::BrokenPromises;
using namespace std::chrono_literals;

constexpr const char* kSettings = "home/.config/stage/config.yaml";
constexpr const char* kData = "work/data";
constexpr const char* kPulled = "fast/pretrained_models/data";
constexpr const char* kOnScratch = "scratch/pretrained_models/data";
constexpr const char* kFarData = "far:/work/data";
constexpr const char* kSave = "scratch/runs/ft/checkpoint-1";
constexpr const char* kPromoted = "work/checkpoints/ft/checkpoint-1";
constexpr const char* kOld = "work/checkpoints/scratch/old";
constexpr const char* kNew = "work/checkpoints/scratch/new";
constexpr const char* kCommonTrash = "fast/.stage/trash";
constexpr const char* kTag = "chat@prod";

Sample data(std::uint64_t seed = 1) {
  return {{"a.dat", noise(3000, seed)},
          {"empty.dat", ""},
          {"sub", kAFolder},
          {"sub/b.py", std::string(3000, 'b')},  // Its copy is also given its mtime.
          {"sub/link", link_to("../a.dat")}};
}

Sample checkpoint(int step) {
  Sample files{{"config.json", "{}"},
               {"model.safetensors", sample_safetensors({"weight" + std::to_string(step)})},
               {"trainer_state.json", fmt::format(R"({{"global_step": {}}})", step)}};
  for (const char* name : {"optimizer.pt", "scheduler.pt", "rng_state.pth", "training_args.bin"})
    files[name] = sample_torch_zip();
  return files;
}

void must_run(Sandbox& site, const std::vector<std::string>& command) {
  const CommandResult result = site.run(command);
  if (result.exit_code != 0) throw std::runtime_error("the set-up failed: " + result.err);
}

void age(const std::string& folder, std::chrono::days days) {
  const timespec time{std::time(nullptr) - std::chrono::seconds(days).count(), 0};
  for (const fs::path& path : fs::recursive_directory_iterator(folder))
    ::utimensat(AT_FDCWD, path.c_str(), std::array{time, time}.data(), AT_SYMLINK_NOFOLLOW);
}

void pull_and_let_go(Sandbox& site) {
  put_tree(site / kData, data());
  must_run(site, {"pull", "work:data"});
  erase_tree(site / "fast/.stage/holds");
}

// The item is the only copy.
void promote_data(Sandbox& site, const std::string& name, std::uint64_t seed) {
  put_tree(site / "scratch/" + name, data(seed));
  must_run(site, {"promote", "scratch:" + name});
  erase_tree(site / "scratch/" + name);
}

void fill_the_budget(Sandbox& site) {
  put_file(site / kSettings, "tiers: {fast: {budget: 9000B}}");
  pull_and_let_go(site);
  put_tree(site / "work/next", data(2));
}

std::vector<Scenario> copies() {
  static const SharedSample large(Sample{{"large.dat", noise(kPieceBytes + 5000)}});
  const auto put_data = [](Sandbox& site) { put_tree(site / kData, data()); };
  const auto stop_midway = [](Sandbox& site) {
    put_tree(site / kData, *large);
    site.spy.after = [&](const Request& request) {
      if (request.op == Op::kWrite && request.size == kPieceBytes) site.stop_reason = "told to";
    };
    site.run({"pull", "work:data", "--jobs", "1"});
    site.stop_reason.reset();
  };
  return {{"pull",
           put_data,
           {"pull", "work:data"},
           {{kData, data()}, {kPulled, data(), ExpectedTree::kAppears}}},
          {"pull_large",
           [](Sandbox& site) { put_tree(site / kData, *large); },
           {"pull", "work:data"},
           {{kData, large}, {kPulled, large, ExpectedTree::kAppears}}},
          {"resume",
           stop_midway,
           {"pull", "work:data"},
           {{kData, large}, {kPulled, large, ExpectedTree::kAppears}}},
          {"compress",
           put_data,
           {"copy", "work:data", "home:packed", "--compress"},
           {{kData, data()}, {"home/packed", data(), ExpectedTree::kAppears, true}}},
          {"update",
           [](Sandbox& site) {
             put_tree(site / kData, data(2));
             must_run(site, {"copy", "work:data", "home:copy"});
             erase_tree(site / kData);
             put_tree(site / kData, data());
           },
           {"copy", "work:data", "home:copy", "--update"},
           {{kData, data()}, {"home/copy", data(), ExpectedTree::kIsMended}}},
          {"move",
           [](Sandbox& site) { put_tree(site / kSave, checkpoint(1)); },
           {"promote", "scratch:runs/ft/checkpoint-1", "--move"},
           {{kSave, checkpoint(1), ExpectedTree::kGoes},
            {kPromoted, checkpoint(1), ExpectedTree::kAppears}}}};
}

std::vector<Scenario> repairs() {
  const auto thin_out = [](Sandbox& site) {
    pull_and_let_go(site);
    for (const char* path : {"/a.dat", "/sub"}) erase_tree(site / kPulled + path);
  };
  const auto damage = [](Sandbox& site) {
    pull_and_let_go(site);
    put_file(site / kPulled + "/a.dat", noise(3000, 9));
    erase_tree(site / kPulled + "/sub");
  };
  return {{"repair",
           damage,
           {"verify", "--repair", "fast:pretrained_models/data"},
           {{kData, data()}, {kPulled, data(), ExpectedTree::kIsMended}}},
          {"mend",
           thin_out,
           {"pull", "work:data"},
           {{kData, data()}, {kPulled, data(), ExpectedTree::kIsMended}}},
          {"restore_manifest",
           [](Sandbox& site) {
             put_tree(site / kData, data());
             must_run(site, {"pull", "work:data", "--to", "scratch"});
             for (const char* path : {"/sub", "/.stage", "/../../.stage"})
               erase_tree(site / kOnScratch + path);
           },
           {"pull", "work:data", "--to", "scratch"},
           {{kData, data()},
            {.path = kOnScratch,
             .tree = data(),
             .fate = ExpectedTree::kIsMended,
             .may_get_a_version = true}}}};
}

std::vector<Scenario> bundles() {
  const char* bundled = "work/checkpoints/scratch/data";
  const auto put_data = [](Sandbox& site) { put_tree(site / "scratch/data", data()); };
  const auto bundle = [=](Sandbox& site) {
    put_data(site);
    must_run(site, {"promote", "scratch:data", "--bundle"});
  };
  return {{.name = "bundle_and_move",
           .set_up = put_data,
           .command = {"promote", "scratch:data", "--bundle", "--move"},
           .trees = {{"scratch/data", data(), ExpectedTree::kGoes},
                     {bundled, data(), ExpectedTree::kAppears, true}},
           .thinning = 4},
          {.name = "unbundle",
           .set_up = bundle,
           .command = {"pull", std::string("./") + bundled},
           .trees = {{bundled, data(), ExpectedTree::kStays, true},
                     {kPulled, data(), ExpectedTree::kAppears}},
           .thinning = 4},
          {.name = "mend_a_bundle",
           .set_up =
               [=](Sandbox& site) {
                 bundle(site);
                 erase_tree(site / bundled + "/stage-bundle-00000.tar");
               },
           .command = {"promote", "scratch:data", "--bundle"},
           .trees = {{"scratch/data", data()}, {bundled, data(), ExpectedTree::kIsMended, true}},
           .thinning = 6}};
}

std::vector<Scenario> exports() {
  const char* save = "scratch/runs/ft/step-1";
  return {{.name = "export",
           .set_up = [=](Sandbox& site) { put_tree(site / save, small_dcp()); },
           .command = {"promote", "scratch:runs/ft/step-1", "--safetensors"},
           .trees = {{save, small_dcp()},
                     {"work/checkpoints/ft/step-1-safetensors", small_export(),
                      ExpectedTree::kAppears, false, true}},
           .thinning = 4}};
}

std::vector<Scenario> deletions() {
  const char* next = "fast/pretrained_models/next";
  const auto rewrite_the_source = [](Sandbox& site) {
    fill_the_budget(site);
    put_file(site / kData + "/a.dat", noise(3000, 3));
  };
  const auto leave_one_copy = [](Sandbox& site) {
    pull_and_let_go(site);
    erase_tree(site / kData);
  };
  const std::vector<std::string> remove{"rm", "fast:pretrained_models/data"};
  return {
      {"evict",
       fill_the_budget,
       {"pull", "work:next"},
       {{kData, data()},
        {kPulled, data(), ExpectedTree::kGoes},
        {"work/next", data(2)},
        {next, data(2), ExpectedTree::kAppears}}},
      {"keep_the_last_copy",
       rewrite_the_source,
       {"pull", "work:next"},
       {{kPulled, data()}, {"work/next", data(2)}, {next, data(2), ExpectedTree::kNeverAppears}},
       5},
      {"rm", leave_one_copy, remove, {{kPulled, data(), ExpectedTree::kGoes}}},
      {"restore",
       [=](Sandbox& site) {
         leave_one_copy(site);
         must_run(site, remove);
       },
       {"restore", "fast:pretrained_models/data"},
       {{kPulled, data(), ExpectedTree::kAppears}}}};
}

std::vector<Scenario> team_deletions() {
  const char* next = "fast/pretrained_models/next";
  const auto pull_for_all = [](Sandbox& site) {
    put_file(site / "work/stage.yaml", "tiers: {fast: {budget: 9000B}}");
    pull_and_let_go(site);
  };
  const std::vector<std::string> remove{"rm", "fast:pretrained_models/data"};
  const auto fill_the_common_trash = [=](Sandbox& site) {
    pull_for_all(site);
    must_run(site, remove);
    if (fs::is_empty(site / kCommonTrash)) throw std::runtime_error("the common trash is empty");
    put_tree(site / "work/next", data(2));
  };
  return {{.name = "rm_to_the_common_trash",
           .set_up =
               [=](Sandbox& site) {
                 pull_for_all(site);
                 erase_tree(site / kData);
               },
           .command = remove,
           .trees = {{kPulled, data(), ExpectedTree::kGoes}},
           .thinning = 2},
          {.name = "empty_the_common_trash",
           .set_up = fill_the_common_trash,
           .command = {"pull", "work:next"},
           .trees = {{kData, data()},
                     {kPulled, data(), ExpectedTree::kGoes},
                     {"work/next", data(2)},
                     {next, data(2), ExpectedTree::kAppears}},
           .thinning = 6},
          {.name = "rm_several",
           .set_up =
               [](Sandbox& site) {
                 promote_data(site, "old", 1);
                 promote_data(site, "new", 2);
               },
           .command = {"rm", std::string("./") + kOld, std::string("./") + kNew},
           .trees = {{kOld, data(1), ExpectedTree::kGoes}, {kNew, data(2), ExpectedTree::kGoes}},
           .thinning = 4},
          {.name = "rm_spare",
           .set_up = pull_and_let_go,
           .command = {"rm", "--spare", "fast:pretrained_models/data"},
           .trees = {{kData, data()}, {kPulled, data(), ExpectedTree::kGoes}},
           .thinning = 3}};
}

// The promises of a command that moves the tag. An empty `from` or `to` stands for no item.
Broken check_tag_move(Sandbox& site, const std::string& from, const std::string& to, bool is_done) {
  const CommandResult listed = site.run({"tag", "--json"});
  if (listed.exit_code != 0 || !listed.err.empty()) return {"tags are not listed: " + listed.err};
  const nlohmann::json tags = nlohmann::json::parse(listed.out).at("tags");
  const auto item_in = [&](const char* key) {
    if (tags.empty() || tags[0].at(key).is_null()) return std::string();
    return tags[0].at(key).get<std::string>().substr(site.path().size() + 1);
  };
  const std::string item = item_in("path");
  if (item != to && (is_done || item != from)) return {"the tag stands for '" + item + "'"};
  if (item.empty()) return {};
  if (item == to && item_in("from") != from) return {"the tag has forgotten where it was"};
  if (site.run({"rm", "--dry-run", site / item}).err.find("tagged") == std::string::npos)
    return {"the tag does not hold " + item};
  return {};
}

std::vector<Scenario> tag_moves() {
  const auto move = [](const char* name, const std::string& from, const std::string& to,
                       std::function<void(Sandbox&)> set_up) {
    Scenario scenario{.name = name,
                      .set_up = std::move(set_up),
                      .command = {"tag", to.empty() ? "--delete" : "./" + to, kTag},
                      .trees = {{kNew, data(2)}},
                      .thinning = 3,
                      .check = [=](Sandbox& site, bool is_done) {
                        return check_tag_move(site, from, to, is_done);
                      }};
    if (!to.empty() && !from.empty()) scenario.trees.push_back({from, data(1)});
    return scenario;
  };
  const auto put_new = [](Sandbox& site) { promote_data(site, "new", 2); };
  const auto tag_on_work = [=](Sandbox& site) {
    put_new(site);
    promote_data(site, "old", 1);
    must_run(site, {"tag", site / kOld, kTag});
  };
  const auto tag_on_fast = [=](Sandbox& site) {
    put_new(site);
    pull_and_let_go(site);
    must_run(site, {"tag", site / kPulled, kTag});
  };
  // The tag is in force in both tiers, and must not fall back to the item that it has left.
  const auto cut_a_move_short = [=](Sandbox& site) {
    tag_on_fast(site);
    must_run(site, {"tag", site / kNew, kTag});
    for (const auto& [name, text] : get_tree(site / "fast/.stage/tags")) {
      if (text.find("left_tier") != std::string::npos)
        erase_tree(site / "fast/.stage/tags/" + name);
    }
  };
  return {move("tag_first", "", kNew, put_new), move("tag_move", kOld, kNew, tag_on_work),
          move("tag_move_between_tiers", kPulled, kNew, tag_on_fast),
          move("tag_delete", kNew, "", cut_a_move_short)};
}

// The tier work has ended, and the sweep is to make `copy` of its item on `target`.
Scenario rescue_from_end(const std::string& target, const std::string& copy) {
  const auto set_up = [target](Sandbox& site) {
    put_tree(site / kSave, checkpoint(1));
    must_run(site, {"promote", "scratch:runs/ft"});
    erase_tree(site / "scratch/runs");
    if (target == "far") site.add_remote(FakeRemote::kFileSystem);
    put_file(site / kSettings, (target == "far" ? get_file(site / kSettings) : "") +
                                   "tiers: {work: {ends: 2020-06-30, rescue_to: " + target + "}}");
  };
  return {.name = "rescue_from_end_to_" + target,
          .set_up = set_up,
          .command = {"sweep"},
          .trees = {{kPromoted, checkpoint(1)}, {copy, checkpoint(1), ExpectedTree::kAppears}},
          .thinning = 15};  // Most of its requests are those of the other rescue.
}

std::vector<Scenario> sweeps() {
  const char* newest = "scratch/runs/ft/checkpoint-2";
  const auto near_the_purge = [](Sandbox& site) {
    put_tree(site / kSave, checkpoint(1));
    age(site / "scratch", std::chrono::days(35));
    put_file(site / kSettings, "tiers: {scratch: {rescue_to: [work]}}");
    must_run(site, {"track", "scratch:runs"});
  };
  const auto one_too_many = [=](Sandbox& site) {
    put_tree(site / kSave, checkpoint(1));
    age(site / "scratch", std::chrono::days(5));
    put_tree(site / newest, checkpoint(2));
    age(site / newest, std::chrono::days(3));
    must_run(site, {"track", "scratch:runs", "--keep-last", "1"});
  };
  return {rescue_from_end("fast", "fast/checkpoints/ft/checkpoint-1"),
          {"rescue",
           near_the_purge,
           {"sweep"},
           {{kSave, checkpoint(1)}, {kPromoted, checkpoint(1), ExpectedTree::kAppears}}},
          {"prune",
           one_too_many,
           {"sweep"},
           {{kSave, checkpoint(1), ExpectedTree::kGoes}, {newest, checkpoint(2)}}}};
}

// An object store can hold this tree without a manifest.
Sample plain_data(std::uint64_t seed = 1) {
  Sample files = data(seed);
  files.erase("sub/link");
  return files;
}

std::vector<Scenario> pushes() {
  const auto put_data = [](Sandbox& site) { put_tree(site / kData, data()); };
  const Sample file{{"", noise(3000)}};
  return {{"push_promote",
           put_data,
           {"promote", "work:data", "--to", "far:/work/kept"},
           {{kData, data()}, {"far:/work/kept/data", data(), ExpectedTree::kAppears}}},
          {"push_move",
           [](Sandbox& site) { put_tree(site / kSave, checkpoint(1)); },
           {"promote", "scratch:runs/ft/checkpoint-1", "--to", "far:work", "--move"},
           {{kSave, checkpoint(1), ExpectedTree::kGoes},
            {std::string("far:/") + kPromoted, checkpoint(1), ExpectedTree::kAppears}}},
          {"push_bundle",
           put_data,
           {"promote", "work:data", "--to", "far:/work/kept", "--bundle"},
           {{kData, data()}, {"far:/work/kept/data", data(), ExpectedTree::kAppears, true}}},
          {"push_copy",
           put_data,
           {"copy", "work:data", kFarData},
           {{kData, data()}, {kFarData, data(), ExpectedTree::kAppears}}},
          {.name = "push_file",
           .set_up = [=](Sandbox& site) { put_file(site / "work/a.dat", file.at("")); },
           .command = {"copy", "work:a.dat", "far:/work/a.dat"},
           .trees = {{"work/a.dat", file}, {"far:/work/a.dat", file, ExpectedTree::kAppears}},
           .renames_locally = false},
          {"push_update",
           [](Sandbox& site) {
             put_tree(site / kData, data(2));
             must_run(site, {"copy", "work:data", kFarData});
             put_file(site / kData + "/a.dat", data().at("a.dat"));
           },
           {"copy", "work:data", kFarData, "--update"},
           {{kData, data()}, {kFarData, data(), ExpectedTree::kIsMended}}}};
}

std::vector<Scenario> fetches() {
  const auto put_item = [](Sandbox& site) {
    put_tree(site / kData, data());
    must_run(site, {"pull", "work:data", "--to", "far:/work"});
    erase_tree(site / kData);
  };
  const auto put_folder = [](Sandbox& site) { site.remote->put("/work/data", plain_data()); };
  return {{"fetch_pull",
           put_item,
           {"pull", kFarData},
           {{kFarData, data()}, {kPulled, data(), ExpectedTree::kAppears}}},
          {"fetch_mend",
           [=](Sandbox& site) {
             put_item(site);
             must_run(site, {"pull", kFarData});
             erase_tree(site / kPulled + "/sub");
           },
           {"pull", kFarData},
           {{kFarData, data()}, {kPulled, data(), ExpectedTree::kIsMended}}},
          {"fetch_copy",
           put_folder,
           {"copy", kFarData, "home:copy"},
           {{kFarData, plain_data()}, {"home/copy", plain_data(), ExpectedTree::kAppears}}},
          {"fetch_update",
           [=](Sandbox& site) {
             site.remote->put("/work/data", plain_data(2));
             must_run(site, {"copy", kFarData, "home:copy"});
             put_folder(site);
           },
           {"copy", kFarData, "home:copy", "--update"},
           {{kFarData, plain_data()}, {"home/copy", plain_data(), ExpectedTree::kIsMended}}}};
}

// An object store has its links and folders only in a manifest.
Sample only_files(Sample tree) {
  std::erase_if(tree, [](const auto& entry) {
    return entry.second == kAFolder || entry.second.starts_with(link_to(""));
  });
  return tree;
}

// The entries of all trashes, except those that are marked as deleted.
std::vector<fs::path> entries_of_trashes(const Sandbox& site) {
  std::vector<fs::path> entries;
  for (const fs::path& path : fs::recursive_directory_iterator(site.path())) {
    if (path.parent_path().filename() == "trash" && fs::is_directory(fs::symlink_status(path)) &&
        !path.filename().string().starts_with("1.deleted.") &&
        fs::status(path).permissions() != fs::perms{kModeOfTheDeleted})
      entries.push_back(path);
  }
  return entries;
}

std::string first_line(const std::string& text) { return text.substr(0, text.find('\n')); }

void add(ScenarioRunner::BrokenPromises& to, const ScenarioRunner::BrokenPromises& more,
         const std::string& when) {
  for (const std::string& promise : more) to.push_back(when + ": " + promise);
}

}  // namespace

// The lists are built once, since each start of the test program asks for them many times.
std::vector<Scenario> all_scenarios() {
  static const std::vector<Scenario> kScenarios = [] {
    std::vector<Scenario> all;
    for (std::vector<Scenario> some :
         {copies(), repairs(), bundles(), exports(), deletions(), sweeps()})
      std::ranges::move(some, std::back_inserter(all));
    return all;
  }();
  return kScenarios;
}

std::vector<Scenario> team_scenarios() {
  std::vector<Scenario> all = team_deletions();
  std::ranges::move(tag_moves(), std::back_inserter(all));
  return all;
}

std::vector<Scenario> remote_scenarios() {
  static const std::vector<Scenario> kScenarios = [] {
    std::vector<Scenario> all;
    for (const FakeRemote::Kind kind : {FakeRemote::kFileSystem, FakeRemote::kObjectStore}) {
      for (const std::vector<Scenario>& some : {pushes(), fetches()}) {
        for (Scenario scenario : some) {
          scenario.name += kind == FakeRemote::kFileSystem ? "_ssh" : "_rclone";
          scenario.thinning = 5;  // Most of their local requests are those of the other scenarios.
          scenario.set_up = [kind, set_up = scenario.set_up](Sandbox& site) {
            site.add_remote(kind);
            set_up(site);
          };
          all.push_back(std::move(scenario));
        }
      }
    }
    return all;
  }();
  return kScenarios;
}

Scenario scenario_named(const std::string& name) {
  std::vector<Scenario> all = all_scenarios();
  std::ranges::move(team_scenarios(), std::back_inserter(all));
  std::ranges::move(remote_scenarios(), std::back_inserter(all));
  return *std::ranges::find(all, name, &Scenario::name);
}

Scenario rescue_to_a_remote() { return rescue_from_end("far", std::string("far:/") + kPromoted); }

Scenario rescue_beside_an_older_copy() {
  const char* newest = "scratch/runs/ft/checkpoint-2";
  const auto set_up = [=](Sandbox& site) {
    scenario_named("rescue").set_up(site);
    must_run(site, {"sweep"});
    erase_tree(site / kSave);
    put_tree(site / newest, checkpoint(2));
    age(site / newest, std::chrono::days(34));
    must_run(site, {"track", "scratch:runs", "--keep-last", "1"});
  };
  return {"rescue_beside_an_older_copy",
          set_up,
          {"sweep"},
          {{newest, checkpoint(2)},
           {"work/checkpoints/ft/checkpoint-2", checkpoint(2), ExpectedTree::kAppears}}};
}

Scenario pull_of_many_files() {
  Sample files;
  for (int i = 0; i < 260; ++i) files[fmt::format("{}.dat", i)] = noise(10, i + 1);
  const SharedSample many(std::move(files));
  return {"pull_many",
          [many](Sandbox& site) { put_tree(site / kData, *many); },
          {"pull", "work:data"},
          {{kData, many}, {kPulled, many, ExpectedTree::kAppears}}};
}

bool is_long_form() { return process_environment().contains("STAGE_LONG"); }

ScenarioRunner::ScenarioRunner(const Scenario& scenario, bool on_lustre) : scenario_(scenario) {
  site.is_lustre = on_lustre;
  scenario.set_up(site);
  if (site.remote) site.remote->save();
  disk = std::make_unique<SimulatedDisk>(site.path());
  site.spy.before = [this](Request& request) {
    disk->begin(request);
    return faults_.before ? faults_.before(request) : std::nullopt;
  };
  site.spy.after = [this](Request& request) {
    disk->end(request);
    if (faults_.after) faults_.after(request);
  };
}

CommandResult ScenarioRunner::run(
    const Spy& faults, const std::function<void(const FakeRemote::Point&)>& at_each_point) {
  disk->start_over();
  if (site.remote) {
    site.remote->restore();
    site.remote->at_each_point = at_each_point;
  }
  site.clock_offset = 0h;
  faults_ = faults;
  CommandResult result = site.run(scenario_.command);
  printed_ = first_line(result.out);
  faults_ = {};
  if (site.remote) site.remote->at_each_point = {};
  site.stop_reason.reset();
  site.clock_offset = 1h;  // Or each rerun would wait some seconds on a claim that lost its text.
  return result;
}

// In an object store, an item appears with its manifest.
bool ScenarioRunner::is_there(const ExpectedTree& expected) const {
  if (!expected.is_remote()) return path_exists(site / expected.path);
  const bool needs_manifest = site.remote->kind == FakeRemote::kObjectStore &&
                              expected.fate == ExpectedTree::kAppears &&
                              !(*expected.tree).contains("");
  return site.remote->find(expected.remote_path() +
                           (needs_manifest ? "/.stage/manifest.jsonl" : "")) != nullptr;
}

bool ScenarioRunner::is_whole(const ExpectedTree& expected) {
  if (!is_there(expected)) return false;
  if (expected.is_remote() && !expected.is_packed) {
    const Sample found = site.remote->get(expected.remote_path());
    return site.remote->kind == FakeRemote::kFileSystem
               ? found == *expected.tree
               : only_files(found) == only_files(*expected.tree);
  }
  if ((*expected.tree).contains(""))
    return get_file(site / expected.path) == (*expected.tree).at("");
  if (!expected.is_packed) return get_tree(site / expected.path) == *expected.tree;
  erase_tree(site / "local/unpacked");
  const std::string place = expected.is_remote() ? expected.path : site / expected.path;
  return site.run({"copy", place, "local:unpacked"}).exit_code == 0 &&
         get_tree(site / "local/unpacked") == *expected.tree;
}

bool ScenarioRunner::got_a_version(const ExpectedTree& expected) const {
  return expected.may_get_a_version && printed_.starts_with(site / expected.path + "@");
}

ScenarioRunner::BrokenPromises ScenarioRunner::check(bool is_done) {
  BrokenPromises broken = scenario_.check ? scenario_.check(site, is_done) : BrokenPromises();
  std::map<Sample, bool> survives;
  for (const ExpectedTree& expected : scenario_.trees) {
    const bool exists = is_there(expected);
    const bool whole = is_whole(expected);
    if (exists && !whole && expected.fate != ExpectedTree::kIsMended)
      broken.push_back(expected.path + " is there, and not whole");
    if (!exists &&
        (expected.fate == ExpectedTree::kStays || expected.fate == ExpectedTree::kIsMended))
      broken.push_back(expected.path + " has gone");
    survives[*expected.tree] = survives[*expected.tree] || whole;
  }
  for (const fs::path& entry : entries_of_trashes(site)) {
    const auto same = survives.find(get_tree(entry));
    if (same == survives.end()) {
      broken.push_back(entry.string() + " could be put back, and is not whole");
    } else {
      same->second = true;
    }
  }
  for (const ExpectedTree& expected : scenario_.trees) {
    if (!survives[*expected.tree] && !expected.is_derived)
      broken.push_back("no copy is left of " + expected.path);
  }
  return broken;
}

ScenarioRunner::BrokenPromises ScenarioRunner::check_end() {
  BrokenPromises broken = check(true);
  for (ExpectedTree expected : scenario_.trees) {
    if (got_a_version(expected)) expected.path += printed_.substr(printed_.rfind('@'));
    const std::string path = expected.is_remote() ? expected.path : site / expected.path;
    if (expected.fate == ExpectedTree::kGoes || expected.fate == ExpectedTree::kNeverAppears) {
      if (is_there(expected)) broken.push_back(expected.path + " is there");
    } else if (!is_whole(expected)) {
      broken.push_back(expected.path + " is not whole");
    } else if (expected.fate != ExpectedTree::kStays && !(*expected.tree).contains("") &&
               site.run({"verify", path}).exit_code != 0) {
      broken.push_back(expected.path + " does not verify");
    }
  }
  return broken;
}

ScenarioRunner::BrokenPromises ScenarioRunner::check_rerun() {
  const CommandResult rerun = site.run(scenario_.command);
  printed_ = first_line(rerun.out);
  BrokenPromises broken;
  // What is no longer there cannot be moved, removed or restored again.
  if (rerun.exit_code != scenario_.exit_code && rerun.exit_code != 3)
    broken.push_back(fmt::format("the rerun is exit {}: {}", rerun.exit_code, rerun.err));
  if (disk->is_following() && rerun.exit_code == 0)
    disk->cut_power(disk->now(), [] { return false; });
  add(broken, check_end(), "after the rerun");
  const CommandResult sweep = site.run({"sweep"});
  if (sweep.exit_code != 0) broken.push_back("the next sweep fails: " + sweep.err);
  add(broken, check_any_moment(), "after the next sweep");
  return broken;
}

}  // namespace stage
