#pragma once

#include <chrono>
#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "support/cluster.h"

// What the users of a simulated year mean to keep. It goes by experiment, step and content, and
// finds content by reading the disk, so that no mistake of `stage` about paths can mislead it.
namespace stage::year {

inline constexpr int kUsers = 3;
inline constexpr std::chrono::days kPurgeAfter{40};
inline constexpr std::int64_t kKeepEvery = 10;

// A checkpoint, a model or a file of results. Its largest file starts unlike any other content's.
struct Content {
  std::string name;
  Sample files;
  int project = 0;
  Time written;  // Of the original, from which the purge counts.
  Time leased;
  std::optional<Time> first_warning;
  bool is_private = false;   // Nobody asked for a copy of it.
  bool is_disowned = false;  // Its owner deleted the original.
  bool is_pinned = false;
  bool is_promoted = false;
  bool has_added_results = false;  // In one of its copies.
  bool had_lasting_copy = false;
  bool is_lost = false;

  // The folders that held all its files at the last census, outside any trash.
  std::vector<std::string> on_scratch;
  std::vector<std::string> lasting;

  bool survives() const { return !on_scratch.empty() || !lasting.empty(); }
};

struct Save {
  std::int64_t step = 0;
  double loss = 0;
  Content* content = nullptr;
};

// One training, wherever its folder now is.
struct Experiment {
  int project = 0;
  std::string folder;  // Empty once it belongs to another.
  std::vector<Save> saves;
  std::vector<Save> teammates_saves;  // In the same folder.
  std::string diary;                  // What befell it, to explain a fault.

  // Its trainer.
  std::int64_t step = 0;
  int days_left = 0;
  bool has_crashed = false;
  bool has_log = true;  // Otherwise nothing in a save shows its loss, or what came before.
  bool keeps_only_last = false;

  bool is_pinned = false;
  bool is_tracked = true;     // It lies in a tracked folder.
  bool is_cleared = false;    // Its owner emptied its folder.
  bool has_stranger = false;  // A teammate's saves in its folder are of another training.

  // What `stage` can have seen.
  bool was_swept = false;       // With a save in its folder.
  bool was_seen_empty = false;  // By a sweep, and it has not saved since.
  bool is_newly_renamed = false;
  bool is_newly_rebuilt = false;  // Since the last sweep, its folder was replaced by a new one.

  // Where nothing shows that it is not the folder's earlier experiment, `stage` may take the two
  // for one, and apply the rules to them together.
  bool may_pass_for_earlier = false;
  bool may_pass_for_later = false;

  std::string path_of(const Save& save) const;
};

struct Member {
  int id = 0;
  std::size_t keep_last = 0;
  std::deque<Experiment> experiments;
  std::vector<Content*> results;
  int missed_nights = 0;
  int days_away = 0;
};

class Account {
 public:
  explicit Account(const Cluster& cluster) : cluster_(cluster) {}

  // Enters what has just been written.
  Content& add(const std::string& name, const Sample& files, int project);
  // What `folder` holds, whole and byte for byte. Null if nothing.
  Content* content_in(const std::string& folder);

  // Finds where each content now lies, and checks that it may lie there.
  void take_census();

  // These go by the last census.
  void check_survival(const Member& member);
  void check_survival(Content& content, const std::string& diary = "");
  void check_pruning(const Member& member);

  // Says each thing once.
  void fault(const std::string& what, const std::string& diary = "");

  int day = 0;
  std::vector<std::string> faults;
  // Each path that a pin has covered. It is no fault to keep what comes to lie there later.
  std::set<std::string> pinned_paths;

 private:
  Content* content_of(const std::string& file);
  void count_lasting(const std::string& tier, int project);
  void check_pruning(const Member& member, const Experiment& experiment);

  const Cluster& cluster_;
  std::map<std::string, Content> contents_;  // By the first bytes of the largest file.
  std::set<std::string> said_;
};

}  // namespace stage::year
