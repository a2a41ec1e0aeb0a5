#include "core/commands/takeover.h"

#include <algorithm>

#include "core/base/escape.h"
#include "core/commands/promote.h"
#include "core/commands/tag.h"
#include "core/items/item_records.h"
#include "core/items/version_name.h"
#include "core/locations/location.h"
#include "core/locations/unrecorded.h"
#include "core/tiers/state.h"
#include "io/base/path.h"
#include "io/fs/links.h"

namespace stage {
namespace {

// The oldest come first, so that each name ends up standing for the same content as before.
std::vector<ItemRecord> items_to_take(Context& context, const TakeoverRequest& request,
                                      const std::vector<TagMove>& tags) {
  const std::string top = request.location ? locate_path(context, *request.location).path : "/";
  std::vector<ItemRecord> records;
  for (const Tier* tier : shared_tiers(context))
    std::ranges::move(Records(context, context.root_of(*tier)).items_below(top),
                      std::back_inserter(records));
  // An item whose folder was renamed has no record at its present path.
  for (const std::string& path : unrecorded_items(context, recorded_items(context))) {
    const std::optional<Item> item = Item::find_usable(context, path);
    if (!item || !access_rule_in(context, path).shared) continue;
    records.push_back({.path = path,
                       .id = item->header().id,
                       .kind = item->header().kind,
                       .owner = item->status().owner,
                       .time = item->header().provenance.time});
  }
  std::erase_if(records, [&](const ItemRecord& record) {
    const bool is_theirs =
        user_name(record.owner) == request.user || std::to_string(record.owner) == request.user;
    // A pulled copy has its source elsewhere, and a plain copy may be anything.
    const bool is_kept = record.kind == ItemKind::kPromote || record.kind == ItemKind::kRescue ||
                         std::ranges::count(tags, record.path, &TagMove::item) > 0;
    return !is_theirs || !is_kept || !is_within(record.path, top);
  });
  std::ranges::sort(records, {}, &ItemRecord::time);
  return records;
}

// Returns nothing if the item is gone.
std::optional<Outcome> copy_item_of(Context& context, const ItemRecord& record,
                                    TransferOptions options) {
  const std::optional<Item> item = Item::find(context, record.path);
  if (!item) return std::nullopt;
  // A record could name anything, such as the caller's private item.
  if (item->status().owner != record.owner || item->header().id != record.id ||
      resolve_path(context.disk, record.path).path != record.path)
    throw Error(Failure::kDamaged, record.path + " is not the copy that stage made at that path",
                "ask its owner to promote it again");
  if (!is_open_to_its_group(context, join(record.path, kStateFolder)))
    throw Error(Failure::kDenied, record.path + " is not readable by the group",
                "ask its owner to run: stage share " + shell_quote(record.path));
  const std::string root = context.root_above(record.path);
  const std::string checkpoints = join(root, kPromotedFolder);
  const std::string folder = parent_of(record.path);
  options.packing = item->header().form.packing;
  options.bundles = item->is_bundled();
  return promote(context,
                 {.source = record.path,
                  .to = {join(
                      join(checkpoints, "from-" + user_name(record.owner)),
                      relative_to(folder, is_within(folder, checkpoints) ? checkpoints : root))},
                  .as = name_without_version(name_of(record.path)),
                  .options = options})
      .front();
}

}  // namespace

Takeover take_over(Context& context, const TakeoverRequest& request) {
  const std::vector<TagMove> tags = list_tags(context).tags;
  const std::vector<ItemRecord> records = items_to_take(context, request, tags);
  if (records.empty()) {
    throw Error(Failure::kNotFound,
                request.user + " has no promoted, rescued or tagged copy in " +
                    request.location.value_or("the shared tiers"),
                "see who has what with: stage du");
  }
  if (records.front().owner == context.caller.user.id)
    throw Error(Failure::kUsage, "the copies of " + request.user + " are yours already",
                "give your colleague's user name");
  Takeover result;
  for (const ItemRecord& record : records) {
    const auto take = [&] {
      const std::optional<Outcome> copy = copy_item_of(context, record, request.options);
      if (!copy) return;
      result.copies.push_back(*copy);
      for (const TagMove& tag : tags) {
        // Someone may have moved the tag during the copy.
        if (tag.item != record.path ||
            find_tag(context, tag.tag).value_or(TagMove()).number != tag.number)
          continue;
        result.tags.push_back(context.dry_run ? TagMove{.tag = tag.tag,
                                                        .item = copy->item,
                                                        .from = tag.item,
                                                        .time = context.caller.now(),
                                                        .owner = context.caller.user.id}
                                              : tag_item(context, copy->item, tag.tag));
      }
    };
    go_on_after(take, [&](const Error& error) { result.left.emplace_back(record.path, error); });
  }
  return result;
}

}  // namespace stage
