// What the users of a simulated year do to their folders, without telling `stage`.

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <utility>

#include "io/base/path.h"
#include "support/year.h"

namespace stage::year {
namespace {

using std::chrono::days;

// Deletes what is in the experiment's folder, and perhaps the folder.
void clear_folder(Experiment& experiment, bool keeps_folder) {
  if (keeps_folder && path_exists(experiment.folder)) {
    const std::vector<std::filesystem::path> entries(
        std::filesystem::directory_iterator(experiment.folder), {});
    for (const std::filesystem::path& entry : entries) erase_tree(entry);
  } else {
    erase_tree(experiment.folder);
  }
  experiment.is_cleared = true;
  for (const auto* saves : {&experiment.saves, &experiment.teammates_saves}) {
    for (const Save& save : *saves) {
      save.content->is_disowned = true;
      save.content->on_scratch.clear();
    }
  }
}

bool is_purged(const Experiment& experiment) {
  return !experiment.folder.empty() && experiment.is_tracked && !experiment.is_cleared &&
         !experiment.saves.empty() && files_under(experiment.folder).empty();
}

// Reading gives the files new times too.
Sample files_in(const std::string& folder) {
  Sample files;
  for (const SeenFile& file : files_under(folder))
    files[relative_to(file.path, folder)] = get_file(file.path);
  return files;
}

}  // namespace

void Year::follow_habits(Member& member) {
  const auto pick = [&](Habit habit, std::uint64_t days_between) {
    return has(habit) && one_in(days_between) ? any_experiment(member) : nullptr;
  };
  if (Experiment* experiment = pick(Habit::kRenaming, 15)) rename(member, *experiment);
  if (Experiment* experiment = pick(Habit::kReusing, 45)) {
    const auto purged = std::ranges::find_if(member.experiments, is_purged);
    reuse(member, purged != member.experiments.end() && one_in(2) ? *purged : *experiment);
  }
  if (Experiment* experiment = pick(Habit::kRetiming, 18)) retime(member, *experiment);
  if (Experiment* experiment = pick(Habit::kTeammates, 10)) save_as_teammate(member, *experiment);
  if (Experiment* experiment = pick(Habit::kReleasing, 60)) release(member, *experiment);
  if (Experiment* experiment = pick(Habit::kAddingFiles, 15)) {
    add_files(member,
              one_in(4) ? *models_[below(models_.size())] : *experiment->saves.back().content);
  }
  if (!releases_.empty() && one_in(30)) {
    const Release& release = releases_[below(releases_.size())];
    pull(member, release.name, *release.content);
    ++events["pull of a release"];
  }
}

// One that has a folder and has saved. Most can go wrong with the latest, which may still run, and
// with one that has both originals and copies, so those are chosen more often.
Experiment* Year::any_experiment(Member& member) {
  const auto is_in_both = [](const Save& save) {
    return !save.content->on_scratch.empty() && !save.content->lasting.empty();
  };
  std::vector<Experiment*> all;
  std::vector<Experiment*> copied;
  for (Experiment& experiment : member.experiments) {
    if (experiment.folder.empty() || experiment.saves.empty()) continue;
    all.push_back(&experiment);
    if (std::ranges::any_of(experiment.saves, is_in_both)) copied.push_back(&experiment);
  }
  if (all.empty()) return nullptr;
  if (!copied.empty() && one_in(2)) return copied[below(copied.size())];
  return one_in(2) ? all.back() : all[below(all.size())];
}

void Year::rename(Member& member, Experiment& experiment) {
  const std::string folder = experiment.folder;
  const std::string parent = parent_of(folder);
  const bool has_own_parent =
      parent != tracked_folder(member, 0) && parent != tracked_folder(member, 1);
  if (one_in(25)) {
    move_folder(member, folder, unused_path(cluster.scratch(member.id) + "/archive"));
  } else if (one_in(3) && (has_own_parent || one_in(10))) {
    move_folder(member, parent, unused_path(parent_of(parent)));
  } else {
    move_folder(member, folder,
                unused_path(!has_own_parent && one_in(3) ? parent + "/kept" : parent));
  }
  if (one_in(3)) check_listing(member, experiment);
}

// Does nothing if that would leave `stage` no way to recognise one of the runs in `from`.
bool Year::move_folder(Member& member, const std::string& from, const std::string& to) {
  const bool is_tracked =
      is_within(to, tracked_folder(member, 0)) || is_within(to, tracked_folder(member, 1));
  std::vector<Experiment*> moved;
  for (Experiment& experiment : member.experiments) {
    if (experiment.folder.empty() || !is_within(experiment.folder, from)) continue;
    if (experiment.is_newly_rebuilt || !(is_tracked || experiment.was_swept)) return false;
    if (path_exists(experiment.folder)) moved.push_back(&experiment);
  }
  if (moved.empty()) return false;
  cluster.write(member.id, parent_of(to), {});
  std::filesystem::rename(from, to);
  for (const std::string& parent : {parent_of(from), parent_of(to)}) cluster.touch(parent);

  for (Experiment* experiment : moved) {
    experiment->folder = to + experiment->folder.substr(from.size());
    experiment->is_tracked = is_tracked;
    experiment->is_newly_renamed = true;
    experiment->has_crashed |= one_in(2);  // Its job is started again with the new path.
    used_paths_.insert(experiment->folder);
    note(*experiment, is_tracked ? "rename" : "move out", from + " to " + to);
  }
  for (const std::string& path : std::set(account.pinned_paths)) {
    if (is_within(path, from)) account.pinned_paths.insert(to + path.substr(from.size()));
  }
  return true;
}

void Year::reuse(Member& member, Experiment& earlier) {
  if (earlier.days_left > 0 || !earlier.is_tracked || !earlier.was_swept) return;
  if (earlier.is_newly_renamed || earlier.is_newly_rebuilt) return;
  const std::string folder = earlier.folder;
  const bool is_empty = files_under(folder).empty();
  if (one_in(is_empty ? 6 : 2)) {
    if (!move_folder(member, folder, unused_path(parent_of(folder)))) return;
    Experiment& later = start(member, folder);
    later.project = is_within(folder, tracked_folder(member, 1)) ? 1 : 0;
    later.step = one_in(2) ? 0 : earlier.step;
    note(later, "reuse after a rename");
    if (one_in(2)) check_fresh_start(member, later, /*may_refuse=*/true);
    return;
  }
  const bool keeps_folder = one_in(2) && path_exists(folder);
  if (!is_empty || !keeps_folder) {
    clear_folder(earlier, keeps_folder);
    if (keeps_folder) cluster.touch(folder);
    note(earlier, "rm -rf", keeps_folder ? folder + "/*" : folder);
  }
  if (is_empty || one_in(2)) succeed(member, earlier, keeps_folder);
}

// Starts an experiment in the empty folder of `earlier`, with no word to `stage`.
void Year::succeed(Member& member, Experiment& earlier, bool is_same_folder) {
  // The purge leaves their folders, which the new trainer could not save into.
  for (const Save& save : earlier.teammates_saves) erase_tree(earlier.path_of(save));
  Experiment& later = start(member, std::exchange(earlier.folder, ""));
  later.step = one_in(2) ? 0 : earlier.step;
  const bool logs_differ = earlier.has_log && later.has_log;
  const bool steps_fall = later.step == 0 && !later.keeps_only_last &&
                          std::ranges::any_of(earlier.saves, [](const Save& save) {
                            return save.step > 2 && !save.content->lasting.empty();
                          });
  const bool is_told_apart = !is_same_folder || earlier.was_seen_empty || logs_differ || steps_fall;
  earlier.may_pass_for_later = later.may_pass_for_earlier = !is_told_apart;
  const int folders_project = is_within(later.folder, tracked_folder(member, 1)) ? 1 : 0;
  later.project = is_told_apart ? folders_project : earlier.project;
  if (!is_told_apart && later.step == 0) later.step = earlier.step;
  note(earlier, "folder reused");
  note(later, earlier.is_cleared ? "reuse after rm -rf" : "reuse after the purge",
       fmt::format("(same folder: {}, seen empty: {}, told apart: {})", is_same_folder,
                   earlier.was_seen_empty, is_told_apart));
}

void Year::retime(const Member& member, Experiment& experiment) {
  if (!experiment.teammates_saves.empty()) return;  // They would change their owner.
  const Sample files = files_in(experiment.folder);
  if (files.empty()) {
    for (const Save& save : experiment.saves) {
      for (const std::string& copy : save.content->lasting) {
        for (const auto& file : save.content->files) cluster.touch(join(copy, file.first));
      }
    }
    return note(experiment, "new times on its copies");
  }
  // After a new tree, only a checkpoint that was there before shows that it is the same run.
  const bool is_new_tree = one_in(2) && !experiment.is_newly_renamed &&
                           !(experiment.keeps_only_last && experiment.days_left > 0);
  const std::string target = experiment.folder + (is_new_tree ? ".new" : "");
  // Files go by name, so step 10 comes before step 9. If minutes lie between the two, only their
  // copies show that this was no rollback.
  const bool is_slow = std::ranges::all_of(experiment.saves, [](const Save& save) {
    return save.content->on_scratch.empty() || !save.content->lasting.empty();
  });
  for (const auto& file : files) {
    cluster.write(member.id, target, {file});
    cluster.now += std::chrono::milliseconds(is_slow ? 20'000 : 100);
  }
  if (is_new_tree) {
    erase_tree(experiment.folder);
    std::filesystem::rename(target, experiment.folder);
    cluster.touch(parent_of(target));
    experiment.is_newly_rebuilt = true;
  }
  for (const Save& save : experiment.saves) {
    save.content->written = cluster.now;
    save.content->first_warning.reset();
  }
  note(experiment, is_new_tree ? "new tree" : "new times");
  if (one_in(2)) check_listing(member, experiment);
}

void Year::add_files(const Member& member, Content& content) {
  if (content.lasting.empty()) return;
  const std::string item = content.lasting.back();
  if (!path_exists(item + "/.stage")) return;
  if (!one_in(3)) {
    cluster.write(member.id, item,
                  {{"__pycache__/modeling.cpython-311.pyc", noise(50, random_())}});
    ++events["__pycache__"];
  } else if (!path_exists(item + "/eval_results.json")) {
    const Sample files{{"eval_results.json", fmt::format(R"({{"mmlu": 0.{}}})", random_())}};
    cluster.write(member.id, item, files);
    added_results_.push_back(&account.add("the result in " + item, files, content.project));
    added_results_.back()->had_lasting_copy = content.has_added_results = true;
    ++events["added results"];
  }
}

// A teammate goes on from the newest save, or points a training of their own at the folder.
void Year::save_as_teammate(const Member& owner, Experiment& experiment) {
  if (experiment.is_cleared || experiment.has_crashed || !experiment.teammates_saves.empty() ||
      experiment.saves.back().content->written < cluster.now - days(25))
    return;
  experiment.has_stranger = experiment.has_log && one_in(3);
  std::vector<Save> history = experiment.has_stranger ? std::vector<Save>() : experiment.saves;
  experiment.step += 2;  // Past any unfinished save.
  for (std::uint64_t saves = 1 + below(3); saves > 0; --saves) {
    Save& save = history.emplace_back(Save{++experiment.step, 1e-10});  // Better than any other.
    const std::string path = experiment.path_of(save);
    save.content = &account.add("a teammate's " + path,
                                checkpoint_files(history, experiment.has_log), experiment.project);
    cluster.now += std::chrono::minutes(2);
    cluster.write((owner.id + 1) % kUsers, path, save.content->files);
    experiment.teammates_saves.push_back(save);
    note(experiment, experiment.has_stranger ? "stranger's save" : "teammate's save",
         std::to_string(save.step));
  }
}

// Promotes the experiment's newest save, or a folder that each export saves over.
void Year::release(const Member& member, Experiment& experiment) {
  const std::string name = fmt::format("chat-v{}", releases_.size());
  const auto promotion = [&](const std::string& source) {
    return std::vector<std::string>{"promote", source, "--as", name, "--to", "work:models"};
  };
  const Save& newest = experiment.saves.back();
  if (experiment.project == 0 && !newest.content->on_scratch.empty() && one_in(2)) {
    promote(member, experiment, promotion(experiment.path_of(newest)));
    if (path_exists(cluster.work() + "/models/" + name))
      releases_.push_back({name, newest.content});
    return;
  }
  const std::string folder = cluster.scratch(member.id) + "/export/final";
  Content& released = account.add("the release " + name, new_model(), 0);
  cluster.write(member.id, folder, released.files);
  const CommandResult result = cluster.run(member.id, promotion(folder));
  if (result.exit_code == 0) {
    released.is_promoted = released.had_lasting_copy = true;
    releases_.push_back({name, &released});
  } else if (result.exit_code != 5) {
    account.fault("promote --as failed: " + result.err);
  }
  Content& next = account.add("the export after " + name, new_model(), 0);
  next.is_private = true;
  cluster.now += std::chrono::minutes(2);
  cluster.write(member.id, folder, next.files);
  if (released.is_promoted && one_in(2)) pull(member, name, released);
}

}  // namespace stage::year
