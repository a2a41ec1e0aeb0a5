#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include <vector>
#include "core/tiers/context.h"
#include "core/tiers/own_names.h"
#include "policies/access.h"

namespace stage {

// Whether `tier`, which may be null, is within `rescue_before` of its end, or past it.
bool is_ending(const Context& context, const Tier* tier);

// Whether the resolved `path` is on a tier that is known to last and is not ending, and not in its
// trash or drafts.
bool is_lasting(Context& context, const std::string& path);

// Whether each node has its own `tier`, and this node has no folder for it. That is usual for the
// tier ram before the first pull, and on some sites for the tier local outside a job.
bool is_absent_from_node(Context& context, const Tier& tier);

// Makes the folder of the tier ram, private to the user, if the resolved `path` is in that tier.
// The folder of the tier local is the site's to make, so this throws if that one is missing.
// Throws Failure::kDenied if another user has taken the folder's name.
void prepare_node_tier_for(Context& context, const std::string& path);

// Returns the status of the tier's root. Throws Failure::kNotFound unless that is a folder.
FileStatus status_of_root(Context& context, const Tier& tier);

// Returns the group that `tier` is shared with. Returns nothing if the tier is not shared, or if
// its group is that of its root folder and the user is not a member.
std::optional<std::uint32_t> sharing_group(Context& context, const Tier& tier);

// The present tiers that have `shared` set, one for each root.
std::vector<const Tier*> shared_tiers(Context& context);

// Whether the group of the resolved `path`'s shared tier can read it, its ancestors counted.
bool is_open_to_its_group(Context& context, const std::string& path);

// Returns the rule for the access of new files in the resolved `folder`, which need not exist.
AccessRule access_rule_in(Context& context, const std::string& folder);

// The subfolders of a tier's state folder.
enum class StateSection : std::uint8_t {
  // All members of a shared tier can write the sections in this first group.
  kItems,
  kRuns,
  kClaims,
  kHolds,
  kSpace,
  kTags,
  kHistory,
  kCommonTrash,
  // Each user has a private set of the sections from here on.
  kDrafts,
  kStamps,
  kJobs,
  kResume,
  kTrash,
  kStorage,
};

// The folder `.stage/` at a tier's root, in which the tier keeps its state as plain files.
class TierState {
 public:
  // Stands for the state of the tier that holds the resolved `path`. Outside all tiers, the state
  // folder lies in `path` itself.
  TierState(Context& context, const std::string& path);

  // Returns the caller's own state in `folder`, a part of this tier that has another quota project.
  TierState private_in(const std::string& folder) const;

  const std::string& root() const { return root_; }  // The folder above `.stage/`.
  bool is_shared() const { return rule_.shared; }
  Permissions file_permissions() const;

  // find() opens a section if it exists, and make() creates it if not. Both throw Failure::kDenied
  // if a section that should be the user's own belongs to someone else.
  std::optional<Folder> find(StateSection section) const;
  Folder make(StateSection section) const;

 private:
  // One of the folders on the way from the root to a section.
  struct Level {
    std::string name;
    bool is_own = false;  // It is private to the caller.
  };

  std::vector<Level> levels_of(StateSection section) const;
  Permissions permissions_of(const Level& level) const;

  Context& context_;
  std::string root_;
  std::string folder_name_;
  AccessRule rule_;
};

}  // namespace stage
