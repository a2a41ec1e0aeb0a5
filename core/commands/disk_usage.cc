#include "core/commands/disk_usage.h"

#include <algorithm>

#include <map>
#include <set>
#include <tuple>
#include "core/base/escape.h"
#include "core/holds/holds.h"
#include "core/removal/remove.h"
#include "core/removal/trash.h"
#include "core/space/copies.h"
#include "io/base/path.h"

namespace stage {
namespace {

// Telling whether an item is spare takes a walk of it and of its copy.
constexpr std::size_t kItemsExamined = 100;

std::vector<const Tier*> tiers_to_measure(Context& context,
                                          const std::optional<std::string>& name) {
  if (name)
    return {
        &context.settings.tier(name->ends_with(':') ? name->substr(0, name->size() - 1) : *name)};
  std::vector<const Tier*> tiers = shared_tiers(context);
  if (!tiers.empty()) return tiers;
  for (const Tier& tier : context.settings.tiers) {
    if (!tier.is_per_node() && context.tier_of(context.root_of(tier)) == &tier)
      tiers.push_back(&tier);
  }
  return tiers;
}

// Finds identical items and spare data in the measured tiers.
class SpareFinder {
 public:
  SpareFinder(Context& context, DiskUsage& usage)
      : context_(context), usage_(usage), holds_(context) {
    for (const TierUsage& tier : usage.tiers) {
      for (const ItemRecord& item : tier.items) {
        // What `stage copy` made may have been edited since.
        if (item.kind != ItemKind::kCopy) by_content_[item.id].push_back(&item);
      }
    }
  }

  void run() {
    std::vector<const ItemRecord*> candidates;
    for (auto& [id, items] : by_content_) {
      if (items.size() > 1) add_identical(items);
      std::ranges::copy_if(items, std::back_inserter(candidates),
                           [many = items.size() > 1](const ItemRecord* item) {
                             return many || item->kind == ItemKind::kPull;
                           });
    }
    std::erase_if(candidates, [&](const ItemRecord* item) {
      return item->owner != context_.caller.user.id &&
             (item->kind != ItemKind::kPull || !context_.tier_of(item->path)->evicts_for_all());
    });
    // Of equal items, a pulled one goes first, and then the later one.
    std::ranges::sort(candidates, std::greater(), [](const ItemRecord* item) {
      return std::tuple(item->size.bytes, item->kind == ItemKind::kPull, item->time);
    });
    candidates.resize(std::min(candidates.size(), kItemsExamined));
    for (const ItemRecord* item : candidates) context_.best_effort([&] { add_if_spare(*item); });
    for (const TierUsage& tier : usage_.tiers)
      context_.best_effort([&] { add_old_trash(*tier.tier); });
    std::ranges::sort(usage_.freeable, std::greater(),
                      [](const Freeable& one) { return std::tie(one.bytes, one.path); });
    std::ranges::sort(usage_.identical, std::greater(), [](const IdenticalItems& one) {
      return std::pair(one.bytes * (one.paths.size() - 1), std::string_view(one.paths.front()));
    });
  }

 private:
  void add_identical(const std::vector<const ItemRecord*>& items) {
    IdenticalItems& identical = usage_.identical.emplace_back();
    for (const ItemRecord* item : items) {
      identical.paths.push_back(item->path);
      identical.bytes = std::max(identical.bytes, item->size.bytes);
    }
  }

  void add_if_spare(const ItemRecord& record) {
    if (relied_on_.contains(record.path) || !holds_.on(record.path).empty()) return;
    const std::optional<Item> item = find_evictable_item(context_, record);
    if (!item || !holds_.on_item(record.path, *item).empty() ||
        (item->is_open_to_eviction() && !can_delete_all(context_, record.path)))
      return;
    std::vector<std::string> others;
    const Provenance& from = item->header().provenance;
    if (record.kind == ItemKind::kPull && from.source.starts_with('/') && from.alias.empty())
      others.push_back(from.root.empty() ? from.source : from.root);
    // A person's promote may give way only to another, since rules and budgets remove the rest.
    // That must be their own too, since a colleague may leave, or remove theirs.
    for (const ItemRecord* twin : by_content_.at(record.id)) {
      if (twin != &record && twin->kind == ItemKind::kPromote &&
          (record.kind == ItemKind::kPull || twin->owner == record.owner))
        others.push_back(twin->path);
    }
    for (const std::string& copy : others) {
      if (std::ranges::count(usage_.freeable, copy, &Freeable::path) > 0 ||
          !seems_lasting_copy(context_, record.path, copy))
        continue;
      relied_on_.insert(copy);
      usage_.freeable.push_back(
          {record.path, record.size.bytes, context_.describe(copy) + " has the same files",
           "stage rm --spare " + shell_quote(context_.describe(record.path))});
      return;
    }
  }

  void add_old_trash(const Tier& tier) {
    const Trash trash(context_, context_.root_of(tier));
    for (const Trashed& entry : trash.entries()) {
      if (!entry.can_be_restored() || entry.time + tier.keep_trash > context_.caller.now() ||
          !hold_in_trash(context_, holds_, entry).empty())
        continue;
      usage_.freeable.push_back({entry.origin, trash.size_of(entry).bytes,
                                 "its time in the trash is over", "stage sweep"});
    }
  }

  Context& context_;
  DiskUsage& usage_;
  HoldIndex holds_;
  std::map<Digest, std::vector<const ItemRecord*>> by_content_;
  std::set<std::string> relied_on_;  // The copies that make other items spare.
};

}  // namespace

DiskUsage disk_usage(Context& context, const std::optional<std::string>& tier) {
  const std::vector<const Tier*> tiers = tiers_to_measure(context, tier);
  if (tier) context.need(tiers.front()->path);
  context.tune_for_tiers(tiers, [](const Tier&, const Error&) {});  // The walk meets the error too.
  DiskUsage usage;
  for (const Tier* one : tiers) {
    go_on_after([&] { usage.tiers.push_back(measure_tier(context, *one)); },
                [&](const Error& error) {
                  if (tiers.size() == 1) throw Error(error);
                  context.reporter.warn("skipping the tier " + one->name + ": " + error.what());
                });
  }
  SpareFinder(context, usage).run();
  return usage;
}

}  // namespace stage
