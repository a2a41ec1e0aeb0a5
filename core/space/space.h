#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "core/holds/holds.h"
#include "core/holds/ledger.h"
#include "core/records/plan.h"
#include "core/removal/trashed.h"
#include "core/space/copies.h"
#include "policies/room.h"

namespace stage {

// Tracks the free space of one folder while a plan is made, and plans deletions if it is short. The
// steps that it returns refer to it, so it must outlive them.
class SpacePlanner {
 public:
  // `folder` must be resolved, but need not exist. Drafts for `own_slot` are not counted, because
  // they are the copy that room is sought for. If the budget is sure to have room for `need` and
  // `margin`, its use in quotas() is only an upper bound, which takes no look at each item.
  SpacePlanner(Context& context, HoldIndex& holds, CopyIndex& copies, const std::string& folder,
               const std::string& own_slot = {}, std::optional<Amount> need = {},
               Margin margin = Margin::kNone);

  // The limits of the disk, of the site's quota tools and of the tier's budget. What running copies
  // have yet to write counts as used.
  const std::vector<Quota>& quotas() const { return quotas_; }

  // Returns the total size of the tier's items, drafts and trash.
  Amount staged();

  // Discounts the part of a resumed draft that the disk and the quotas count already.
  void count_as_written(Amount amount);
  void leave_out_budget();
  // Accounts for data that another part of the plan will move to the trash. The budget counts that.
  void count_as_trashed(Amount amount);
  // These account for data that another part of the plan will delete.
  void count_as_freed(const std::string& path, Amount amount);
  void count_draft_as_cleared(const std::string& path);

  // Plans the deletions after which `need` fits, and then counts `need` as used. Returns nothing,
  // and plans no deletion, if not enough can be freed.
  //
  // Only spare data goes: trash that has another copy, idle drafts, and under a budget the
  // least recently used pulled items, which under the project's budget may be a teammate's. So do
  // automatic copies that a run's rules dropped from the folder that the room is for. That is the
  // constructor's `folder`, unless `into` names another. With `into`, copies that the same plan is
  // about to drop count too.
  std::optional<Steps> plan_room(Amount need, Margin margin = Margin::kNone,
                                 const std::string& into = {});

  // Returns an error that names the limit which `need` breaks, and what takes up the space.
  Error no_room(Amount need);
  // Warns if a quota tool whose figures may be stale says that `need` will not fit.
  void warn_of_hints(Amount need) const;

 private:
  // An item, a draft or an entry of the trash that takes up space in the tier.
  struct Consumer {
    // Empty for a draft that is being written, and for other users' drafts and trash.
    std::string path;
    std::string what;
    EvictionCandidate candidate;
    std::optional<ItemRecord> record;
    std::optional<Trashed> trashed;
    std::string why_it_stays;
  };

  Amount staged_at_most();
  std::vector<Consumer>& consumers();
  std::string idle_draft(const LedgerEntry& entry) const;
  std::optional<Step> plan_to_free(Consumer& consumer, const std::string& into);
  std::optional<Step> plan_to_empty(Consumer& consumer, const std::string& into);
  bool gives_way(const Trashed& entry, const std::string& into) const;
  Step plan_to_empty_once_dropped(const Consumer& consumer);
  std::optional<Step> plan_to_evict(Consumer& consumer);

  Context& context_;
  HoldIndex& holds_;
  CopyIndex& copies_;
  const std::string folder_;
  const Tier* tier_;
  std::vector<LedgerEntry> usage_;
  std::vector<Quota> quotas_;
  std::optional<std::vector<Consumer>> consumers_;
  std::set<std::string> freed_;
};

}  // namespace stage
