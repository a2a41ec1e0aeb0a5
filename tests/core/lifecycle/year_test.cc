// A year on a cluster: runs that crash and restart, a purge that takes files one by one, quotas
// that shrink, and nights without a sweep. The test keeps its own account of what must survive.
//
// $STAGE_SEEDS sets the number of seeds.

#include <fmt/format.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <deque>
#include <nlohmann/json.hpp>
#include <random>
#include <set>

#include "io/path.h"
#include "io/process.h"
#include "support/cluster.h"
#include "support/containers.h"

namespace stage {
namespace {

using nlohmann::json;
using std::chrono::days;
using std::chrono::hours;
using ::testing::Contains;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

constexpr int kUsers = 3;
constexpr int kModels = 6;
constexpr days kPurgeAfter{40};
constexpr days kLeastNotice{2};
constexpr int kMostMissedNights = 4;
constexpr std::int64_t kKeepEvery = 10;
constexpr std::uint64_t kUnit = 20'000;  // About the size of a checkpoint, and of a model.

// A whole checkpoint, or a file of results.
struct Datum {
  std::string folder;
  std::string name;
  Sample files;  // By their paths from `folder`.
  std::int64_t step = 0;
  double loss = 0;
  bool is_pinned = false;
  bool is_lost = false;
  Time leased;

  std::string path() const { return join(folder, name); }
};

struct TrainingRun {
  std::string path;
  std::deque<Datum> saves;
  int days_left = 0;
  bool has_crashed = false;
};

struct Member {
  int id = 0;
  std::size_t keep_last = 0;
  std::deque<TrainingRun> runs;
  std::deque<Datum> results;
  int missed_nights = 0;
  int days_away = 0;
};

class Year {
 public:
  explicit Year(unsigned seed) : random_(seed) {}

  // Ends early at a fault that has `awaited` in it.
  void live(const std::string& awaited = "") {
    set_up();
    for (day_ = 0; day_ < 365 && !::testing::Value(faults, Contains(HasSubstr(awaited))); ++day_) {
      if (one_in(25)) change_limits();
      for (Member& member : members_) work(member);
      cluster.now += hours(14);
      for (Member& member : members_) night(member);
      for (const auto& [path, time] : pulled_) {
        if (time > cluster.now - days(1) && !path_exists(path))
          fault(path + " was evicted under its lease");
      }
      cluster.now += hours(10);
      purge();
      for (Member& member : members_) check_survival(member);
    }
  }

  Cluster cluster{kUsers};
  std::vector<std::string> faults;
  std::map<std::string, int> events;

 private:
  std::uint64_t below(std::uint64_t bound) { return random_() % bound; }
  bool one_in(std::uint64_t count) { return below(count) == 0; }
  void fault(const std::string& what) { faults.push_back(fmt::format("day {}: {}", day_, what)); }

  void must_run(const Member& member, const std::vector<std::string>& words) {
    const CommandResult result = cluster.run(member.id, words);
    if (result.exit_code != 0) fault(words.front() + " failed: " + result.err);
  }

  std::string weights() {
    return safetensors_with_header(
               fmt::format(R"({{"w":{{"dtype":"U8","shape":[{0}],"data_offsets":[0,{0}]}}}})",
                           kUnit),
               0) +
           noise(kUnit, random_());
  }

  void set_up() {
    for (int model = 0; model < kModels; ++model) {
      cluster.write(0, fmt::format("{}/models/m{}", cluster.work(), model),
                    {{"config.json", "{}"}, {"model.safetensors", weights()}});
    }
    for (int id = 0; id < kUsers; ++id) {
      const Member& member = members_.emplace_back(Member{id, 1 + below(3)});
      must_run(member, {"track", "scratch:runs", "--keep-last", std::to_string(member.keep_last),
                        "--keep-best", "1", "--keep-every", std::to_string(kKeepEvery)});
      must_run(member, {"track", "scratch:results"});
    }
    change_limits();
  }

  // Now and then, to less than is used.
  void change_limits() {
    budget_ = (2 + below(12)) * kUnit;
    cluster.write(0, cluster.work(),
                  {{"stage.yaml", fmt::format("tiers: {{fast: {{budget: {}B}}}}", budget_)}});
    std::uint64_t used = 0;
    for (const SeenFile& file : files_under(cluster.work())) used += file.bytes;
    cluster.work_quota = one_in(3) ? used - below(2 * kUnit) : used + used / 8 + below(20 * kUnit);
  }

  void work(Member& member) {
    if (one_in(50))
      member.runs.push_back({fmt::format("{}/runs/day{}", cluster.scratch(member.id), day_),
                             {},
                             2 + static_cast<int>(below(12))});
    for (TrainingRun& run : member.runs) {
      if (run.days_left == 0 || (run.has_crashed && !one_in(3))) continue;
      --run.days_left;
      if (std::exchange(run.has_crashed, false)) restart(member, run);
      for (std::uint64_t saves = 1 + below(2); saves > 0 && !run.has_crashed; --saves)
        save(member, run);
    }
    if (one_in(60)) {
      const std::string name = fmt::format("day{}.csv", day_);
      const Datum& result = member.results.emplace_back(
          Datum{cluster.scratch(member.id) + "/results", name, {{name, noise(500, random_())}}});
      cluster.write(member.id, result.folder, result.files);
    }
    if (one_in(8)) pull(member);
  }

  void save(const Member& member, TrainingRun& run) {
    const std::int64_t step =
        (run.saves.empty() ? 0 : run.saves.back().step) + 1 + static_cast<std::int64_t>(below(2));
    const std::string name = "checkpoint-" + std::to_string(step);
    const double loss = static_cast<double>(below(1'000'000'000)) / 1e9;
    Sample files{{"config.json", R"({"model_type": "gpt2"})"}, {"model.safetensors", weights()}};
    for (const char* file : {"training_args.bin", "optimizer.pt", "scheduler.pt", "rng_state.pth"})
      files[file] = sample_torch_zip();
    run.has_crashed = one_in(8);
    if (!run.has_crashed)
      files["trainer_state.json"] =
          json{{"global_step", step}, {"log_history", {{{"step", step}, {"eval_loss", loss}}}}}
              .dump();
    cluster.now += std::chrono::minutes(2);
    cluster.write(member.id, join(run.path, name), files);
    if (run.has_crashed) return;

    Datum& saved = run.saves.emplace_back(Datum{run.path, name, {}, step, loss, one_in(20)});
    for (const auto& [file, bytes] : files) saved.files[join(name, file)] = bytes;
    if (saved.is_pinned) must_run(member, {"pin", saved.path()});
    if (one_in(30)) cluster.run(member.id, {"promote", run.path});  // There may be no room.
  }

  void restart(const Member& member, TrainingRun& run) {
    if (run.saves.empty() || run.saves.back().is_lost) return;
    ++events["restart"];
    const CommandResult result = cluster.run(member.id, {"latest", run.path, "--allow-none"});
    if (!result.out.ends_with("/" + run.saves.back().name + "\n"))
      fault("latest of " + run.path + " gave " + result.out + result.err);
    run.saves.back().leased = cluster.now;
  }

  void pull(const Member& member) {
    const CommandResult result =
        cluster.run(member.id, {"pull", fmt::format("work:models/m{}", below(kModels)), "--json"});
    if (result.exit_code == 5) return;
    if (result.exit_code != 0) return fault("pull failed: " + result.err);
    const json answer = json::parse(result.out);
    pulled_[answer["path"]] = cluster.now;
    if (answer["action"] != "none" && staged_on_fast() > budget_)
      fault("a pull went over the budget");
  }

  std::uint64_t staged_on_fast() const {
    std::uint64_t bytes = 0;
    for (const SeenFile& file : files_under(cluster.fast())) {
      const std::string folder = parent_of(file.path);
      const bool is_state =
          name_of(folder) == ".stage" || (is_within(folder, cluster.fast() + "/.stage") &&
                                          folder.find("/trash/") == std::string::npos);
      bytes += is_state ? 0 : file.bytes;
    }
    return bytes;
  }

  json sweep(const Member& member, const std::vector<std::string>& flags = {}) {
    std::vector<std::string> words{"sweep", "--json"};
    words.insert(words.end(), flags.begin(), flags.end());
    const CommandResult result = cluster.run_from_cron(member.id, words);
    json report = json::parse(result.out);
    if (result.exit_code != (report["ok"] == true ? 0 : 5))
      fault("the sweep failed: " + result.err);
    return report;
  }

  void night(Member& member) {
    if (member.days_away == 0 && one_in(30))
      member.days_away = 1 + static_cast<int>(below(kMostMissedNights));
    if (member.days_away > 0 && member.missed_nights < kMostMissedNights) {
      --member.days_away;
      ++member.missed_nights;
      return;
    }
    member.missed_nights = 0;
    const std::optional<json> plan =
        one_in(4) ? std::optional(sweep(member, {"--dry-run"})) : std::nullopt;
    const json report = sweep(member);
    if (plan && ((*plan)["steps"] != report["steps"] || (*plan)["at_risk"] != report["at_risk"]))
      fault("planned " + plan->dump() + ", but did " + report.dump());
    bool has_done_more_than_verify = false;
    for (const json& step : report["steps"]) {
      ++events[step["action"]];
      if (step["action"] == "trash")
        drops_[name_of(parent_of(step["path"].get<std::string>()))] +=
            fmt::format("; day {}: {}", day_, step.dump());
      has_done_more_than_verify |= step["action"] != "verify";
    }
    for (const json& risk : report["at_risk"]) first_warning_.emplace(risk["path"], cluster.now);
    if (staged_on_fast() > budget_) {
      ++events["over budget"];
      if (report["problems"].dump().find("budget") == std::string::npos)
        fault("the budget is exceeded, and that was not reported: " + report.dump());
    }
    if (has_done_more_than_verify || one_in(10)) {
      if (const json again = sweep(member); !again["steps"].empty())
        fault("after " + report.dump() + ", a second sweep did " + again.dump());
    }
    for (TrainingRun& run : member.runs) check_pruned(member, run);
  }

  static std::set<const Datum*> kept_by_rules(const Member& member, const TrainingRun& run) {
    std::set<const Datum*> kept;
    for (std::size_t i = 0; i < run.saves.size(); ++i) {
      const Datum& save = run.saves[i];
      if (i + member.keep_last >= run.saves.size() || save.step % kKeepEvery == 0 || save.is_pinned)
        kept.insert(&save);
    }
    if (!run.saves.empty()) kept.insert(&*std::ranges::min_element(run.saves, {}, &Datum::loss));
    return kept;
  }

  void check_pruned(const Member& member, const TrainingRun& run) {
    if (std::ranges::any_of(run.saves, &Datum::is_lost)) return;  // Others have moved up.
    const std::set<const Datum*> kept = kept_by_rules(member, run);
    for (const Datum& save : run.saves) {
      if (!kept.contains(&save) && save.leased < cluster.now - days(1) && path_exists(save.path()))
        fault(save.path() + " was not dropped");
    }
  }

  void purge() {
    for (const SeenFile& file : files_under(parent_of(cluster.scratch(0)))) {
      if (file.purge_clock <= cluster.now - kPurgeAfter && one_in(2)) erase_tree(file.path);
    }
  }

  // By bytes alone, wherever on the lasting tiers it lies. Reading the original would refresh it.
  bool survives(const Datum& datum) {
    const auto is_whole_in = [&](const std::string& folder, bool by_bytes) {
      return std::ranges::all_of(datum.files, [&](const auto& file) {
        const std::string path = join(folder, file.first);
        return path_exists(path) && (!by_bytes || get_file(path) == file.second);
      });
    };
    std::string& known = copies_[&datum];
    if (is_whole_in(datum.folder, false) || (!known.empty() && is_whole_in(known, false)))
      return true;
    const std::string ending = "/" + datum.files.begin()->first;
    for (const std::string& tier : {cluster.work(), cluster.fast()}) {
      for (const SeenFile& file : files_under(tier + "/checkpoints")) {
        if (!file.path.ends_with(ending)) continue;
        known = file.path.substr(0, file.path.size() - ending.size());
        if (is_whole_in(known, true)) return true;
      }
    }
    return false;
  }

  void check_survival(Member& member) {
    const auto check = [&](Datum& datum, const std::string& warned_as) {
      if (datum.is_lost || survives(datum)) return;
      datum.is_lost = true;
      ++events["loss with a warning"];
      const auto warning = first_warning_.find(warned_as);
      if (warning == first_warning_.end() || warning->second > cluster.now - kLeastNotice)
        fault(datum.path() + " was lost without a warning days before" +
              drops_[name_of(datum.folder)]);
    };
    for (TrainingRun& run : member.runs) {
      const std::set<const Datum*> kept = kept_by_rules(member, run);
      for (Datum& save : run.saves) {
        if (kept.contains(&save)) check(save, save.path());
      }
    }
    for (Datum& result : member.results) check(result, result.folder);
  }

  std::mt19937_64 random_;
  int day_ = 0;
  std::deque<Member> members_;
  std::uint64_t budget_ = 0;
  std::map<std::string, Time> pulled_;
  std::map<std::string, Time> first_warning_;
  std::map<const Datum*, std::string> copies_;
  std::map<std::string, std::string> drops_;  // By the name of the run, to explain a loss.
};

unsigned seed_count() {
  const auto environment = process_environment();
  const auto given = environment.find("STAGE_SEEDS");
  return given == environment.end() ? 3 : static_cast<unsigned>(std::stoul(given->second));
}

class AYear : public ::testing::TestWithParam<unsigned> {};

TEST_P(AYear, LosesNothingWithoutAWarning) {
  Year year(GetParam());
  year.live();
  EXPECT_THAT(year.faults, IsEmpty());
  for (const char* event : {"trash", "empty", "rescue", "verify"})
    EXPECT_GT(year.events[event], 0) << event;
  for (const auto& [event, count] : year.events) RecordProperty(event, count);
}

INSTANTIATE_TEST_SUITE_P(Seeds, AYear, ::testing::Range(0U, seed_count()));

// Each of these blinds one guard, to show that the year would notice.
void expect_fault(const std::string& fault, const std::function<void(Cluster&, Request&)>& tamper) {
  Year year(0);
  year.cluster.tamper = [&](Request& request) { tamper(year.cluster, request); };
  year.live(fault);
  EXPECT_THAT(year.faults, Contains(HasSubstr(fault)));
}

TEST(ABrokenYear, WhereFilesLookYoungLosesData) {
  const auto look_young = [](Cluster& cluster, Request& request) {
    if (request.op != Op::kStat ||
        !is_within(path_behind(request.fd, request.name), parent_of(cluster.scratch(0))))
      return;
    auto& status = *static_cast<struct statx*>(request.data);
    if (!S_ISREG(status.stx_mode)) return;
    status.stx_atime.tv_sec += 10L * 86400;
    status.stx_mtime.tv_sec += 10L * 86400;
  };
  expect_fault("lost without a warning", look_young);
}

TEST(ABrokenYear, WherePinsAreNotSeenLosesData) {
  const auto hide_holds = [](Cluster&, Request& request) {
    if (request.op == Op::kList && name_of(path_behind(request.fd)) == "holds") request.result = 0;
  };
  expect_fault("lost without a warning", hide_holds);
}

TEST(ABrokenYear, WhereItemsAreNotCountedGoesOverTheBudget) {
  const auto hide_records = [](Cluster& cluster, Request& request) {
    if (request.op == Op::kList && path_behind(request.fd) == cluster.fast() + "/.stage/items")
      request.result = 0;
  };
  expect_fault("budget", hide_records);
}

}  // namespace
}  // namespace stage
