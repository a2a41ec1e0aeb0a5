#include "core/commands/verify.h"

#include <set>

#include "core/commands/inspect_remote.h"
#include "core/items/durability.h"
#include "core/locations/lookup.h"
#include "core/remotes/remote_source.h"

namespace stage {
namespace {

// Only the damaged files are fetched.
Repair repair_from_remote(Context& context, Item& item, const Differences& damage,
                          const RemotePlace& place) {
  const std::set<std::string> needed = replaceable(context, item, damage);
  RemoteSource::Request request{.place = place, .force = true};
  for (const Entry* file : files_in(item.contents())) {
    if (!needed.contains(file->path)) request.filter.beyond_weights.insert(file->path);
  }
  Repair result{{needed.begin(), needed.end()}, damage};  // As a dry run has it.
  RemoteSource::run(context, request, [&](RemoteSource& source) {
    source.to(item.path(), [&](const SourceSpec& fetched) {
      result = repair(context, item, damage, fetched.path);
      return Outcome();
    });
  });
  return result;
}

}  // namespace

Verification verify(Context& context, const VerifyRequest& request) {
  if (const std::optional<RemotePlace> remote = locate_remote(context, request.location)) {
    return verify_remote(context, *remote, request.repair, request.from);
  }
  const Place place = look_up_existing(context, request.location, Prefer::kItem);
  context.tune_for({place.path});
  Item item = Item::open_at(context, place.path);
  std::optional<std::string> from;
  const std::optional<RemotePlace> remote = locate_remote(context, request.from.value_or(""));
  if (request.from && !remote) from = look_up_existing(context, *request.from, Prefer::kItem).path;

  Verification result{item.path(), item.header().files, item.header().bytes, {}};
  result.state.remaining = item.inspect(Reading::kEverything);
  if (request.repair && !result.state.remaining.agree()) {
    result.state = remote ? repair_from_remote(context, item, result.state.remaining, *remote)
                          : repair(context, item, result.state.remaining, from);
  } else if (request.repair && item.is_mine()) {
    sync_folders(context, item.path(), item.contents());
  }
  return result;
}

}  // namespace stage
