#include "core/space/space.h"

#include <fmt/format.h>

#include <algorithm>

#include "core/base/escape.h"
#include "core/base/units.h"
#include "core/removal/drafts.h"
#include "core/removal/remove.h"
#include "core/removal/trash.h"
#include "core/space/quota.h"
#include "core/space/ram.h"
#include "io/base/path.h"
#include "io/process/accounts.h"

namespace stage {
namespace {

constexpr std::size_t kConsumersListed = 8;
constexpr const char* kGivesWay =
    "the run's rules no longer keep it, and a newer checkpoint needs the room";

// Whether the item at `path` exists. A teammate's private item cannot be seen, and counts as there.
bool may_be_there(const Context& context, const std::string& path) {
  try {
    return context.disk.status_of(join(path, kStateFolder)).has_value();
  } catch (const Error& error) {
    if (error.failure() != Failure::kDenied) throw;
    return true;
  }
}

// Lists the trash, or warns if a teammate has made it unusable. That must not stop a pull or a
// rescue.
std::vector<Trashed> entries_if_usable(const Context& context, const Trash& trash) {
  try {
    std::vector<Trashed> entries = trash.entries();
    std::ranges::move(trash.entries_of_others(), std::back_inserter(entries));
    return entries;
  } catch (const Error& error) {
    if (error.failure() != Failure::kDenied) throw;
    context.reporter.warn(with_remedy(error));
    return {};
  }
}

// Returns the entries of the usage table that still take up space, each with the size that it has
// or is about to have. Removes the caller's entries whose drafts are gone.
std::vector<LedgerEntry> read_usage_table(Context& context, const std::string& folder,
                                          const std::string& own_slot) {
  const UsageTable usage_table(context, folder);
  std::vector<LedgerEntry> entries = usage_table.entries();
  const std::optional<Folder> drafts =
      entries.empty() ? std::nullopt : TierState(context, folder).find(StateSection::kDrafts);
  const std::vector<std::string> own_drafts = names_in(drafts);
  std::erase_if(entries, [&](LedgerEntry& entry) {
    if (usage_table.is_being_filled(entry)) return entry.slot == own_slot;
    entry.size.bytes = entry.bytes_written;
    if (entry.owner != context.caller.user.id) return false;
    if (entry.draft.empty()) return true;  // The user's own trash is measured directly.
    const auto is_its_draft = [&](const std::string& name) {
      return name.find(entry.draft) != std::string::npos;
    };
    if (std::ranges::any_of(own_drafts, is_its_draft)) return entry.slot == own_slot;
    context.update_records("clear " + entry.name, [&] { usage_table.remove(entry); });
    return true;
  });
  return entries;
}

}  // namespace

SpacePlanner::SpacePlanner(Context& context, HoldIndex& holds, CopyIndex& copies,
                           const std::string& folder, const std::string& own_slot,
                           std::optional<Amount> need, Margin margin)
    : context_(context),
      holds_(holds),
      copies_(copies),
      folder_(folder),
      tier_(context.tier_of(folder)) {
  // The usage table is read before the quotas. A copy leaves the table only when the quotas count
  // it, so in this order no copy is missed.
  try {
    if (tier_ != nullptr) usage_ = read_usage_table(context, folder, own_slot);
  } catch (const Error& error) {
    if (error.failure() != Failure::kDenied) throw;
    context.reporter.detail(error.what());
  }
  quotas_ = read_quotas(context, folder, access_rule_in(context, folder).group);
  for (const LedgerEntry& entry : usage_) {
    const std::uint64_t to_come =
        entry.size.bytes - std::min(entry.size.bytes, entry.bytes_written);
    for (Quota& quota : quotas_) quota.used += {to_come, 0};
  }
  if (tier_ == nullptr || !tier_->has_budget()) return;
  Quota budget{kBudget, need ? staged_at_most() : Amount(), tier_->budget_bytes, tier_->max_files};
  if (!need || shortfall({&budget, 1}, *need, margin) != Amount()) budget.used = staged();
  quotas_.push_back(budget);
}

Amount SpacePlanner::staged_at_most() {
  Amount total = Records(context_, folder_).total_size();
  for (const LedgerEntry& entry : usage_) total += entry.size;
  const Trash trash(context_, folder_);
  for (const Trashed& entry : entries_if_usable(context_, trash)) total += trash.size_of(entry);
  return total;
}

std::vector<SpacePlanner::Consumer>& SpacePlanner::consumers() {
  if (consumers_) return *consumers_;
  std::vector<Consumer> consumers;
  if (tier_ == nullptr) return consumers_.emplace();
  const std::vector<ItemRecord> records = Records(context_, folder_).items();
  std::vector<char> is_there(records.size());
  for_each_index(context_.scheduler, records.size(), context_.depth(), [&](std::size_t i) {
    is_there[i] = static_cast<char>(may_be_there(context_, records[i].path));
  });
  std::set<std::string> published_drafts;
  for (std::size_t i = 0; i < records.size(); ++i) {
    if (is_there[i] == 0) continue;
    const ItemRecord& record = records[i];
    published_drafts.insert(record.draft);
    consumers.push_back({.path = record.path,
                         .what = context_.describe(record.path),
                         .candidate = {record.size, record.time},
                         .record = record});
  }
  for (const LedgerEntry& entry : usage_) {
    if (!entry.draft.empty() && published_drafts.contains(entry.draft)) continue;
    consumers.push_back(
        {.path = idle_draft(entry),
         .what = (entry.draft.empty() ? "the trash of " : "an unfinished copy by ") +
                 user_name(entry.owner),
         .candidate = {entry.size, entry.time, true}});
  }
  const Trash trash(context_, folder_);
  for (const Trashed& entry : entries_if_usable(context_, trash)) {
    if (!entry.can_be_restored()) continue;  // The entry is being deleted.
    consumers.push_back({.path = entry.path,
                         .what = context_.describe(entry.origin) + " in the trash",
                         .candidate = {trash.size_of(entry), entry.time, true},
                         .trashed = entry});
  }
  return consumers_.emplace(std::move(consumers));
}

Amount SpacePlanner::staged() {
  Amount total;
  for (const Consumer& consumer : consumers()) total += consumer.candidate.size;
  return total;
}

void SpacePlanner::count_as_written(Amount amount) {
  for (Quota& quota : quotas_) {
    if (quota.source != kBudget) quota.used -= amount;
  }
}

void SpacePlanner::leave_out_budget() {
  std::erase_if(quotas_, [](const Quota& quota) { return quota.source == kBudget; });
}

void SpacePlanner::count_as_trashed(Amount amount) {
  for (Quota& quota : quotas_) {
    if (quota.source == kBudget) quota.used += amount;
  }
}

void SpacePlanner::count_as_freed(const std::string& path, Amount amount) {
  freed_.insert(path);
  for (Quota& quota : quotas_) quota.used -= amount;
}

void SpacePlanner::count_draft_as_cleared(const std::string& path) {
  for (const LedgerEntry& entry : usage_) {
    if (!entry.draft.empty() && name_of(path).find(entry.draft) != std::string::npos)
      count_as_freed(path, entry.size);
  }
}

std::optional<Steps> SpacePlanner::plan_room(Amount need, Margin margin, const std::string& into) {
  Steps steps;
  if (const Amount lacking = shortfall(quotas_, need, margin); lacking != Amount()) {
    std::vector<Consumer>& all = consumers();
    const auto is_being_dropped = [&](const Consumer& consumer) {
      return consumer.record && consumer.record->kind == ItemKind::kRescue &&
             parent_of(consumer.path) == into && copies_.is_leaving(consumer.path);
    };
    std::vector<EvictionCandidate> candidates;
    for (Consumer& consumer : all) {
      Time& last_use = consumer.candidate.last_use;
      if (consumer.record)
        last_use = std::max(last_use, holds_.last_use(consumer.path).value_or(last_use));
      candidates.push_back(consumer.candidate);
    }
    std::vector<std::string> evicted;
    const auto chosen = choose_to_free(candidates, lacking, [&](std::size_t i) {
      if (all[i].path.empty() || freed_.contains(all[i].path)) return false;
      if (is_being_dropped(all[i])) {
        if (tier_->keep_trash.count() > 0) steps.push_back(plan_to_empty_once_dropped(all[i]));
        return true;
      }
      if (copies_.is_leaving(all[i].path)) return false;
      std::optional<Step> step = plan_to_free(all[i], into.empty() ? folder_ : into);
      if (!step) return false;
      if (all[i].record) copies_.rule_out(evicted.emplace_back(step->path));
      steps.push_back(std::move(*step));
      return true;
    });
    if (!chosen) {
      for (const std::string& path : evicted) copies_.rule_in(path);
      return std::nullopt;
    }
    for (const std::size_t i : *chosen) count_as_freed(all[i].path, all[i].candidate.size);
  }
  for (Quota& quota : quotas_) quota.used += need;
  return steps;
}

std::string SpacePlanner::idle_draft(const LedgerEntry& entry) const {
  if (entry.draft.empty() || entry.owner != context_.caller.user.id ||
      UsageTable(context_, folder_).is_being_filled(entry))
    return {};
  const std::optional<Folder> drafts = TierState(context_, folder_).find(StateSection::kDrafts);
  for (const std::string& name : names_in(drafts)) {
    if (name.find(entry.draft) != std::string::npos) return drafts->path_of(name);
  }
  return {};
}

std::optional<Step> SpacePlanner::plan_to_free(Consumer& consumer, const std::string& into) {
  try {
    TierState(context_, folder_).find(StateSection::kTrash);  // Throws if the trash is unusable.
    if (consumer.trashed) return plan_to_empty(consumer, into);
    if (consumer.record) return plan_to_evict(consumer);
  } catch (const Error& error) {
    if (error.failure() != Failure::kNotFound && error.failure() != Failure::kDenied) throw;
    consumer.why_it_stays = error.what();
    return std::nullopt;
  }
  return Step{.verb = "clear",
              .path = consumer.path,
              .bytes = consumer.candidate.size.bytes,
              .reason = "room is short, and it is an unfinished copy that nobody is writing",
              .carry_out = [this, path = consumer.path] { clear_draft(context_, path); }};
}

std::optional<Step> SpacePlanner::plan_to_empty(Consumer& consumer, const std::string& into) {
  const Trashed entry = *consumer.trashed;
  const auto went_with_it = [&](const Consumer& other) {
    return &other != &consumer && other.trashed && other.trashed->writer == entry.writer;
  };
  if (std::ranges::any_of(consumers(), went_with_it)) {
    consumer.why_it_stays = "part of a checkpoint";
    return std::nullopt;
  }
  const std::uint32_t owner = context_.disk.status_of(entry.path).value_or(FileStatus()).owner;
  const bool is_teammates = owner != context_.caller.user.id;
  consumer.why_it_stays = "belongs to " + user_name(owner);
  if (is_teammates && (!tier_->evicts_for_all() || !can_delete_all(context_, entry.path)))
    return std::nullopt;
  Reason reason = RuleVerdict();
  std::string why = kGivesWay;
  if (!gives_way(entry, into)) {
    const std::optional<CopyProof> proof = copies_.lasting_copy_of(entry.path, entry.origin);
    consumer.why_it_stays = "the last copy";
    if (!proof) return std::nullopt;
    reason = *proof;
    why = "room is short, and " + context_.describe(proof->copy()) + " has the same files";
  }
  consumer.why_it_stays = hold_in_trash(context_, holds_, entry);
  if (!consumer.why_it_stays.empty()) return std::nullopt;
  return Step{.verb = "empty",
              .path = entry.origin,
              .bytes = consumer.candidate.size.bytes,
              .reason = why,
              .concerns_group = is_teammates,
              .carry_out = [this, entry, reason] { remove(context_, holds_, entry, reason); }};
}

// Whether `entry` is an automatic copy that its run's rules dropped from the folder `into`, and so
// may be emptied early. A copy that a person promoted and then tracked does not qualify. It is told
// apart by its record, which stays when a rule drops it.
bool SpacePlanner::gives_way(const Trashed& entry, const std::string& into) const {
  if (entry.fate != TrashState::kDropped || parent_of(entry.origin) != into) return false;
  const std::optional<Item> item = Item::find_usable(context_, entry.path);
  if (!item || item->header().kind != ItemKind::kRescue) return false;
  const std::optional<ItemRecord> record = Records(context_, into).item_at(entry.origin);
  return !record || record->kind == ItemKind::kRescue || record->id != item->header().id;
}

Step SpacePlanner::plan_to_empty_once_dropped(const Consumer& consumer) {
  const auto carry_out = [this, path = consumer.path] {
    const std::vector<Trashed> entries = Trash(context_, folder_).entries();
    const auto entry = std::ranges::find(entries.rbegin(), entries.rend(), path, &Trashed::origin);
    if (context_.disk.status_of(path) || entry == entries.rend() ||
        !gives_way(*entry, parent_of(path)))
      throw StalePlanError(path, "the rules have not moved it to the trash");
    remove(context_, holds_, *entry, RuleVerdict());
  };
  return {.verb = "empty",
          .path = consumer.path,
          .bytes = consumer.candidate.size.bytes,
          .reason = kGivesWay,
          .carry_out = carry_out};
}

std::optional<Step> SpacePlanner::plan_to_evict(Consumer& consumer) {
  const ItemRecord& record = *consumer.record;
  const auto stays = [&](std::string why) {
    consumer.why_it_stays = std::move(why);
    return std::nullopt;
  };
  if (record.owner != context_.caller.user.id && !find_evictable_item(context_, record))
    return stays("belongs to " + user_name(record.owner));
  if (record.kind != ItemKind::kPull) return stays("not a pulled copy");
  if (!tier_->has_budget() && !tier_->is_ram()) return stays("no budget is set");
  if (!tier_->auto_remove) return stays("the setting 'auto_remove' is off");
  std::optional<Item> item = find_evictable_item(context_, record);
  if (!item || !item->is_readable()) return stays("changed since it was copied");
  if (std::string hold = holds_.on_item(record.path, *item); !hold.empty())
    return stays(std::move(hold));
  if (item->inspect(Reading::kAsNeeded).holds_other_data()) return stays("edited");
  if (item->is_open_to_eviction() && !can_delete_all(context_, record.path))
    return stays("another user has a closed folder in it");
  if (tier_->is_ram()) return plan_to_end_ram_copy(context_, holds_, record);
  const std::optional<CopyProof> proof = copies_.lasting_copy_of(record.path, record.path);
  if (!proof) return stays("no safe copy elsewhere");

  const auto carry_out = [this, record, proof] {
    try {
      remove(context_, holds_, {.paths = {record.path}, .item = record.id}, *proof);
    } catch (const Error& error) {
      // The item may have gone since the plan, and a teammate may have pulled the same content.
      if (error.failure() != Failure::kDenied || find_evictable_item(context_, record)) throw;
      throw StalePlanError(record.path, "it has been replaced");
    }
  };
  return Step{.verb = "evict",
              .path = record.path,
              .bytes = record.size.bytes,
              .reason = "room is short, it was used least recently, and " +
                        context_.describe(proof->copy()) + " has the same files",
              .source = item->header().provenance.source,
              .concerns_group = item->is_open_to_eviction(),
              .carry_out = carry_out};
}

Error SpacePlanner::no_room(Amount need) {
  const Quota& worst = *std::ranges::max_element(quotas_, {}, [&](const Quota& quota) {
    const Amount lacking = quota.is_hint ? Amount() : shortfall(quota, need);
    return std::pair(lacking.bytes, lacking.files);
  });
  const bool by_files = shortfall(worst, need).bytes == 0 && shortfall(worst, need).files > 0;
  const auto text = [&](Amount amount) {
    return by_files ? count_of(amount.files, "file") : format_size(amount.bytes);
  };
  const Amount limit{worst.max_bytes.value_or(0), worst.max_files.value_or(0)};
  Amount free = limit;
  free -= worst.used;
  const std::string message =
      need == Amount()
          ? fmt::format("{} is over its limit ({}: {} of {} used)", folder_, worst.source,
                        text(worst.used), text(limit))
          : fmt::format(
                "no room in {}: the copy needs {}, and there is room for {} ({}: {} of {} used)",
                folder_, text(need), text(free), worst.source, text(worst.used), text(limit));
  std::vector<Consumer> largest = consumers();
  std::erase_if(largest, [&](const Consumer& consumer) { return freed_.contains(consumer.path); });
  std::ranges::sort(largest, std::greater(), [&](const Consumer& consumer) {
    return std::pair(by_files ? consumer.candidate.size.files : consumer.candidate.size.bytes,
                     consumer.what);
  });
  std::string detail;
  for (std::size_t i = 0; i < largest.size() && i < kConsumersListed; ++i) {
    const Consumer& consumer = largest[i];
    detail += fmt::format("{}{} ({}{}{})", i == 0 ? "the tier holds " : ", ", consumer.what,
                          text(consumer.candidate.size), consumer.why_it_stays.empty() ? "" : ", ",
                          consumer.why_it_stays);
  }
  if (largest.size() > kConsumersListed)
    detail += fmt::format(" and {} more", largest.size() - kConsumersListed);
  return Error(Failure::kNoRoom, message,
               "add --verbose to see what fills the tier and why it stays; `stage du` shows what "
               "can be freed")
      .about(folder_)
      .with_detail(detail);
}

void SpacePlanner::warn_of_hints(Amount need) const {
  for (const Quota& quota : quotas_) {
    if (!quota.is_hint || shortfall(quota, need) == Amount()) continue;
    context_.reporter.warn(quota.source + " shows no room in " + folder_ +
                           "; trying anyway, since its figures may be out of date");
  }
}

}  // namespace stage
