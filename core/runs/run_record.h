#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "core/records/anchors.h"
#include "core/records/record_store.h"
#include "core/records/shell_settings.h"
#include "core/runs/run_id.h"
#include "core/runs/save_sample.h"
#include "core/tiers/context.h"
#include "policies/checkpoints.h"
#include "policies/run_identity.h"

namespace stage {

// A checkpoint's copy on a remote, which no local index lists.
struct RemoteMove {
  std::string name;
  std::string location;
  Time saved;
  bool is_resumable = false;

  bool operator==(const RemoteMove&) const = default;
};

// What commands have seen in a run's folder. Later commands compare with it to tell whether the
// folder still holds the same run.
struct SeenRun {
  FileId folder;
  std::vector<SeenSave> saves;  // The earliest first.
  Key reached;                  // The key of the last complete save.
  std::optional<LogEnds> training_log;
  // Saves up to this time were left in the folder by the previous run.
  std::optional<Time> earlier_until;
  // A log that lay beside the saves. It survives the rotation of saves, but not an emptying of the
  // folder.
  std::string log_name;
  FileId log;
  bool was_emptied = false;
  std::optional<Time> resumed;  // When `latest` last gave a job one of its checkpoints.
  bool is_resumed_from_copy = false;
  // A watch has begun since the last save. The next save then belongs to the watch's project, even
  // if it starts a new run.
  bool is_watched = false;

  bool operator==(const SeenRun&) const = default;
};

// What the user's commands remember of the run at one path. It is among the user's own records,
// since it must outlast a purge of the run's tier.
struct RunRecord {
  RunId run;
  SeenRun seen;
  std::optional<Order> order;
  std::string finished_save;                  // The name of a save that was seen to be resumable.
  std::vector<std::string> copy_folders;      // The folders that it was promoted into.
  std::vector<std::string> moved_to;          // The items whose sources `--move` took away.
  std::optional<RemoteMove> newest_far_move;  // Of those that `--move` took to remotes alone.
  std::optional<RemoteMove> newest_far_copy;  // Of those that were promoted and stayed here too.
  std::optional<ShellSettings> project;  // The project in which it was watched or first promoted.

  bool operator==(const RunRecord&) const = default;
  bool has_past() const { return *this != RunRecord{.run = RunId{run.path, run.generation}}; }
  // The record of the next run at its path, which has no copies, no order and no past. Commands
  // that give the same `salt` agree on its generation, even if none of them can store it.
  RunRecord successor(std::uint64_t salt) const;

  static constexpr const char* kFormat = "run-state";
  static RunRecord decode(const StoredRecord& stored);
  void encode(nlohmann::ordered_json& json, const std::string& root) const;
  std::string label(const std::string& /*root*/) const { return path_key(run.path); }
};

// Returns a record with no past if none is stored. Throws if the stored record cannot be read.
RunRecord read_run_record(Context& context, const std::string& run);
// Returns at least the records of the runs at and below `path`.
std::vector<RunRecord> read_run_records(Context& context, const Problem& unreadable,
                                        const std::string& path = "/");
void mend_labels_of_runs(Context& context);

// Applies `change` safely beside other commands, as RecordStore::update() does.
void change_run_record(Context& context, const std::string& run,
                       const std::function<void(RunRecord&)>& change);

// Replaces the stored record, even one that cannot be read.
void write_run_record(Context& context, const RunRecord& record);

// Records a copy on a remote for `latest`, which asks no remote. A copy that can be resumed counts
// for more than newer weights.
void remember_far_copy(Context& context, const std::string& run, const RemoteMove& copy);

// Appends `path` to one of a record's lists, unless it is there. A full list drops its oldest path.
void add_recent(std::vector<std::string>& list, const std::string& path);

}  // namespace stage
