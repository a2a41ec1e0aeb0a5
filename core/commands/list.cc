#include "core/commands/list.h"

#include <algorithm>
#include <map>
#include <set>

#include <array>
#include "core/commands/inspect_remote.h"
#include "core/items/item_records.h"
#include "core/locations/lookup.h"
#include "core/locations/unrecorded.h"
#include "io/base/error.h"
#include "io/base/path.h"
#include "policies/tier_end.h"

namespace stage {
namespace {

// Few are enough, because inspecting one item is a walk with many requests in flight.
constexpr std::size_t kItemsAtOnce = 4;

ItemState state_of(const Differences& differences) {
  if (!differences.missing.empty()) return ItemState::kDamaged;
  if (!differences.agree()) return ItemState::kEdited;
  return differences.identical() ? ItemState::kComplete : ItemState::kUnverified;
}

std::optional<ListedItem> look_at(Context& context, const std::string& path) {
  ListedItem listed{.path = path};
  try {
    std::optional<Item> item = Item::find(context, path);
    if (!item) return std::nullopt;
    listed.header = item->header();
    listed.owner = item->status().owner;
    Listing listing(context, path);
    if (listed.header.damage.empty())
      listed.state = state_of(item->inspect(Reading::kNone, listing));
    const Tier* tier = context.tier_of(path);
    if (tier == nullptr) return listed;
    listed.time_left = time_until_loss({}, tier->ends, context.caller.now());
    if (!tier->purge_after) return listed;
    for (const Entry& entry : listing.contents().entries()) {
      if (!entry.is_file()) continue;
      const auto left =
          time_until_purge(entry.purge_clock, *tier->purge_after, context.caller.now());
      listed.time_left = std::min(left, listed.time_left.value_or(left));
    }
  } catch (const Error& error) {
    if (error.failure() == Failure::kStopped) throw;
    if (error.failure() == Failure::kDenied) return std::nullopt;  // Someone's private item.
    context.reporter.warn(error.what());
    listed.owner = context.disk.status_of(path).value_or(FileStatus{}).owner;
  }
  return listed;
}

// Items that were copied in by other means have no record.
void add_children(Context& context, const std::string& path, std::set<std::string>& paths) {
  if (const std::optional<Folder> folder = context.disk.find_folder(path)) {
    folder->for_each_name([&](const std::string& name) { paths.insert(join(path, name)); });
  }
}

// Returns at least the records of all items that have the content of one of `items`.
std::vector<ItemRecord> records_like(Context& context, const std::vector<ListedItem>& items) {
  std::set<std::string> ids;
  for (const ListedItem& item : items) ids.insert(item.header.id.hex());
  if (ids.empty()) return {};
  const auto has_such_an_id = [&](const ItemLabel& label) {
    const auto id = ids.lower_bound(label.id_prefix);
    return id != ids.end() && id->starts_with(label.id_prefix);
  };
  return recorded_items(context,
                        [&](const Records& all) { return all.items_where(has_such_an_id); });
}

// Lists the items at `paths`, and the recorded items at or below `top`. If `searches` is set, also
// searches for unrecorded items there.
std::vector<ListedItem> list_items(Context& context, const std::string& top,
                                   std::set<std::string> paths, bool searches) {
  const std::vector<ItemRecord> records =
      searches ? recorded_items(context)
               : recorded_items(context, [&](const Records& all) { return all.items_below(top); });
  for (const ItemRecord& record : records) {
    if (is_within(record.path, top)) paths.insert(record.path);
  }
  if (searches) {
    for (const std::string& path : unrecorded_items(context, records)) {
      if (is_within(path, top)) paths.insert(path);
    }
  }

  std::vector<ListedItem> items;
  TaskGroup group(context.scheduler, kItemsAtOnce);
  for (const std::string& path : paths) {
    group.spawn([&] {
      if (std::optional<ListedItem> item = look_at(context, path))
        items.push_back(std::move(*item));
    });
  }
  group.join();
  std::ranges::sort(items, {}, &ListedItem::path);

  std::map<Digest, std::set<std::string>> by_content;
  for (const ItemRecord& record : searches ? records : records_like(context, items))
    by_content[record.id].insert(record.path);
  for (ListedItem& item : items) {
    // Outside the tiers no records are read, and a damaged manifest has no id.
    if (context.tier_of(item.path) != nullptr && item.header.id != kUnhashed)
      item.is_recorded = !by_content[item.header.id].insert(item.path).second;
  }
  for (ListedItem& item : items) {
    for (const std::string& other : by_content[item.header.id]) {
      if (other == item.path) continue;
      const std::optional<Item> copy = Item::find_usable(context, other);
      if (copy && copy->header().id == item.header.id) item.copies.push_back(other);
    }
  }
  return items;
}

}  // namespace

std::string_view to_string(ItemState state) {
  constexpr std::array kStates{"complete", "unverified", "edited", "damaged"};
  return kStates.at(static_cast<std::size_t>(state));
}

ListResult list(Context& context, const std::optional<std::string>& location, RunOrder order) {
  if (!location) return {list_items(context, "/", {}, true)};
  if (const std::optional<RemotePlace> remote = locate_remote(context, *location)) {
    return {list_remote(context, *remote)};
  }
  const bool is_tier = is_bare_name(*location) && context.settings.is_tier(*location);
  const ResolvedLocation place =
      look_up(context, is_tier ? *location + ":" : *location, Prefer::kItem).place;
  context.tune_for({place.path});
  ListResult listing;
  const std::optional<Item> item = Item::find_usable(context, place.path);
  if (!is_tier && !(item && item->is_immutable())) {
    ListedRuns runs = list_runs(context, place.path,
                                item || place.why_absent ? std::nullopt : std::optional(order));
    listing.run = std::move(runs.itself);
    listing.runs = std::move(runs.below);
  }
  if (!place.status && !listing.run && listing.runs.empty()) throw place.absence();
  std::set<std::string> paths{place.path};
  if (!item && !listing.run) add_children(context, place.path, paths);
  listing.items = list_items(context, place.path, std::move(paths), !item && !listing.run);
  return listing;
}

}  // namespace stage
