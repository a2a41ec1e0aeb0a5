#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <set>
#include <string>

#include <string_view>
#include "core/records/record_store.h"
#include "core/tiers/context.h"

namespace stage {

// A hold keeps everything at and below a path from being deleted. It is either a pin ("keep this")
// or a lease ("a job is using this").
//
// A hold is a record in the path's tier, where every member's sweep sees it. Pins on a purged tier
// or outside the tiers are kept among the user's own records, which no purge reaches.
struct HoldRecord {
  std::string path;  // With links resolved.
  std::uint32_t owner = 0;
  // Set only for a lease. The term runs from the mtime of the record's file.
  std::optional<std::chrono::seconds> term;
  std::string job;  // The batch job in which a lease was taken, if any.
  // Set only for an implied pin, which stage puts on the base model of an adapter. It is the run or
  // item that holds the adapter.
  std::string needed_by;
  Stamp stamp;  // The stamp of what a person pinned. It identifies the file after a rename.

  bool is_for_hook = false;  // See lease_for_hook().

  // The name starts with hold_prefix(), so that even an unreadable record shows what it covers.
  std::string file_name(const std::string& root) const;

  static constexpr const char* kFormat = "hold";
  static HoldRecord decode(const StoredRecord& stored);
  void encode(nlohmann::ordered_json& json, const std::string& root) const;
  // That of a lease is kLeaseLabel and the path_key() of its path from `root`.
  std::string label(const std::string& root) const;
};

inline constexpr std::string_view kLeaseLabel = "lease-";

RecordStore<HoldRecord> holds_of_user(Context& context);
RecordStore<HoldRecord> holds_of_tier(Context& context, const std::string& path);

// Returns how the file names of all holds on `path` begin. `root` is the tier's root, or "/" for
// the user's own records.
std::string hold_prefix(const std::string& path, const std::string& root);

// Takes or renews the caller's lease on `path`, and returns whether the path still exists
// afterwards. If so it is safe, because a removal renames first and looks for holds second. A
// failure to write the lease is only a warning.
bool lease(Context& context, const std::string& path);

// These take and end a lease for the work that `watch --on-promote` starts. That work outlives the
// watch's job, so only the tier's term counts. Requires: `path` is in a tier.
void lease_for_hook(Context& context, const std::string& path);
void end_lease_for_hook(Context& context, const std::string& path);
bool is_leased_for_hook(Context& context, const std::string& path);

// These add and remove the caller's own pin. They return whether anything changed, or in a dry run
// whether it would.
bool pin(Context& context, const std::string& path, const std::string& needed_by = {});
bool unpin(Context& context, const std::string& path, const std::string& needed_by = {});

// Returns the paths of the caller's explicit pins, from the tier of `path` and from the user's own
// records.
std::set<std::string> pinned_paths(Context& context, const std::string& path);

// If `item` is the copy of an adapter's checkpoint, pins its base model. A failure is only a
// warning.
void pin_base_model_of(Context& context, const std::string& item);

// Returns the path to pin for the adapter at the resolved path `adapter`, or nothing unless
// `base_model` names a path in a tier. The trainer's working folder is unknown, so a relative
// `base_model` is tried from each ancestor of the adapter, nearest first.
std::optional<std::string> base_model_path(Context& context, const std::string& base_model,
                                           const std::string& adapter);

}  // namespace stage
