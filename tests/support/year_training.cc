// What the trainers and job scripts of a simulated year do.

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <utility>

#include "io/base/path.h"
#include "support/containers.h"
#include "support/year.h"

namespace stage::year {
namespace {

using nlohmann::json;

std::string printed_path(const CommandResult& result) {
  return result.out.substr(0, result.out.find('\n'));
}

bool is_among(const Content* content, const std::vector<Save>& saves) {
  return std::ranges::count(saves, content, &Save::content) > 0;
}

}  // namespace

Experiment& Year::start(Member& member, const std::string& folder) {
  Experiment& experiment = member.experiments.emplace_back();
  experiment.folder = folder;
  experiment.days_left = 2 + static_cast<int>(below(10));
  experiment.has_log = !one_in(3);
  experiment.keeps_only_last = one_in(6);
  note(experiment, "start",
       fmt::format("in {}{}{}", folder, experiment.has_log ? "" : ", with no log",
                   experiment.keeps_only_last ? ", keeping only its last save" : ""));
  return experiment;
}

void Year::check_fresh_start(const Member& member, const Experiment& experiment, bool may_refuse) {
  const CommandResult result =
      cluster.run(member.id, {"latest", experiment.folder, "--allow-none"}, experiment.project);
  if (!result.out.empty())
    account.fault("latest gave a new experiment " + result.out, experiment.diary);
  if (result.exit_code != 0 && !(may_refuse && result.exit_code == 2))
    account.fault("latest failed for a new experiment: " + result.err, experiment.diary);
}

// `ls` shows each of the experiment's whole saves once, be it an original, a copy or both.
void Year::check_listing(const Member& member, const Experiment& experiment) {
  if (experiment.is_cleared || experiment.may_pass_for_earlier || experiment.has_stranger) return;
  const CommandResult result =
      cluster.run(member.id, {"ls", experiment.folder, "--json"}, experiment.project);
  const json rows = result.exit_code == 0 ? json::parse(result.out)["checkpoints"] : json();
  for (const Save& save : experiment.saves) {
    const auto count = std::count_if(rows.begin(), rows.end(), [&](const json& row) {
      // A save that has been damaged since shares the row of its whole copy.
      return row["step"] == save.step &&
             (row["state"] == "complete" || (row["is_copy"] == false && !row["copies"].empty()));
    });
    if (save.content->survives() && count != 1) {
      account.fault(fmt::format("ls shows {} {} times", save.content->name, count),
                    experiment.diary + "\n" + result.err + result.out);
    }
  }
}

void Year::train(const Member& member, Experiment& experiment) {
  if (experiment.days_left == 0 || (experiment.has_crashed && !one_in(3))) return;
  --experiment.days_left;
  if (std::exchange(experiment.has_crashed, false) && !resume(member, experiment)) {
    experiment.days_left = 0;
    return;
  }
  for (std::uint64_t saves = 1 + below(2); saves > 0 && !experiment.has_crashed; --saves)
    save(member, experiment);
}

// Those of the last save in `history`.
Sample Year::checkpoint_files(const std::vector<Save>& history, bool has_log) {
  Sample files = new_model();
  for (const char* file : {"training_args.bin", "optimizer.pt", "scheduler.pt", "rng_state.pth"})
    files[file] = sample_torch_zip();
  json log = json::array();
  for (const Save& save : history) {
    log.push_back({{"step", save.step}, {"loss", save.loss / 2}});
    log.push_back({{"step", save.step}, {"eval_loss", save.loss}});
  }
  files["trainer_state.json"] =
      json{{"global_step", history.back().step}, {"log_history", has_log ? log : json::array()}}
          .dump();
  return files;
}

void Year::save(const Member& member, Experiment& experiment) {
  Save& save = experiment.saves.emplace_back();
  save.step = experiment.step + 1 + static_cast<std::int64_t>(below(2));
  save.loss = static_cast<double>(below(1'000'000'000)) / 1e9;
  const std::string path = experiment.path_of(save);
  Sample files = checkpoint_files(experiment.saves, experiment.has_log);
  experiment.has_crashed = one_in(8);
  experiment.was_seen_empty = false;
  if (experiment.has_crashed) files.erase("trainer_state.json");
  cluster.now += std::chrono::minutes(2);
  cluster.write(member.id, path, files);
  note(experiment, experiment.has_crashed ? "crash" : "save", std::to_string(save.step));
  if (experiment.has_crashed) {
    experiment.saves.pop_back();
    return;
  }

  experiment.step = save.step;
  save.content =
      &account.add(fmt::format("{} of day {}", path, account.day), files, experiment.project);
  save.content->on_scratch = {path};
  save.content->is_pinned = experiment.is_pinned;
  if (experiment.keeps_only_last && experiment.saves.size() > 1) {
    const Save& before = experiment.saves[experiment.saves.size() - 2];
    erase_tree(experiment.path_of(before));
    before.content->is_disowned = true;
    before.content->on_scratch.clear();
  }
  if (one_in(20)) pin(member, experiment, experiment.saves.size() < 3 && one_in(2));
  // Nothing else may show the project of a run.
  const bool shows_project = experiment.project == 1 && experiment.saves.size() == 1;
  if (one_in(30) || shows_project) promote(member, experiment, {"promote", experiment.folder});
}

// Pins the newest save, or the run with all that it has and will have.
void Year::pin(const Member& member, Experiment& experiment, bool is_whole_run) {
  const std::string path =
      is_whole_run ? experiment.folder : experiment.path_of(experiment.saves.back());
  must_run(member, {"pin", path}, experiment.project);
  note(experiment, "pin", path);
  account.pinned_paths.insert(path);
  experiment.is_pinned |= is_whole_run;
  for (const Save& save : experiment.saves) {
    if (is_within(experiment.path_of(save), path) && save.content->survives())
      save.content->is_pinned = true;
  }
}

// `words` are to promote the newest save.
void Year::promote(const Member& member, Experiment& experiment,
                   const std::vector<std::string>& words) {
  const CommandResult result = cluster.run(member.id, words, experiment.project);
  if (result.exit_code == 5 || (result.exit_code == 2 && experiment.has_stranger)) return;
  Content& content = *experiment.saves.back().content;
  if (account.content_in(printed_path(result)) != &content)
    return account.fault("promote gave " + result.out + result.err, experiment.diary);
  note(experiment, "promote", printed_path(result));
  content.is_promoted = content.had_lasting_copy = true;
}

// Gives whether the job can go on from the experiment's newest save.
bool Year::resume(const Member& member, Experiment& experiment) {
  if (experiment.saves.empty()) return true;
  const CommandResult result =
      cluster.run(member.id, {"latest", experiment.folder, "--allow-none"}, experiment.project);
  note(experiment, "resume", printed_path(result));
  const auto fault = [&](const std::string& what) {
    account.fault(
        fmt::format("latest of {} {}: {}{}", experiment.folder, what, result.out, result.err),
        experiment.diary);
  };
  const Content* newest = experiment.saves.back().content;
  if (result.exit_code != 0) {
    if (newest->survives() && !(result.exit_code == 2 && experiment.has_stranger)) fault("failed");
    return newest->survives();
  }
  if (result.out.empty()) {
    const auto survives = [](const Save& save) { return save.content->survives(); };
    if (std::ranges::any_of(experiment.saves, survives)) fault("restarted it");
    return false;
  }
  Content* given = account.content_in(printed_path(result));
  if (given != nullptr) given->leased = cluster.now;
  if (given == newest) return true;
  if (is_among(given, experiment.teammates_saves) && !experiment.has_stranger)
    return newest->survives();
  if (is_among(given, experiment.saves)) {
    if (newest->survives()) fault("gave an earlier save");
  } else if (newest->survives() || !experiment.may_pass_for_earlier) {
    fault("gave another experiment's checkpoint");
  }
  return false;
}

// Trains a finished experiment further, perhaps long after the purge has taken it.
void Year::take_up_again(const Member& member, Experiment& experiment) {
  if (experiment.days_left > 0 || experiment.is_cleared || !experiment.teammates_saves.empty())
    return;
  if (experiment.is_tracked && !experiment.is_newly_renamed && one_in(2) &&
      files_under(experiment.folder).empty()) {
    erase_tree(experiment.folder);
    experiment.is_newly_rebuilt = true;
    note(experiment, "empty folders purged");
  }
  if (!resume(member, experiment)) return;
  experiment.has_crashed = false;
  experiment.days_left = 1 + static_cast<int>(below(4));
}

}  // namespace stage::year
