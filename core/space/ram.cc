#include "core/space/ram.h"

#include "core/base/escape.h"
#include "core/items/draft_folder.h"
#include "core/records/history.h"
#include "core/removal/drafts.h"
#include "core/removal/remove.h"
#include "core/space/copies.h"

namespace stage {
namespace {

void clear_if_ended(Context& context, HoldIndex& holds, const ItemRecord& record) {
  std::optional<Item> item = find_own_item(context, record);
  if (!item || !holds.on_item(record.path, *item).empty()) return;
  if (item->inspect(Reading::kAsNeeded).holds_other_data()) {
    return context.reporter.warn(record.path +
                                 " stays in this node's memory, since it has been edited; save "
                                 "what you need, then run: stage rm " +
                                 shell_quote(record.path));
  }
  const Step step = plan_to_end_ram_copy(context, holds, record);
  History(context).perform(step);
  context.reporter.note(describe(context, step));
}

// All ranks of a job clear the same things at once, so losing the race for one is no problem.
void clear_unless_taken(Context& context, const std::string& path,
                        const std::function<void()>& clear) {
  go_on_after(clear, [&](const Error& error) {
    if (context.disk.status_of(path))
      context.reporter.warn("could not clear " + path + " from memory: " + error.what());
  });
}

}  // namespace

Step plan_to_end_ram_copy(Context& context, HoldIndex& holds, const ItemRecord& record) {
  return {.verb = "evict",
          .path = record.path,
          .bytes = record.size.bytes,
          .reason = "it is in memory, and its job is over",
          .carry_out = [&context, &holds, record] {
            remove(context, holds, {.paths = {record.path}, .item = record.id}, RuleVerdict());
          }};
}

void clear_ended_ram_copies(Context& context) {
  const Tier* tier = context.settings.find_tier("ram");
  if (tier == nullptr || !tier->auto_remove) return;
  const std::string& root = context.root_of(*tier);
  context.update_records("clear old copies from memory", [&] {
    if (context.tier_of(root) != tier || is_absent_from_node(context, *tier)) return;
    HoldIndex holds(context);
    for (const ItemRecord& record : Records(context, root).items()) {
      if (record.kind == ItemKind::kPull)
        clear_unless_taken(context, record.path, [&] { clear_if_ended(context, holds, record); });
    }
    const std::optional<Folder> drafts = TierState(context, root).find(StateSection::kDrafts);
    for (const std::string& name : names_in(drafts)) {
      const std::string path = drafts->path_of(name);
      if (name.starts_with(kDraftPrefix) && has_writer_ended(name))
        clear_unless_taken(context, path, [&] { clear_draft(context, path); });
    }
  });
}

}  // namespace stage
