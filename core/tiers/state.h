#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "core/tiers/context.h"
#include "core/tiers/own_names.h"
#include "policies/access.h"

namespace stage {

// Whether `name` is one that stage keeps for itself; see own_names.h.
bool is_own_name(std::string_view name);

// Whether the resolved `path` is on a tier that is known to last, and not in its trash or drafts.
bool is_lasting(Context& context, const std::string& path);

// Throws Failure::kNotFound unless it is a folder.
FileStatus status_of_root(Context& context, const Tier& tier);

// The group that `tier` is shared with. Nothing if it is not shared, or if it would be shared with
// the group of its root and the user is not in that.
std::optional<std::uint32_t> sharing_group(Context& context, const Tier& tier);

// How new things get their access in the resolved `folder`, which need not exist yet.
AccessRule access_rule_in(Context& context, const std::string& folder);

enum class Section : std::uint8_t {
  // All members of a shared tier write these.
  kItems,
  kRuns,
  kClaims,
  kHolds,
  kSpace,
  // These are each user's own.
  kDrafts,
  kStamps,
  kJobs,
  kResume,
  kTrash,
  kStorage,
};

// The folder of plain files in which a tier keeps its state.
class State {
 public:
  // The state that covers the resolved `path`: its tier's, or outside all tiers that of `path`.
  State(Context& context, const std::string& path);

  const std::string& root() const { return root_; }  // Of the tier.
  bool is_shared() const { return rule_.shared; }
  Permissions file_permissions() const;

  // Both throw Failure::kDenied if a user's own section belongs to someone else.
  std::optional<Folder> find(Section section) const;
  Folder make(Section section) const;

 private:
  std::optional<Folder> open(Section section, bool make) const;

  Context& context_;
  std::string root_;
  std::string folder_name_;
  AccessRule rule_;
};

}  // namespace stage
