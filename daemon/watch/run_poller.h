#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "core/lifecycle/survey.h"
#include "daemon/watch/stamp_watch.h"

namespace stage {

struct Pace {
  Duration interval;  // Between polls.
  Duration longest;   // For which the polls leave out a folder that has long been quiet.
};

// Finds the runs under a path that may have a new checkpoint. It polls, since inotify does not see
// what other nodes write. A quiet folder costs one stat, and a run a few more for its newest saves.
class RunPoller {
 public:
  RunPoller(std::string top, Pace pace);

  // Looks at the folders that are due. Warns of those that cannot be read.
  std::set<std::string> poll(Context& context, const Settings& settings);

  // Takes what to look out for from a judged survey of a run that poll() returned.
  void learn_from(Survey& survey, Time now);

  // False once its folder has gone.
  bool knows(const std::string& run) const { return spots_.contains(run); }

 private:
  using Sign = std::pair<std::string, std::optional<Stamp>>;

  // What shows a change in a run's saves, though no folder around them gains a name.
  struct Signs {
    std::vector<Sign> stamps;
    // One of each save, looked at in turn: a trainer that starts over writes the old names again.
    std::vector<Sign> in_turn;
    std::vector<std::string> unfinished;
  };

  // A folder that is no part of a save.
  struct Spot {
    StampWatch stamp;
    std::uint64_t saves = 0;  // A hash of their names.
    Signs signs;
    std::size_t turn = 0;
    bool holds_series = false;  // It stays a spot even if it is named like a save.
    Time changed;
    Instant next_look;
  };

  // What a look found.
  struct Sight {
    std::string path;
    bool is_gone = false;
    bool has_changed = false;
    std::set<std::string> runs;
    std::vector<std::string> new_folders;
    std::vector<std::string> members;  // Of saves.
  };

  void look(Context& context, const Layouts& layouts, Sight& sight);
  void list(Context& context, const Layouts& layouts, Sight& sight);
  void take_in(Context& context, const Sight& sight);
  void forget(const std::string& path);
  std::string run_of(const Layouts& layouts, const std::string& folder, const Save& save) const;
  static bool have_changed(Context& context, const Layouts& layouts, Spot& spot);

  const std::string top_;
  const Pace pace_;
  std::map<std::string, Spot> spots_;
};

}  // namespace stage
