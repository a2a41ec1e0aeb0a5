#include "core/commands/tag.h"

#include "core/base/escape.h"
#include "core/base/text.h"
#include "core/commands/share.h"
#include "core/locations/lookup.h"
#include "core/locations/tagged.h"

namespace stage {
namespace {

TagMove put_tag_on(Context& context, Item item, const std::string& tag) {
  const std::string& path = item.path();
  context.tune_for({path});
  check_may_be_tagged(context, item);
  if (const auto failure = share(context, {.location = path, .check = true}).failure())
    throw failure->about(path);
  if (const Differences state = item.inspect(Reading::kAsNeeded);
      !state.identical() || !item.header().damage.empty()) {
    throw Error(
        Failure::kDamaged,
        path + " is damaged or edited: " +
            (state.identical() ? item.header().damage : state.describe()),
        "tag another copy, or discard the changes with: stage verify --repair " + shell_quote(path))
        .about(path);
  }
  const TagMove move = move_tag(context, tag, path, item.header().id);
  // A removal renames first and looks for tags second. So if the item is still there, it is safe.
  if (!context.disk.status_of(path)) {
    move_tag(context, tag, move.from, move.from_id);
    throw Error(Failure::kNotFound, path + " was removed while it was being tagged",
                "look for it in the trash with: stage restore");
  }
  if (const Tier* tier = context.tier_of(path); tier->purge_after)
    context.reporter.warn("a tag does not stop the site's purge of " + tier->name +
                          "; promote the copy to a tier that is not purged");
  return move;
}

}  // namespace

void check_tag(const std::string& text) {
  if (const std::string why = why_no_tag(text); !why.empty())
    throw Error(Failure::kUsage, quote(text) + " cannot be a tag: " + why,
                "write it like chat@prod");
}

TagMove tag_item(Context& context, const std::string& location, const std::string& tag) {
  check_tag(tag);
  const std::string path = look_up_existing(context, location, Prefer::kItem).path;
  std::optional<Item> item = Item::find(context, path);
  if (!item) item = Item::loaded_at(context, path);
  if (!item) {
    const std::optional<Item> holder = Item::holding(context, path);
    throw Error(
        Failure::kUsage, "cannot tag " + path + ", since it is not a staged copy",
        holder ? "tag the copy that holds it: stage tag " + shell_quote(holder->path()) + " " + tag
               : "copy and tag it with: stage promote " + shell_quote(path) + " --tag " + tag)
        .about(path);
  }
  return put_tag_on(context, std::move(*item), tag);
}

TagListing list_tags(Context& context) {
  TagListing listing{all_tags(context)};
  for (TagMove& tag : listing.tags) {
    std::optional<std::string> place;
    context.best_effort([&] { place = place_of_tagged(context, tag.item, tag.id); });
    if (!place) listing.gone.insert(tag.item);
    tag.item = place.value_or(tag.item);
  }
  return listing;
}

TagMove roll_back_tag(Context& context, const std::string& tag) {
  check_tag(tag);
  std::optional<TagMove> last = find_tag(context, tag);
  if (const std::vector<TagMove> moves = moves_of_tag(context, tag); !last && !moves.empty())
    last = moves.back();
  if (!last)
    throw Error(Failure::kNotFound, "there is no tag " + tag, "see the tags with: stage tag");
  if (last->from.empty()) {
    throw Error(Failure::kUsage,
                "cannot roll back " + tag + ", since " + last->item + " is its first version",
                "to release another copy, run: stage tag LOCATION " + tag);
  }
  return put_tag_on(context, open_tagged(context, tag, last->from, last->from_id), tag);
}

}  // namespace stage
