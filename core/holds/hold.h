#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <set>
#include <string>

#include "core/records/record_store.h"
#include "core/tiers/context.h"

namespace stage {

// A pin ("keep this") or a lease ("a job is using this"). It covers all at and under its path.
// Each is a record in the path's tier, where every member's sweep sees it. Pins on a purged tier,
// and pins outside the tiers, are among the user's own records.
struct Hold {
  std::string path;  // Resolved.
  std::uint32_t owner = 0;
  std::optional<std::chrono::seconds> term;  // Of a lease, from its file's mtime.
  std::string job;                           // Of a lease that was taken in one.
  std::string needed_by;  // Of an implied pin: the run or item with an adapter for this model.
  Stamp stamp;            // Of what a person pinned, by which it is known after a rename.

  // It starts with hold_prefix(), so that even a record that cannot be read says what it covers.
  std::string file_name(const std::string& root) const;

  static constexpr const char* kFormat = "hold";
  static Hold decode(const StoredRecord& stored);
  void encode(nlohmann::ordered_json& json, const std::string& root) const;
};

RecordStore<Hold> holds_of_user(Context& context);
RecordStore<Hold> holds_of_tier(Context& context, const std::string& path);

// `root` is that of the tier, or "/" for the user's own records.
std::string hold_prefix(const std::string& path, const std::string& root);

// Takes or renews the caller's lease. A failure is only a warning. Whoever removes something looks
// for holds after renaming it, so the path is safe if it is still there afterwards. Returns that.
bool lease(Context& context, const std::string& path);

// Both are the caller's, and return whether anything changed; in a dry run, whether it would.
bool pin(Context& context, const std::string& path, const std::string& needed_by = {});
bool unpin(Context& context, const std::string& path, const std::string& needed_by = {});

// What the caller has pinned in the tier of `path`, and all that they keep pins for themselves.
std::set<std::string> pinned_paths(Context& context, const std::string& path);

// Pins the base model of a checkpoint's copy, if that is an adapter's. A failure is only a warning.
void pin_base_model_of(Context& context, const std::string& item);

// What to pin for the adapter at the resolved path `adapter`: nothing unless it names a path in a
// tier. Nobody knows where a relative one started, so the nearest folder above that has it counts.
std::optional<std::string> base_model_path(Context& context, const std::string& base_model,
                                           const std::string& adapter);

}  // namespace stage
