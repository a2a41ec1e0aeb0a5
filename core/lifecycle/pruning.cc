#include "core/lifecycle/pruning.h"

#include <algorithm>

#include "core/export/export.h"
#include "core/removal/remove.h"
#include "io/base/path.h"

namespace stage {
namespace {

// Throws StalePlanError if an essential checkpoint, the newest resumable one or the best, has
// changed since the plan was made. The verdict to drop `path` relied on those.
void check_essentials(Context& context, const Series& series, const std::string& path) {
  for (const SeriesEntry& entry : series.entries) {
    if (!entry.verdict.is_essential || !entry.verdict.keep) continue;
    const Checkpoint& checkpoint = *entry.checkpoint;
    std::optional<Item> copy =
        checkpoint.is_copy ? Item::find_usable(context, entry.paths.front()) : std::nullopt;
    const bool is_there =
        checkpoint.is_copy
            ? copy && copy->inspect(Reading::kNone).agree()
            : entry.state.value().matches(usage_now(context, entry.paths).fingerprint);
    if (!is_there) throw StalePlanError(path, checkpoint.path + " has changed");
  }
}

// Throws StalePlanError if a trainer's pointer or link has come to name `checkpoint` since the plan
// was made.
void check_not_named(Context& context, const Series& series, const Checkpoint& checkpoint) {
  if (!checkpoint.save) return;
  const StorageView view(context);
  if (std::ranges::count(Layouts(view, context.settings).find_run_alone(series.folder).pointed_at,
                         checkpoint.name) > 0) {
    throw StalePlanError(checkpoint.path, "a file or link of its trainer points to it");
  }
}

void drop(Context& context, HoldIndex& holds, const Series& series, const SeriesEntry& entry) {
  const std::string& path = entry.paths.front();
  RuleVerdict verdict{[&] {
    check_not_named(context, series, *entry.checkpoint);
    check_essentials(context, series, path);
  }};
  for (const SeriesEntry& other : series.entries) {
    if (other.verdict.is_essential && other.verdict.keep)
      verdict.kept.insert(verdict.kept.end(), other.paths.begin(), other.paths.end());
  }
  Removable what{.paths = entry.paths};
  if (entry.checkpoint->is_copy) {
    what.item = entry.checkpoint->item->header().id;
  } else {
    what.state = entry.state.value();
  }
  remove(context, holds, what, verdict);
}

// Returns a step for each export that `watch` made beside `copy`. One that a person has promoted,
// changed, pinned or tagged stays. Returns nothing while one is leased: the copy must then wait,
// since no rule would find the export without it.
std::optional<Steps> plan_to_drop_exports(Context& context, HoldIndex& holds, const Step& copy) {
  Steps steps;
  std::vector<std::optional<std::string>> dtypes{std::nullopt};
  for (const auto& dtype : kExportDtypes) dtypes.emplace_back(dtype.first);
  for (const std::optional<std::string>& dtype : dtypes) {
    const std::string path = join(parent_of(copy.path), export_name(name_of(copy.path), dtype));
    const auto find_export = [&context, path] {
      const std::optional<ItemRecord> record = Records(context, parent_of(path)).item_at(path);
      std::optional<Item> item = record && record->kind == ItemKind::kRescue
                                     ? find_own_item(context, *record)
                                     : std::nullopt;
      const bool may_go = item && item->header().provenance.is_export() &&
                          !item->inspect(Reading::kAsNeeded).holds_other_data();
      return may_go ? item : std::nullopt;
    };
    const std::optional<Item> item = context.disk.status_of(path) ? find_export() : std::nullopt;
    if (!item || !holds.on(copy.path, path).empty() || !holds.tags_on(path).empty()) continue;
    const ManifestHeader& header = item->header();
    if (header.provenance.source != copy.path && header.provenance.source != copy.source) continue;
    if (!holds.on(path, path).empty()) return std::nullopt;
    const auto confirm = [&context, path, kept = copy.path] {
      if (context.disk.status_of(kept)) throw StalePlanError(path, kept + " was not removed");
    };
    steps.push_back(
        {.verb = copy.verb,
         .path = path,
         .bytes = header.stored_bytes,
         .reason = "it was exported from " + name_of(copy.path) + ", which is removed too",
         .concerns_group = true,
         .carry_out = [&context, &holds, path, id = header.id, confirm] {
           remove(context, holds, {.paths = {path}, .item = id}, RuleVerdict{confirm});
         }});
  }
  return steps;
}

}  // namespace

Steps plan_drops(Context& context, HoldIndex& holds, CopyIndex& copies, SpacePlanners& spaces,
                 const Series& series) {
  std::vector<const SeriesEntry*> dropped;
  for (const SeriesEntry& entry : series.entries) {
    if (!entry.verdict.keep) dropped.push_back(&entry);
  }
  std::ranges::sort(dropped, {}, [](const SeriesEntry* entry) {
    return std::pair(entry->checkpoint->position.key(), std::string_view(entry->paths.front()));
  });
  Steps steps;
  for (const SeriesEntry* entry : dropped) {
    const std::string& path = entry->paths.front();
    const bool is_deleted = context.tier_of(path)->keep_trash.count() == 0;
    Step step{
        .verb = is_deleted ? "delete" : "trash",
        .path = entry->checkpoint->item ? path : entry->checkpoint->path,
        .bytes = entry->usage.size.bytes,
        .reason = entry->verdict.reason,
        .members = entry->paths,
        .source =
            entry->checkpoint->item ? entry->checkpoint->item->header().provenance.source : "",
        .concerns_group = entry->checkpoint->item != nullptr,
        .carry_out = [&context, &holds, &series, entry] { drop(context, holds, series, *entry); }};
    std::optional<Steps> exports =
        entry->checkpoint->is_copy ? plan_to_drop_exports(context, holds, step) : Steps();
    if (!exports) continue;
    copies.rule_out(path);
    // A trainer's own files count against the budget only once they are in the trash. An item
    // counts already, so trashing it changes nothing.
    if (!is_deleted && !entry->checkpoint->item) spaces.count_as_trashed(path, entry->usage.size);
    steps.push_back(std::move(step));
    append(std::move(*exports), steps);
  }
  return steps;
}

}  // namespace stage
