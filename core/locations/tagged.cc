#include "core/locations/tagged.h"

#include "core/base/escape.h"
#include "core/items/item_records.h"
#include "core/locations/unrecorded.h"
#include "core/tiers/state.h"
#include "io/base/path.h"
#include "io/fs/links.h"

namespace stage {

void check_may_be_tagged(Context& context, const Item& item) {
  const std::string& path = item.path();
  const Tier* tier = context.tier_of(path);
  const std::string promote_it =
      "make a copy for the group with: stage promote " + shell_quote(path) + " --tag TAG";
  if (tier == nullptr || tier->is_per_node() || !sharing_group(context, *tier))
    throw Error(Failure::kUsage,
                path + " cannot be tagged, since it is not on a tier that the group shares",
                promote_it)
        .about(path);
  if (!item.is_immutable())
    throw Error(Failure::kUsage,
                path + " cannot be tagged, since what stage copy made may be edited", promote_it)
        .about(path);
  // A manifest is open only to those who can read all that it lists.
  if (!is_open_to_its_group(context, join(path, kStateFolder))) {
    throw Error(Failure::kDenied, path + " cannot be tagged, since the group cannot read it",
                "its owner can open it with: stage share " + shell_quote(path))
        .about(path);
  }
}

std::optional<std::string> place_of_tagged(Context& context, const std::string& path,
                                           const Digest& id) {
  const auto is_at = [&](const std::string& place) {
    const std::optional<Item> item =
        resolve_path(context.disk, place).path == place ? Item::find(context, place) : std::nullopt;
    return item && item->header().id == id;
  };
  if (is_at(path)) return path;
  std::optional<std::string> found;
  for (const std::string& other : unrecorded_items(context, recorded_items(context))) {
    if (found || context.tier_of(other) != context.tier_of(path)) continue;
    context.best_effort([&] {
      if (is_at(other)) found = other;
    });
  }
  return found;
}

Item open_tagged(Context& context, const std::string& tag, const std::string& path,
                 const Digest& id) {
  const std::optional<std::string> place = place_of_tagged(context, path, id);
  if (!place) {
    throw Error(Failure::kNotFound, "the tag " + tag + " points to " + path + ", which is gone",
                "see what became of it with: stage log " + shell_quote(path))
        .about(path);
  }
  Item item = Item::open(context, *place);
  check_may_be_tagged(context, item);
  return item;
}

}  // namespace stage
