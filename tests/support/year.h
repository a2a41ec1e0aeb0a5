#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <map>
#include <nlohmann/json_fwd.hpp>
#include <random>
#include <set>
#include <string>
#include <vector>

#include "support/cluster.h"
#include "support/year_account.h"

namespace stage::year {

enum class Habit : std::uint8_t {
  kRenaming,     // Of runs and their parents, also out of the tracked folder.
  kReusing,      // A new experiment takes a folder after the purge, an rm -rf or a rename.
  kRetiming,     // As rsync without -t does, in place or as a new tree.
  kAddingFiles,  // Results and __pycache__, in items.
  kTeammates,    // They save into each other's runs.
  kTwoProjects,  //
  kReleasing,    // promote --as, from a source that is then saved over.
};
inline constexpr std::array kHabitNames{"Renaming",  "Reusing",     "Retiming", "AddingFiles",
                                        "Teammates", "TwoProjects", "Releasing"};
std::set<Habit> all_habits();

// A year on a cluster: runs that crash and restart, a purge that takes files one by one, quotas
// that shrink, nights without a sweep, and users with the given habits.
class Year {
 public:
  Year(unsigned seed, std::set<Habit> habits) : random_(seed), habits_(std::move(habits)) {}

  // Ends early at a fault that has `awaited` in it.
  void live(const std::string& awaited = "");

  int last_day = 365;
  Cluster cluster{kUsers};
  Account account{cluster};
  std::map<std::string, int> events;

 private:
  struct Release {
    std::string name;
    Content* content = nullptr;
  };

  std::uint64_t below(std::uint64_t bound) { return random_() % bound; }
  bool one_in(std::uint64_t count) { return below(count) == 0; }
  bool has(Habit habit) const { return habits_.contains(habit); }
  void note(Experiment& experiment, const std::string& event, const std::string& detail = "");
  void must_run(const Member& member, const std::vector<std::string>& words, int project = 0);
  Sample new_model();
  std::string tracked_folder(const Member& member, int project = 0) const;
  std::string unused_path(const std::string& folder);

  // year.cc: the days and nights.
  void set_up();
  void change_limits();
  void work(Member& member);
  void pull(const Member& member, const std::string& location, Content& expected);
  std::uint64_t staged_on_fast() const;
  nlohmann::json sweep(const Member& member, const std::vector<std::string>& flags = {});
  void night(Member& member);
  void take_note_of_sweep(Member& member, const nlohmann::json& report);
  void purge();

  // year_training.cc: what trainers and job scripts do.
  Experiment& start(Member& member, const std::string& folder);
  void check_fresh_start(const Member& member, const Experiment& experiment, bool may_refuse);
  void check_listing(const Member& member, const Experiment& experiment);
  void train(const Member& member, Experiment& experiment);
  Sample checkpoint_files(const std::vector<Save>& history, bool has_log);
  void save(const Member& member, Experiment& experiment);
  void pin(const Member& member, Experiment& experiment, bool is_whole_run);
  void promote(const Member& member, Experiment& experiment, const std::vector<std::string>& words);
  bool resume(const Member& member, Experiment& experiment);
  void take_up_again(const Member& member, Experiment& experiment);

  // year_habits.cc
  void follow_habits(Member& member);
  Experiment* any_experiment(Member& member);
  void rename(Member& member, Experiment& experiment);
  bool move_folder(Member& member, const std::string& from, const std::string& to);
  void reuse(Member& member, Experiment& earlier);
  void succeed(Member& member, Experiment& earlier, bool is_same_folder);
  void retime(const Member& member, Experiment& experiment);
  void add_files(const Member& member, Content& content);
  void save_as_teammate(const Member& owner, Experiment& experiment);
  void release(const Member& member, Experiment& experiment);

  std::mt19937_64 random_;
  std::set<Habit> habits_;
  std::deque<Member> members_;
  std::vector<Content*> models_;
  std::vector<Content*> added_results_;
  std::vector<Release> releases_;
  std::uint64_t budget_ = 0;
  std::map<std::string, Time> pulled_;
  std::set<std::string> used_paths_;
};

}  // namespace stage::year
