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

// The room in one place as it is now, less what is planned for it. Its steps need it to be alive.
class Space {
 public:
  // `folder` is resolved and need not exist. Drafts for `own_slot` are not counted: they are the
  // copy that room is sought for.
  Space(Context& context, Holds& holds, Copies& copies, const std::string& folder,
        const std::string& own_slot = {});

  // The disk's, those of the site's tools, and the tier's budget. What running copies have yet to
  // write counts as used.
  const std::vector<Quota>& quotas() const { return quotas_; }

  // The tier's items, drafts and trash.
  Amount staged();

  // For a draft that is resumed: the disk and the quotas count this much of it already.
  void count_as_written(Amount amount);
  void leave_out_budget();
  // For what another part of a plan will move to the trash, which the budget counts.
  void count_as_trashed(Amount amount);
  // For what another part of a plan will delete.
  void count_as_freed(const std::string& path, Amount amount);
  void count_draft_as_cleared(const std::string& path);

  // The deletions after which `need` fits, which then counts as used. Nothing, and no deletion, if
  // there are not enough. Spare copies go: from the trash, idle drafts, and under a budget the
  // user's least recently used pulled items. So do the automatic copies that a run's rules dropped
  // from the folder that the room is for. That is this one's, unless a plan names it with `into`;
  // then those that the same plan drops count too.
  std::optional<Steps> plan_room(Amount need, Margin margin = Margin::kNone,
                                 const std::string& into = {});

  // Names the limit that `need` breaks, and what holds the space.
  Error no_room(Amount need);
  // Warns if a cached figure says that it will not fit.
  void warn_of_hints(Amount need) const;

 private:
  struct Holder {
    std::string path;  // Empty for drafts that are being written, and for what is other users' own.
    std::string what;
    Occupant occupant;
    std::optional<ItemRecord> record;
    std::optional<Trashed> trashed;
    std::string why_it_stays;
  };

  std::vector<Holder>& holders();
  std::string idle_draft(const LedgerEntry& entry) const;
  std::optional<Step> plan_to_free(Holder& holder, const std::string& into);
  std::optional<Step> plan_to_empty(Holder& holder, const std::string& into);
  bool gives_way(const Trashed& entry, const std::string& into) const;
  Step plan_to_empty_once_dropped(const Holder& holder);
  std::optional<Step> plan_to_evict(Holder& holder);

  Context& context_;
  Holds& holds_;
  Copies& copies_;
  const std::string folder_;
  const Tier* tier_;
  std::vector<LedgerEntry> ledger_;
  std::vector<Quota> quotas_;
  std::optional<std::vector<Holder>> holders_;
  std::set<std::string> freed_;
};

}  // namespace stage
