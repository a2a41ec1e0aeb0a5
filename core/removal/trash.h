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

// Until when what was `removed` can be restored whole: for the tier's term, or until the purge may
// take its oldest file.
Time end_in_trash(const Tier& tier, Time removed, Time purge_clock);

// The user's trash in one tier, which remove() works with. Everything that stage deletes goes
// through it: it is renamed here first, where nobody can reach it by name, and only then checked.
// An entry's name is all the record that there is, so none of this needs room.
class Trash {
 public:
  // That of the tier of the resolved `path`; outside the tiers, one in that folder.
  Trash(Context& context, const std::string& path) : context_(context), state_(context, path) {}

  const std::string& root() const { return state_.root(); }

  // So that it is there when the tier is full.
  void prepare() const { state_.make(Section::kTrash); }

  // The oldest first.
  std::vector<Trashed> entries() const;
  // By the clock that the entries' times are from.
  Time now() const;
  Usage usage_of(const Trashed& entry) const;
  Amount size_of(const Trashed& entry) const { return usage_of(entry).size; }
  // What the purge has taken of entries that went together, for a message. Empty if nothing shows.
  std::string loss_of(const std::vector<Trashed>& together) const;

  // Renames `paths` here, and calls `check` with where they now lie. If that throws, they are
  // renamed back. Throws Doubt if one has gone. They may lie in different folders, and go all or
  // not at all: after a kill, plan_recovery() sees to that. The user's data comes here, and is
  // emptied, only through remove().
  using Check = std::function<void(const std::vector<std::string>&)>;
  void take(const std::vector<std::string>& paths, Fate fate, const Check& check) const;

  // Throws Failure::kUsage if something else is at its origin.
  void put_back(const Trashed& entry) const;
  void empty(const Trashed& entry) const;

  // Undoes or finishes what killed commands left halfway, of things from under `folder` and all
  // that was taken with them.
  Steps plan_recovery(const std::string& folder) const;

  // Lets teammates count this trash against the tier's budget. Failure is silent.
  void publish_size() const;

 private:
  std::vector<Trashed> take_and_check(const std::vector<std::string>& paths, Fate meanwhile,
                                      Fate settled, const Check& check) const;
  void empty_together(const std::vector<Trashed>& taken) const;
  Steps plan_to_finish(const Trashed& entry, const std::vector<Trashed>& all) const;
  Steps plan_to_undo(const std::string& token, const std::vector<Trashed>& all) const;
  bool is_purged() const;
  bool is_counted() const;
  void publish_size_after(const Folder& trash, const Trashed& gone) const;
  // Returns the entry under its new name; nothing if another process was faster.
  std::optional<Trashed> rename(const Folder& from, const std::string& name, Trashed entry,
                                Fate fate) const;

  Context& context_;
  State state_;
};

}  // namespace stage
