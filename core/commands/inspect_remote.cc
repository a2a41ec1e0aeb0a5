#include "core/commands/inspect_remote.h"

#include <algorithm>
#include <tuple>

#include "core/locations/lookup.h"
#include "core/remotes/shipment.h"
#include "io/base/error.h"
#include "io/base/path.h"

namespace stage {
namespace {

constexpr std::size_t kRemoteItemsAtOnce = 4;
constexpr std::size_t kListDepth = 3;  // As from a tier to checkpoints/RUN/CHECKPOINT.

ListedItem look_at(Context& context, const RemotePlace& place) {
  ListedItem listed{.path = place.location()};
  std::optional<RemoteFolder> item = RemoteFolder::find_usable_item(context, place);
  if (!item) return listed;
  listed.header = item->header();
  const Differences differences = item->compare_sizes(item->manifest());
  if (listed.header.damage.empty() && differences.missing.empty()) {
    listed.state = differences.agree() ? ItemState::kUnverified : ItemState::kEdited;
  }
  return listed;
}

// Whether it or a folder above it has become something else. rsync may write through a link.
bool is_obstructed(RemoteFolder& item, const std::string& path) {
  return std::ranges::any_of(entries_at(item.manifest(), {path}), [&](const Entry* listed) {
    const Entry* there = item.payload().find(listed->path);
    return there != nullptr && there->type != listed->type;
  });
}

// Sends those of `needed` that the local `source` has as the manifest lists them, and returns them.
std::vector<std::string> mend(Context& context, RemoteFolder& item, const std::string& source,
                              std::vector<std::string> needed) {
  SourceSpec spec = SourceSpec::of(place_at(context, source));
  spec.force = true;  // A copy that is damaged elsewhere will do.
  spec.keeps_dangling_links = true;
  const ManifestHeader& header = item.header();
  Shipment::run(context, spec, item.place(), header.kind, header.packing, [&](Shipment& shipment) {
    if (context.dry_run && shipment.needs_staging()) return;
    shipment.hash(needed);
    const Contents& offered = shipment.contents();
    std::erase_if(needed, [&](const std::string& path) {
      const Entry* ours = offered.find(path);
      const Entry& listed = *item.manifest().find(path);
      return ours == nullptr || ours->type != listed.type || ours->target != listed.target ||
             ours->form != listed.form || ours->stamp.size != listed.stamp.size ||
             !std::ranges::equal(offered.pieces_of(*ours), item.manifest().pieces_of(listed)) ||
             is_obstructed(item, path);
    });
    if (!context.dry_run && !needed.empty()) shipment.send_over(item, needed);
  });
  return needed;
}

Repair repair_remote(Context& context, RemoteFolder& item, const Differences& damage,
                     std::vector<std::string> sources) {
  std::vector<std::string> needed;
  std::ranges::merge(damage.missing, damage.changed, std::back_inserter(needed));
  const std::vector<std::string> all = needed;
  if (item.header().provenance.source.starts_with('/')) {
    sources.push_back(item.header().provenance.source);
  }
  Repair result{.remaining = damage};
  for (const std::string& source : sources) {
    if (needed.empty()) break;
    go_on_after(
        [&] {
          for (const std::string& path : mend(context, item, source, needed)) {
            std::erase(needed, path);
            result.repaired.push_back(path);
          }
        },
        [&](const Error& error) {
          context.reporter.warn("cannot repair from " + source + ": " + error.what());
        });
  }
  std::ranges::sort(result.repaired);
  if (!context.dry_run && !result.repaired.empty()) {
    result.remaining = RemoteFolder::open_item(context, item.place()).read_back(all);
  }
  return result;
}

}  // namespace

std::vector<ListedItem> list_remote(Context& context, const RemotePlace& place) {
  std::optional<std::vector<RemotePlace>> places = find_remote_items(place, kListDepth);
  if (!places && !place.is_tier()) places = {RemoteFolder::open_item(context, place).place()};
  if (!places && place.transport->is_file_system()) throw place.absence();
  const std::vector<RemotePlace> found = places.value_or(std::vector<RemotePlace>());
  std::vector<ListedItem> items(found.size());
  for_each_index(context.scheduler, items.size(), kRemoteItemsAtOnce,
                 [&](std::size_t i) { items[i] = look_at(context, found[i]); });
  std::ranges::sort(items, {}, &ListedItem::path);
  return items;
}

Verification verify_remote(Context& context, const RemotePlace& place, bool repair,
                           const std::optional<std::string>& from) {
  std::vector<std::string> sources;
  if (from) sources.push_back(look_up_existing(context, *from, Prefer::kItem).path);
  RemoteFolder item = RemoteFolder::open_item(context, place);
  Verification result{item.place().location(), item.header().files, item.header().bytes, {}};
  result.state.remaining = item.read_back();
  if (repair && !result.state.remaining.agree()) {
    result.state = repair_remote(context, item, result.state.remaining, sources);
  }
  return result;
}

RemoteRun remote_run(Context& context, const RemotePlace& place) {
  std::vector<RemotePlace> places;
  if (!place.transport->find_file(place.path)) {
    places = find_remote_items(place, 1).value_or(places);
  }
  std::erase_if(places, [&](const RemotePlace& item) { return item.path == place.path; });
  RemoteRun run;
  for_each_index(context.scheduler, places.size(), kRemoteItemsAtOnce, [&](std::size_t i) {
    const ListedItem item = look_at(context, places[i]);
    if (item.state == ItemState::kUnverified && item.header.checkpoint) {
      run.checkpoints.push_back({places[i], item.header.checkpoint->position});
    } else if (item.header.checkpoint || item.state == ItemState::kDamaged) {
      run.has_damage = true;
      context.reporter.warn("passing over " + item.path + ": it is not as its manifest says");
    }
  });
  std::ranges::sort(run.checkpoints, {}, [](const RemoteCheckpoint& one) {
    return std::tuple(one.position.step, one.position.saved, one.place.path);
  });
  return run;
}

}  // namespace stage
