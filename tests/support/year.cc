#include "support/year.h"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "io/base/path.h"
#include "support/containers.h"

namespace stage::year {
namespace {

using nlohmann::json;
using std::chrono::days;
using std::chrono::hours;

constexpr int kModels = 6;
constexpr int kMostMissedNights = 4;
constexpr std::uint64_t kUnit = 20'000;  // About the size of a checkpoint, and of a model.

std::string lines_of(const json& steps) {
  std::string lines;
  for (const json& step : steps) {
    lines += fmt::format("\n  {} {}: {}", step["action"].get<std::string>(),
                         step["path"].get<std::string>(), step["reason"].get<std::string>());
  }
  return lines;
}

}  // namespace

std::set<Habit> all_habits() {
  std::set<Habit> habits;
  for (std::size_t i = 0; i < kHabitNames.size(); ++i) habits.insert(static_cast<Habit>(i));
  return habits;
}

void Year::live(const std::string& awaited) {
  const auto is_awaited = [&](const std::string& fault) {
    return fault.find(awaited) != std::string::npos;
  };
  set_up();
  for (; account.day < last_day && std::ranges::none_of(account.faults, is_awaited);
       ++account.day) {
    if (one_in(25)) change_limits();
    for (Member& member : members_) work(member);
    cluster.now += hours(14);
    for (Member& member : members_) night(member);
    for (const auto& [path, time] : pulled_) {
      if (time > cluster.now - days(1) && !path_exists(path))
        account.fault(path + " was evicted under its lease");
    }
    cluster.now += hours(10);
    purge();

    account.take_census();
    for (const Member& member : members_) {
      account.check_survival(member);
      if (member.missed_nights == 0) account.check_pruning(member);
    }
    for (Content* result : added_results_) account.check_survival(*result);
    for (const Release& release : releases_) account.check_survival(*release.content);
    for (const Content* model : models_) {
      if (model->lasting.size() > 2) account.fault(model->name + " was pulled twice");
    }
  }
}

void Year::note(Experiment& experiment, const std::string& event, const std::string& detail) {
  ++events[event];
  experiment.diary += fmt::format("\n  day {}: {} {}", account.day, event, detail);
}

void Year::must_run(const Member& member, const std::vector<std::string>& words, int project) {
  const CommandResult result = cluster.run(member.id, words, project);
  if (result.exit_code != 0) account.fault(words.front() + " failed: " + result.err);
}

Sample Year::new_model() {
  const std::string header =
      fmt::format(R"({{"w":{{"dtype":"U8","shape":[{0}],"data_offsets":[0,{0}]}}}})", kUnit);
  return {{"config.json", R"({"model_type": "gpt2"})"},
          {"model.safetensors", safetensors_with_header(header, 0) + noise(kUnit, random_())}};
}

std::string Year::tracked_folder(const Member& member, int project) const {
  return cluster.scratch(member.id) + (project == 0 ? "/runs" : "/runs-b");
}

// The names are few, so that runs in different folders, and of different members, share them.
std::string Year::unused_path(const std::string& folder) {
  const std::string wanted = join(folder, std::array{"ft", "sft", "dpo"}[below(3)]);
  std::string path = wanted;
  while (!used_paths_.insert(path).second || path_exists(path)) path += 'x';
  return path;
}

void Year::set_up() {
  for (int model = 0; model < kModels; ++model) {
    models_.push_back(&account.add(fmt::format("models/m{}", model), new_model(), 0));
    cluster.write(0, join(cluster.work(), models_.back()->name), models_.back()->files);
  }
  for (int id = 0; id < kUsers; ++id) {
    const Member& member = members_.emplace_back(Member{id, 1 + below(3)});
    must_run(member, {"track", "scratch:results"});
    for (int project = 0; project < (has(Habit::kTwoProjects) && id == 0 ? 2 : 1); ++project) {
      must_run(member,
               {"track", tracked_folder(member, project), "--keep-last",
                std::to_string(member.keep_last), "--keep-best", "1", "--keep-every",
                std::to_string(kKeepEvery)},
               project);
    }
  }
  change_limits();
}

// Now and then, to less than is used.
void Year::change_limits() {
  budget_ = (2 + below(12)) * kUnit;
  cluster.write(0, cluster.work(),
                {{"stage.yaml", fmt::format("tiers: {{fast: {{budget: {}B}}}}", budget_)}});
  std::uint64_t used = 0;
  for (const SeenFile& file : files_under(cluster.work())) used += file.bytes;
  cluster.work_quota = one_in(3) ? used - below(2 * kUnit) : used + used / 8 + below(20 * kUnit);
}

void Year::work(Member& member) {
  if (one_in(60)) {
    const int project = has(Habit::kTwoProjects) && member.id == 0 && !one_in(3) ? 1 : 0;
    // A run of the second project may lie in the folder that was tracked in the first.
    std::string folder = tracked_folder(member, one_in(3) ? project : 0);
    if (one_in(2)) folder += "/group";
    Experiment& experiment = start(member, unused_path(folder));
    experiment.project = project;
    check_fresh_start(member, experiment, /*may_refuse=*/has(Habit::kRenaming));
  }
  if (Experiment* old = one_in(80) ? any_experiment(member) : nullptr) take_up_again(member, *old);
  follow_habits(member);
  for (Experiment& experiment : member.experiments) train(member, experiment);
  if (one_in(60)) {
    const std::string name = fmt::format("day{}.csv", account.day);
    member.results.push_back(&account.add(name, {{name, noise(500, random_())}}, 0));
    cluster.write(member.id, cluster.scratch(member.id) + "/results", member.results.back()->files);
  }
  if (one_in(8)) {
    Content& model = *models_[below(kModels)];
    pull(member, "work:" + model.name, model);
  }
}

void Year::pull(const Member& member, const std::string& location, Content& expected) {
  CommandResult result = cluster.run(member.id, {"pull", location, "--json"});
  const bool has_room = result.exit_code != 5;
  if (!has_room) result = cluster.run(member.id, {"pull", location, "--json", "--to", "home"});
  if (result.exit_code != 0) return account.fault("pull " + location + " failed: " + result.err);
  const json answer = json::parse(result.out);
  pulled_[answer["path"]] = expected.leased = cluster.now;
  if (const Content* given = account.content_in(answer["path"]); given != &expected)
    account.fault("pull " + location + " gave " + (given ? given->name : result.out));
  if (has_room && answer["action"] != "none" && staged_on_fast() > budget_)
    account.fault("a pull went over the budget");
}

std::uint64_t Year::staged_on_fast() const {
  std::uint64_t bytes = 0;
  for (const SeenFile& file : files_under(cluster.fast())) {
    const std::string folder = parent_of(file.path);
    const bool is_state =
        name_of(folder) == ".stage" || (is_within(folder, cluster.fast() + "/.stage") &&
                                        folder.find("/trash/") == std::string::npos);
    const bool was_added = file.path.ends_with(".pyc") || file.path.ends_with("results.json");
    bytes += is_state || was_added ? 0 : file.bytes;
  }
  return bytes;
}

json Year::sweep(const Member& member, const std::vector<std::string>& flags) {
  std::vector<std::string> words{"sweep", "--json"};
  words.insert(words.end(), flags.begin(), flags.end());
  const CommandResult result = cluster.run_from_cron(member.id, words);
  json report = json::parse(result.out);
  if (result.exit_code != (report["ok"] == true ? 0 : 5))
    account.fault("the sweep failed: " + result.err);
  return report;
}

void Year::night(Member& member) {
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
    account.fault("planned " + plan->dump() + "\nbut did " + report.dump());
  take_note_of_sweep(member, report);
  if (staged_on_fast() > budget_) {
    ++events["over budget"];
    if (report["problems"].dump().find("budget") == std::string::npos)
      account.fault("the budget is exceeded, and that was not reported: " + report.dump());
  }
  const auto is_verify = [](const json& step) { return step["action"] == "verify"; };
  const bool is_sampled = one_in(10);
  if (is_sampled || !std::all_of(report["steps"].begin(), report["steps"].end(), is_verify)) {
    if (const json again = sweep(member); !again["steps"].empty()) {
      std::string diaries;
      for (const Experiment& one : member.experiments) {
        if (!one.folder.empty() &&
            is_within(again["steps"].back()["path"].get<std::string>(), one.folder))
          diaries += one.diary + "\n" + cluster.run(member.id, {"ls", one.folder}, one.project).out;
      }
      account.fault("a second sweep did" + lines_of(again["steps"]),
                    "\nafter the first did" + lines_of(report["steps"]) + diaries);
    }
  }
}

void Year::take_note_of_sweep(Member& member, const json& report) {
  for (const json& step : report["steps"]) ++events[step["action"]];
  std::set<std::string> at_risk;
  for (const json& risk : report["at_risk"]) at_risk.insert(risk["path"]);
  const auto heed = [&](Content& content, const std::string& path) {
    if (!content.first_warning && at_risk.contains(path)) content.first_warning = cluster.now;
  };
  for (Content* result : member.results) heed(*result, cluster.scratch(member.id) + "/results");

  for (Experiment& experiment : member.experiments) {
    experiment.is_newly_renamed = experiment.is_newly_rebuilt = false;
    experiment.was_swept |= !experiment.saves.empty() && !experiment.is_cleared;
    if (!experiment.folder.empty() && !experiment.was_seen_empty)
      experiment.was_seen_empty = files_under(experiment.folder).empty();
    for (const Save& save : experiment.saves) {
      heed(*save.content, experiment.path_of(save));
      for (const json& step : report["steps"]) {
        const std::string path = step["path"];
        const bool is_of_save =
            path == experiment.path_of(save) || std::ranges::count(save.content->lasting, path) > 0;
        if (is_of_save && (step["action"] == "trash" || step["action"] == "rescue"))
          experiment.diary +=
              fmt::format("\n  day {}: {}", account.day, lines_of(json::array({step})).substr(3));
      }
    }
  }
}

void Year::purge() {
  // The names of hidden files differ from run to run, so their fate is not drawn from `random_`.
  for (const SeenFile& file : files_under(parent_of(cluster.scratch(0)))) {
    if (file.purge_clock > cluster.now - kPurgeAfter) continue;
    if (file.path.find("/.stage") == std::string::npos && one_in(2)) continue;
    erase_tree(file.path);
    cluster.touch(parent_of(file.path));
  }
}

}  // namespace stage::year
