#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "core/records/anchors.h"
#include "core/records/record_store.h"
#include "core/records/surroundings.h"
#include "core/runs/run_id.h"
#include "core/runs/save_sample.h"
#include "core/tiers/context.h"
#include "policies/checkpoints.h"
#include "policies/run_identity.h"

namespace stage {

// A checkpoint that `--move` took to remotes alone, where no index finds it.
struct FarMove {
  std::string name;
  std::string location;
  Time saved;
  bool is_resumable = false;

  bool operator==(const FarMove&) const = default;
};

// What commands have seen of a run's folder. Later ones tell by it whether the folder still holds
// that run.
struct SeenRun {
  FileId folder;
  std::vector<SeenSave> saves;  // The earliest first.
  Key reached;                  // Of the last complete save.
  std::optional<LogEnds> training_log;
  // The saves up to then were left in the folder by the run before.
  std::optional<Time> earlier_until;
  // A log that lay beside the saves. Rotating saves leaves it there, and emptying the folder does
  // not.
  std::string log_name;
  FileId log;
  bool was_emptied = false;
  std::optional<Time> resumed;  // When `latest` last gave a job one of its checkpoints.
  bool is_resumed_from_copy = false;
  // A watch has begun since the last save, so the next one is of its project, whichever run it
  // starts.
  bool is_watched = false;

  bool operator==(const SeenRun&) const = default;
};

// What the user's commands remember of the run at one path. It is among the user's own records,
// since it must outlast a purge of the run's tier.
struct RunRecord {
  RunId run;
  SeenRun seen;
  std::optional<Order> order;
  std::string finished_save;              // The name of one that was seen to be resumable.
  std::vector<std::string> copy_folders;  // That it was promoted into.
  std::vector<std::string> moved_to;      // The items whose sources `--move` took away.
  std::optional<FarMove> newest_far_move;
  std::optional<Surroundings> project;  // In which it was watched, or else first promoted.

  bool operator==(const RunRecord&) const = default;
  bool has_past() const { return *this != RunRecord{.run = RunId{run.path, run.generation}}; }
  // The record of the next run at its path, which has no copies, no order and no past. Commands
  // that give the same `salt` agree on its generation, even if none of them can store it.
  RunRecord successor(std::uint64_t salt) const;

  static constexpr const char* kFormat = "run-state";
  static RunRecord decode(const StoredRecord& stored);
  void encode(nlohmann::ordered_json& json, const std::string& root) const;
};

// One with no past if there is none. Throws if there is one that cannot be read.
RunRecord read_run_record(Context& context, const std::string& run);
std::vector<RunRecord> read_run_records(Context& context, const Problem& unreadable);

// As RecordStore::update().
void change_run_record(Context& context, const std::string& run,
                       const std::function<void(RunRecord&)>& change);

// Also over a record that cannot be read.
void write_run_record(Context& context, const RunRecord& record);

// Puts `path` last in one of a record's lists, dropping the oldest beyond a bound.
void add_recent(std::vector<std::string>& list, const std::string& path);

}  // namespace stage
