#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "core/items/snapshot.h"
#include "core/records/plan.h"
#include "core/removal/trashed.h"
#include "core/tiers/state.h"
#include "policies/room.h"

namespace stage {

// The time until which data that was `removed` then can be restored whole. That is the end of the
// tier's keep_trash, or the time when the purge may take the oldest file, whichever comes first.
Time end_in_trash(const Tier& tier, Time removed, Time purge_clock);

// The user's trash in one tier, which remove() works with. Data is renamed here first, where nobody
// can reach it by name, and only then checked. An entry's name holds its whole record, so trashing
// needs no free space. Only `rm --now` deletes in place, where no such rename is possible.
class Trash {
 public:
  // The trash of the tier that holds the resolved `path`. Outside the tiers it lies in that folder.
  Trash(Context& context, const std::string& path) : context_(context), state_(context, path) {}

  const std::string& root() const { return state_.root(); }

  // Makes the trash folder now, so that it exists when the tier is full.
  void prepare() const { state_.make(StateSection::kTrash); }

  // All the user's entries, the oldest first.
  std::vector<Trashed> entries() const;
  // What teammates have put into the tier's common trash. That holds only the pulled items which
  // any member may evict. They are checked, and later deleted, in the trash of whoever does so.
  std::vector<Trashed> entries_of_others() const;

  // The time by the file system's clock, from which the entries have their times.
  Time now() const;
  Usage usage_of(const Trashed& entry) const;
  Amount size_of(const Trashed& entry) const { return usage_of(entry).size; }
  // Describes what the purge has taken from entries that were removed together. Returns the empty
  // string if no loss shows.
  std::string loss_of(const std::vector<Trashed>& together) const;

  // Renames `paths` into the trash, and calls `check` with their new paths. If `check` throws, they
  // are renamed back. Otherwise they stay, or are deleted at once if `fate` is kDeleted. Throws
  // StalePlanError if a path has gone. The paths may lie in different folders, and go together or
  // not at all: after a kill, plan_recovery() sees to that. For the user's data, only remove() may
  // call take() or empty().
  using Check = std::function<void(const std::vector<std::string>&)>;
  void take(const std::vector<std::string>& paths, TrashState fate, const Check& check) const;

  // Renames `entry` back to its origin. Throws Failure::kUsage if something else is there.
  void put_back(const Trashed& entry) const;
  // Deletes `entry` for good. It is first renamed to the state kDeleted, so that after a kill
  // nobody restores half of it.
  void empty(const Trashed& entry) const;

  // Plans to undo or finish the removals that killed commands left halfway. It undoes only those
  // that took something from under `folder`, but finishes deletions wherever they came from.
  Steps plan_recovery(const std::string& folder) const;

  // Measures and records the size of this trash, so that teammates can count it. The functions
  // above only correct that figure by what they move. A failure is ignored.
  void publish_size() const;

 private:
  void add_entries(const Folder& trash, std::vector<Trashed>& entries) const;
  std::vector<Trashed> common_entries(bool are_own) const;
  bool is_common(const Trashed& entry) const;
  bool is_open_pull(const Trashed& entry) const;
  bool is_being_evicted(const Trashed& entry, const FileStatus& status) const;
  Folder folder_of(const Trashed& entry) const;
  void leave_to_group(Trashed& entry) const;
  std::vector<Trashed> take_and_check(const std::vector<std::string>& paths, TrashState unchecked,
                                      TrashState checked, const Check& check) const;
  void empty_together(const std::vector<Trashed>& taken) const;
  Steps plan_to_finish(const Trashed& entry, const std::vector<Trashed>& all) const;
  Steps plan_to_undo(const std::string& token, const std::vector<Trashed>& all) const;
  bool is_purged() const;
  bool is_counted() const;
  Amount counted_size_of(const std::vector<Trashed>& entries) const;
  void correct_size(Amount added, Amount removed) const;
  void move_back(const Trashed& entry) const;
  void erase(const Trashed& entry) const;
  // Renames `name` into the folder `trash` and returns the new entry, or nothing if another process
  // took it first.
  std::optional<Trashed> rename(const Folder& from, const std::string& name, const Folder& trash,
                                Trashed entry, TrashState fate) const;

  Context& context_;
  TierState state_;
};

}  // namespace stage
