#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "core/holds/holds.h"
#include "core/items/tree_state.h"
#include "core/removal/copy_proof.h"
#include "core/removal/trashed.h"

namespace stage {

// Something to remove, and how to tell that it is still the thing that was judged.
struct Removable {
  std::vector<std::string> paths;  // Resolved. They are removed together or not at all.
  // At least one of these three is set.
  std::optional<TreeState> state;     // The state of `paths` when they were judged.
  std::vector<std::uint64_t> inodes;  // The inodes of `paths`, if their content may change.
  std::optional<Digest> item;         // The id, if this is an item with a record.
  std::string trash_of;  // A path whose trash is used; by default the first of `paths`.
};

// A reason to remove: a retention rule has dropped the data.
struct RuleVerdict {
  // Throws StalePlanError unless the rule's grounds still hold.
  std::function<void()> confirm = [] {};
  // The paths that the rule keeps instead. Trainers seldom sync, so these are synced before a
  // deletion that skips the trash.
  std::vector<std::string> kept;
};

// A reason to remove: the user asked for it. The user's own idle leases do not prevent that.
struct UserCommand {
  bool now = false;                // Skip the trash.
  bool force = false;              // Remove it even if it is pinned or leased.
  std::optional<CopyProof> proof;  // If set, remove it only while this proof holds.
};

// A CopyProof by itself is the reason to evict: the data is a spare copy, which may go to make
// room.
using Reason = std::variant<CopyProof, RuleVerdict, UserCommand>;

// The one way in which the user's data is deleted. It checks that `what` is unchanged and not held
// and that the reason stands, renames it into the trash, and checks again there. On any doubt it
// renames it back and throws StalePlanError. If a pin or lease blocks a UserCommand, the error is
// Failure::kUsage instead.
//
// The reason decides what happens next, and which items may be removed:
// - CopyProof: the data is deleted at once. An item must be pulled and unedited, and its path stays
//   reserved for the same content.
// - RuleVerdict: the data stays in the trash for the tier's keep_trash. An item must be rescued and
//   unedited, and its path is freed for other content.
// - UserCommand: the data stays in the trash too, unless `now` or `proof` is set. An item's path is
//   freed, unless `proof` is set.
void remove(Context& context, HoldIndex& holds, const Removable& what, const Reason& reason);

// Deletes an entry of the trash, after checking the reason and the holds once more.
void remove(Context& context, HoldIndex& holds, const Trashed& entry, const Reason& reason);

// For plans: throws as remove() would if `what` is pinned or leased.
void check_not_held(Context& context, HoldIndex& holds, const Removable& what,
                    const Reason& reason);
// Describes the pin or lease that keeps `entry` in the trash, or returns the empty string. Only
// what a rule dropped can be held there.
std::string hold_in_trash(Context& context, HoldIndex& holds, const Trashed& entry);

// The inode of each path, or 0 for a path that does not exist.
std::vector<std::uint64_t> inodes_of(const Context& context, const std::vector<std::string>& paths);

}  // namespace stage
