#include "core/commands/verify.h"

#include <set>

#include "core/items/durability.h"
#include "core/locations/lookup.h"
#include "core/remotes/remote_source.h"
#include "core/remotes/remote_store.h"
#include "core/transfer/local_store.h"

namespace stage {
namespace {

// Only the damaged files are fetched.
Repair repair_from_remote(Context& context, const std::shared_ptr<Store>& store, StoredFolder& item,
                          const Differences& damage, const RemotePlace& place) {
  const std::set<std::string> needed = replaceable(item, damage);
  RemoteSource::Request request{.place = place, .force = true};
  const std::set<std::string> files = files_behind(item, needed);
  for (const Entry* file : files_in(item.unbundled())) {
    if (!files.contains(file->path)) request.filter.beyond_weights.insert(file->path);
  }
  Repair result{{needed.begin(), needed.end()}, damage};  // This is the result of a dry run.
  RemoteSource::run(context, request, [&](RemoteSource& source) {
    source.to(item.location(), [&](const SourceSpec& fetched) {
      result = repair(context, store, item, damage, fetched.path);
      return Outcome();
    });
  });
  return result;
}

}  // namespace

Verification verify(Context& context, const VerifyRequest& request) {
  std::shared_ptr<RemoteStore> store;  // Null for a local item.
  std::shared_ptr<StoredFolder> item;
  if (const std::optional<RemotePlace> remote = locate_remote(context, request.location)) {
    RemoteFolder folder = RemoteFolder::open_item(context, *remote);
    store = remote_store(context, folder.place().parent());
    item = store->adopt(std::move(folder));
  } else {
    const ResolvedLocation place = look_up_existing(context, request.location, Prefer::kItem);
    context.tune_for({place.path});
    item = local_item(context, Item::open_at(context, place.path));
  }
  std::optional<std::string> from;
  const std::optional<RemotePlace> remote = locate_remote(context, request.from.value_or(""));
  if (request.from && !remote) from = look_up_existing(context, *request.from, Prefer::kItem).path;

  Verification result{item->location(), item->header().files, item->header().bytes, {}};
  const Differences damage = result.state.remaining = item->inspect(Reading::kEverything, nullptr);
  if (request.repair && !damage.agree()) {
    result.state = remote ? repair_from_remote(context, store, *item, damage, *remote)
                          : repair(context, store, *item, damage, from);
  } else if (request.repair && !store && item->is_mine()) {
    sync_folders(context, item->location(), item->manifest());
  }
  return result;
}

}  // namespace stage
