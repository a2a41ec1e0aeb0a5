#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/records/record_store.h"
#include "core/records/shell_settings.h"
#include "core/runs/best.h"
#include "core/tiers/context.h"
#include "io/base/error.h"
#include "policies/retention.h"

namespace stage {

// A run, or a folder of runs, that the user has put under rules with `stage track`.
struct Tracked {
  std::string path;  // Resolved.
  RetentionRules rules;
  BestRule best;
  bool share = false;  // Whether its rescues are readable by the group of a shared tier.
  Time since;
  ShellSettings shell_settings;
  std::optional<Packing> packing;  // How rescues are packed. If unset, their tier decides.
  // The record exists only to keep a run in another project than the tracked folder around it.
  // read_tracked() gives it that folder's rules.
  bool inherits = false;
  // The user never tracked this path. The rules followed a renamed folder here, and end when it
  // leaves.
  bool is_carried = false;

  static constexpr const char* kFormat = "tracked";
  static Tracked decode(const StoredRecord& stored);
  void encode(nlohmann::ordered_json& json, const std::string& root) const;
  std::string label(const std::string& /*root*/) const { return path_key(path); }
};

// The user's tracked paths, sorted. The error for a record that cannot be read goes to
// `unreadable`.
std::vector<Tracked> read_tracked(Context& context, const Problem& unreadable);
// The same, but ignores records that cannot be read.
std::vector<Tracked> read_tracked(Context& context);
// These return at least the tracked paths at, above and below the resolved `path`.
std::vector<Tracked> read_tracked_near(Context& context, const std::string& path,
                                       const Problem& unreadable);
std::vector<Tracked> read_tracked_near(Context& context, const std::string& path);
// Returns some of the tracked paths, or none if there are none.
std::vector<Tracked> read_a_few_tracked(Context& context);
// Whether the resolved `path` is at or below a tracked path.
bool is_tracked(Context& context, const std::string& path);
void mend_labels_of_tracked(Context& context);

void write_tracked(Context& context, const Tracked& tracked);
// Returns whether it was tracked.
bool remove_tracked(Context& context, const std::string& path);

// Makes sweeps look after the resolved `run` with the tiers of its own `project`, if its rules were
// given in another project. Its rescues are then not shared.
void keep_in_project(Context& context, const std::string& run, const ShellSettings& project);
// Call this when a new run takes the path `run`. It removes a carried record there, and unless
// `keeps_project` is set, one that keep_in_project() made.
void untrack_with_run(Context& context, const std::string& run, bool keeps_project = false);

// A stamp that changes whenever a path is tracked or untracked. Nothing if no path ever was.
std::optional<Stamp> stamp_of_tracked(Context& context);

// The innermost of `all` at or above the resolved `path`, which gives it its rules; or null.
const Tracked* tracked_holding(const std::vector<Tracked>& all, const std::string& path);

}  // namespace stage
