#include "core/commands/inspect_remote.h"

#include <algorithm>
#include <tuple>

#include "core/base/escape.h"
#include "core/remotes/remote_folder.h"
#include "io/base/error.h"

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
      context.reporter.warn("skipping " + item.path +
                            ", which is damaged or edited; check it with: stage verify " +
                            shell_quote(item.path));
    }
  });
  std::ranges::sort(run.checkpoints, {}, [](const RemoteCheckpoint& one) {
    return std::tuple(one.position.step, one.position.saved, one.place.path);
  });
  return run;
}

}  // namespace stage
