#include "core/commands/show.h"

#include <algorithm>
#include <set>

#include <map>
#include "core/base/escape.h"
#include "core/holds/holds.h"
#include "core/items/item_records.h"
#include "core/locations/hub_cache.h"
#include "core/locations/lookup.h"
#include "core/records/rename_log.h"
#include "core/runs/checkpoint.h"
#include "core/transfer/source.h"
#include "io/base/path.h"

namespace stage {
namespace {

// The headers of the recorded items that the caller can read, by path.
std::map<std::string, ManifestHeader> readable_headers(Context& context,
                                                       const std::vector<ItemRecord>& records) {
  std::map<std::string, ManifestHeader> headers;
  for_each_index(context.scheduler, records.size(), context.depth(), [&](std::size_t i) {
    go_on_after(
        [&] {
          if (const std::optional<Item> item = Item::find(context, records[i].path))
            headers[records[i].path] = item->header();
        },
        [&](const Error& error) {
          if (error.failure() != Failure::kDenied) context.reporter.warn(error.what());
        });
  });
  return headers;
}

// Whether the item at `path` was copied whole from an earlier state of `source`.
bool is_outdated(Context& context, const std::string& path, Source& source) {
  bool is_current = false;
  context.best_effort([&] {
    Item copy = Item::open(context, path);
    is_current =
        !copy.header().provenance.selection.empty() || copy.is_known_copy_of(source.contents());
  });
  return !is_current;
}

// Returns ORG/NAME if the shown thing is a download from the Hub, or a copy of one.
std::string repository_of(const ResolvedLocation& place, const Shown& shown) {
  const std::string origin = shown.item ? shown.lineage->source : place.alias;
  if (!origin.starts_with(kHubPrefix)) return {};
  return origin.substr(kHubPrefix.size(), origin.find('@') - kHubPrefix.size());
}

// Adds the copies of the shown thing, and then what was trained from it or from any of them.
void add_relatives(Context& context, const ResolvedLocation& place, Shown& shown) {
  const std::vector<ItemRecord> records = recorded_items(context);
  const std::map<std::string, ManifestHeader> headers = readable_headers(context, records);
  const RenameLog renames = RenameLog::read(context);
  std::set<std::string> copies(shown.copies.begin(), shown.copies.end());
  std::set<Digest> contents;
  std::set<Digest> outdated;
  if (shown.item) contents.insert(shown.item->header.id);
  const SourceSpec spec = place.status ? SourceSpec::of(place) : SourceSpec();
  std::optional<Source> data;
  if (shown.kind == "data" && place.status)
    context.best_effort([&] { shown.bytes = data.emplace(context, spec).contents().bytes(); });
  for (const auto& [path, header] : headers) {
    const Provenance& from = header.provenance;
    if (shown.item || shown.run || renames.present_path(from.source, from.time) != shown.path)
      continue;
    // A trainer may have saved something else under the same name since.
    const bool is_other_save =
        shown.checkpoint && header.checkpoint &&
        header.checkpoint->position.saved != shown.checkpoint->inspection.position.saved;
    if (is_other_save || (data && is_outdated(context, path, *data))) {
      outdated.insert(header.id);
      continue;
    }
    if (!from.is_export()) copies.insert(path);
    contents.insert(header.id);
  }
  shown.copies.assign(copies.begin(), copies.end());
  for (const std::string& copy : copies) {
    if (!shown.lineage && !shown.item && !shown.run && headers.contains(copy))
      shown.lineage = headers.at(copy).lineage;
  }
  // An item is known by its content, since its path may have held something else.
  const auto is_it = [&](const JobInput& input) {
    if (contents.contains(input.id) || (shown.item && input.id != Digest()))
      return contents.contains(input.id);
    return (input.source == shown.path || input.path == shown.path) && !outdated.contains(input.id);
  };
  const std::string repository = repository_of(place, shown);
  // The record of a copy outlives its eviction.
  std::set<std::string> names{shown.path};
  names.insert(copies.begin(), copies.end());
  if (!repository.empty()) names.insert(repository);
  for (const ItemRecord& record : records) {
    if (contents.contains(record.id)) names.insert(record.path);
  }
  for (const auto& [path, header] : headers) {
    const std::string base = header.checkpoint ? header.checkpoint->base_model : "";
    const bool has_used_it = names.contains(base) ||
                             (header.lineage && std::ranges::any_of(header.lineage->inputs, is_it));
    if (has_used_it && header.kind != ItemKind::kPull && path != shown.path &&
        !copies.contains(path))
      shown.trained.push_back(path);
  }
}

void add_item_facts(Context& context, Item item, Shown& shown) {
  // A later promote of the same content changes the record, and not the manifest.
  const std::optional<ItemRecord> record = context.tier_of(item.path()) != nullptr
                                               ? Records(context, item.path()).item_at(item.path())
                                               : std::nullopt;
  shown.kind =
      to_string(record && record->id == item.header().id ? record->kind : item.header().kind);
  shown.lineage = lineage_or_provenance(item.header());
  shown.copies = shown.item->copies;
  if (const std::optional<CheckpointFacts>& facts = item.header().checkpoint)
    shown.checkpoint = {.name = facts->name,
                        .step = facts->position.step,
                        .inspection = inspect_item(item, Reading::kNone)};
}

// `run` is what `ls` lists for the path, which for a checkpoint is a run of one.
void add_run_facts(Context& context, const ListedRun& run, Shown& shown) {
  const auto itself = std::ranges::find_if(run.checkpoints, [&](const ListedCheckpoint& one) {
    return !one.is_copy && (one.path == shown.path ||
                            (run.checkpoints.size() == 1 && !is_within(one.path, shown.path)));
  });
  const bool is_run =
      itself == run.checkpoints.end() || (run.path == shown.path && run.checkpoints.size() > 1);
  shown.checkpoint = is_run ? run.newest() : *itself;
  const Inspection& inspection = shown.checkpoint->inspection;
  if (is_run) shown.run = run;
  shown.kind = is_run                                           ? "run"
               : shown.checkpoint->step || inspection.resumable ? "checkpoint"
                                                                : "data";
  for (const ListedCheckpoint& one : run.checkpoints) {
    if (is_run || &one == &*itself) std::ranges::copy(one.copies, std::back_inserter(shown.copies));
  }
  shown.lineage = noted_lineage(context, shown.path, run.path, inspection.position.saved);
}

}  // namespace

Shown show(Context& context, const std::string& location) {
  // A name stands for what `pull` would take, and not for a copy that it has made.
  LookupResult match = look_up(context, location, Prefer::kPromoted);
  if (!match.place.status && !match.place.why_absent && is_bare_name(location))
    match = look_up(context, location, Prefer::kItem);
  const ResolvedLocation& place = match.place;
  if (place.why_absent) throw place.absence();
  context.tune_for({place.path});
  std::optional<Item> item = Item::find(context, place.path);
  if (!item) item = Item::loaded_at(context, place.path);
  Shown shown{.path = item ? item->path() : place.path,
              .kind = "data",
              .owner = place.status.value_or(FileStatus{.owner = context.caller.user.id}).owner};
  if (item) {
    for (ListedItem& listed : list(context, shown.path).items) {
      if (listed.path == shown.path) shown.item = std::move(listed);
    }
    if (!shown.item) throw ChangedError(shown.path);
    add_item_facts(context, std::move(*item), shown);
  } else if (const std::optional<ListedRun> run = list_runs(context, shown.path, {}).itself;
             run && (place.status || is_within(run->path, shown.path) ||
                     !run->checkpoints.back().is_copy)) {
    add_run_facts(context, *run, shown);
  } else if (!place.status) {
    throw Error(Failure::kNotFound, place.absence().what(),
                "see where it went with: stage log " + shell_quote(shown.path))
        .about(shown.path);
  }
  add_relatives(context, place, shown);
  HoldIndex holds(context);
  shown.tags = holds.tags_on(shown.path);
  shown.holds = holds.all_on(shown.path);
  shown.next_sweep = forecast(context, shown.path);
  return shown;
}

}  // namespace stage
