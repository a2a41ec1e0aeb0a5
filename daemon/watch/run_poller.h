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

// How often folders are polled.
struct PollIntervals {
  Duration interval;  // The time between two polls.
  Duration longest;   // The longest time for which a quiet folder is left out of the polls.
};

// Finds the runs under a path that may have a new checkpoint. It polls, since inotify does not see
// what other nodes write. A quiet folder costs one stat, and a run a few more for its newest saves.
class RunPoller {
 public:
  RunPoller(std::string top, PollIntervals intervals);

  // Looks at the folders that are due, and returns the runs that may have changed. Warns of folders
  // that cannot be read.
  std::set<std::string> poll(Context& context, const Settings& settings);

  // Chooses which files of a run to poll from now on. `scan` is a judged scan of that run.
  void learn_from(Survey& scan, Time now);

  // Returns false once the run's folder has gone.
  bool knows(const std::string& run) const { return folders_.contains(run); }

 private:
  using Probe = std::pair<std::string, std::optional<Stamp>>;

  // The files to poll in order to notice a change inside a run's saves, which leaves the stamps of
  // the folders around them as they were.
  struct Probes {
    std::vector<Probe> stamps;  // For the newest saves. Every poll checks these.
    // One for each older save, checked a few at a time. A trainer that starts over reuses old
    // names.
    std::vector<Probe> in_turn;
    std::vector<std::string> unfinished;  // Saves that are inspected until they are complete.
  };

  // A folder that is polled, which is any folder outside the saves.
  struct PolledFolder {
    StampWatch stamp;
    std::uint64_t saves = 0;  // A hash of the names of the saves in it.
    Probes probes;
    std::size_t turn = 0;
    bool holds_series = false;  // If so, it is polled even if it is named like a save.
    Time changed;
    Instant next_look;
  };

  // What one poll of one folder has found.
  struct PollResult {
    std::string path;
    bool is_gone = false;
    bool has_changed = false;
    std::set<std::string> runs;
    std::vector<std::string> new_folders;
    std::vector<std::string> members;  // Polled folders that have turned out to be parts of saves.
  };

  void look(Context& context, const Layouts& layouts, PollResult& result);
  void list(Context& context, const Layouts& layouts, PollResult& result);
  void apply(Context& context, const PollResult& result);
  void forget(const std::string& path);
  std::string run_of(const Layouts& layouts, const std::string& folder,
                     const FoundCheckpoint& save) const;
  static bool have_changed(Context& context, const Layouts& layouts, PolledFolder& polled);

  const std::string top_;
  const PollIntervals intervals_;
  std::map<std::string, PolledFolder> folders_;
};

}  // namespace stage
