#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/records/record_store.h"
#include "core/records/surroundings.h"
#include "core/runs/best.h"
#include "core/tiers/context.h"
#include "io/base/error.h"
#include "policies/retention.h"

namespace stage {

// A run, or a folder of runs, under a policy.
struct Tracked {
  std::string path;  // Resolved.
  RetentionRules rules;
  BestRule best;
  bool share = false;  // Whether its rescues are readable by the group of a shared tier.
  Time since;
  Surroundings surroundings;
  std::optional<Packing> packing;  // Of its rescues. Unless it is set, their tier decides.
  // It is only there to keep a run in another project than that of the tracked folder around it.
  // read_tracked() gives it that folder's rules.
  bool inherits = false;
  // Nobody typed this path: the rules came here with a folder, and they end when that leaves.
  bool is_carried = false;

  static constexpr const char* kFormat = "tracked";
  static Tracked decode(const StoredRecord& stored);
  void encode(nlohmann::ordered_json& json, const std::string& root) const;
};

// The user's, by path. A record that cannot be read goes to `unreadable`.
std::vector<Tracked> read_tracked(Context& context, const Problem& unreadable);
// The same, passing over those in silence.
std::vector<Tracked> read_tracked(Context& context);
void write_tracked(Context& context, const Tracked& tracked);
// Returns whether it was tracked.
bool remove_tracked(Context& context, const std::string& path);

// Has the resolved `run` looked after with the tiers of its own `project`, if the rules that it
// follows were given in another. Its rescues are then not shared.
void keep_in_project(Context& context, const std::string& run, const Surroundings& project);
// For the next run at its path: ends what was tracked there only for the sake of `run`, and unless
// it `keeps_project`, what keep_in_project() did.
void untrack_with_run(Context& context, const std::string& run, bool keeps_project = false);

// Changes when a path is tracked, tracked again or untracked. Nothing if none ever was.
std::optional<Stamp> stamp_of_tracked(Context& context);

// The innermost of `all` that holds the resolved `path`, whose rules it follows; or null.
const Tracked* tracked_holding(const std::vector<Tracked>& all, const std::string& path);

}  // namespace stage
