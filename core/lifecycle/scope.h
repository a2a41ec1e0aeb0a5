#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/records/plan.h"
#include "core/remotes/place.h"
#include "core/runs/tracked.h"
#include "policies/tier_end.h"

namespace stage {

// The caller's present settings, variables and mounts, to be stored when the resolved `path` is
// tracked. A sweep from cron has none of them otherwise.
ShellSettings shell_settings_of(Context& context, const std::string& path);

// A place that `rescue_to` names.
struct RescueTarget {
  std::string name;
  const Tier* tier = nullptr;              // Null for a remote.
  std::optional<RemotePlace> checkpoints;  // The folder for copies on that remote.
  // Why the remote could not be reached. One sweep does not wait for it again.
  std::optional<Error> trouble;
};

// One set of tiers, with the paths that were tracked in it. A user has one for each project.
class Scope {
 public:
  Scope(Context& the_context, std::vector<const Tracked*> its_tracked,
        const std::vector<Tracked>& every_tracked, bool could_read_all = true);

  Context& context;
  const std::vector<const Tracked*> tracked;
  // The tracked paths of all scopes. For work on one path, those above and below it are enough.
  const std::vector<Tracked>& all_tracked;
  // False if a record could not be read. It might exempt any path from the rules around it.
  const bool knows_all_tracked;

  // The reason why `tier` cannot be worked on, if there is one. A mount point that has lost its
  // file system looks like an empty folder, and must not be taken for one.
  std::optional<Error> trouble_with(const Tier& tier) const;
  bool can_reach(const std::string& path) const;

  // Where data from the resolved `path` is rescued to, in order of preference. Contacts no host.
  std::vector<RescueTarget*> rescue_targets(const std::string& path, Threat threat) const;

 private:
  RescueTarget* target_named(const std::string& name) const;

  std::map<const Tier*, Error> troubles_;
  mutable std::map<std::string, RescueTarget> targets_;  // All rescues share a remote's connection.
};

// Calls `work` with each scope that has tracked paths, and last with the caller's own settings.
// What cannot be read, and what `work` throws, goes to `problem` and does not end the others.
void for_each_scope(Context& context, const std::function<void(const Scope&)>& work,
                    const Problem& problem);

}  // namespace stage
