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
  std::vector<std::string> paths;  // Resolved. They go together or not at all.
  // At least one of these three is set.
  std::optional<TreeState> state;  // Of `paths`, as it was when they were judged.
  std::optional<Fingerprint> fingerprint;
  std::vector<std::uint64_t> inodes;  // Of `paths`, whatever they hold by now.
  std::optional<Digest> item;         // Its id, if it goes as an item that has a record.
  std::string trash_of;  // The place whose trash it goes through, if not that of the first path.
};

// A rule has dropped it.
struct RuleVerdict {
  // Throws Doubt unless the rule's grounds still hold.
  std::function<void()> confirm = [] {};
  // What the rule keeps in its place. Trainers seldom sync, so that is done if no trash will hold
  // it.
  std::vector<std::string> kept;
};

// The user asked for it, and is not kept back by their own idle leases.
struct UserCommand {
  bool now = false;                // Skip the trash.
  bool force = false;              // Even if it is held.
  std::optional<CopyProof> proof;  // Only if this holds.
};

// A proof by itself says that it is a spare copy, which may go to make room.
using Reason = std::variant<CopyProof, RuleVerdict, UserCommand>;

// The one way in which the user's data is deleted. It checks that `what` is unchanged and not held
// and that the reason stands, renames it into the trash, and checks again there. On any doubt it
// renames it back and throws: Doubt, unless the user asked for it.
//
//   Reason       Fate                  An item
//   CopyProof    Deleted               Must be a pulled one, and unedited. Its path stays reserved.
//   RuleVerdict  Stays for keep_trash  Must be a rescue, and unedited. Its path is freed.
//   UserCommand  The same, or `now`    Its path is freed.
void remove(Context& context, Holds& holds, const Removable& what, const Reason& reason);

// The same for what lies in the trash already, which is deleted.
void remove(Context& context, Holds& holds, const Trashed& entry, const Reason& reason);

// For plans, these are the looks at the holds that remove() takes again.
void check_not_held(Context& context, Holds& holds, const Removable& what, const Reason& reason);
// Empty if it is free. Only what a rule dropped can be held in the trash.
std::string hold_in_trash(Context& context, Holds& holds, const Trashed& entry);

std::vector<std::uint64_t> inodes_of(const Context& context, const std::vector<std::string>& paths);

}  // namespace stage
