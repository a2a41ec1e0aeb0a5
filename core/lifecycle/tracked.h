#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/context.h"
#include "core/runs/best.h"
#include "io/error.h"
#include "policies/retention.h"

namespace stage {

// What a sweep needs of the shell in which a path was tracked, since cron has none of it.
struct Surroundings {
  RememberedSettings settings;
  std::map<std::string, std::string> variables;  // By which the site's tools are found.
  std::map<std::string, std::string> mounts;     // By tier: the mount point that held its root.
};

// A run, or a folder of runs, under a policy.
struct Tracked {
  std::string path;  // Resolved.
  RetentionRules rules;
  BestRule best;
  bool share = false;  // Whether its rescues are readable by the group of a shared tier.
  Time since;
  Surroundings surroundings;
  std::optional<Packing> packing;  // Of its rescues. Unless it is set, their tier decides.
};

// The user's, by path. A record that cannot be read goes to `unreadable`.
std::vector<Tracked> read_tracked(Context& context, const Problem& unreadable);
// The same, passing over those in silence.
std::vector<Tracked> read_tracked(Context& context);
void write_tracked(Context& context, const Tracked& tracked);
// Returns whether it was tracked.
bool remove_tracked(Context& context, const std::string& path);

// Changes when a path is tracked, tracked again or untracked. Nothing if none ever was.
std::optional<Stamp> stamp_of_tracked(Context& context);

// The innermost of `all` that holds the resolved `path`, whose rules it follows; or null.
const Tracked* tracked_holding(const std::vector<Tracked>& all, const std::string& path);

}  // namespace stage
