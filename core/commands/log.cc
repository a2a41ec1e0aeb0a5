#include "core/commands/log.h"

#include <algorithm>
#include <array>
#include <map>
#include <set>

#include "core/base/escape.h"
#include "core/commands/restore.h"
#include "core/items/remote_rescues.h"
#include "core/items/tags.h"
#include "core/items/version_name.h"
#include "core/locations/location.h"
#include "core/records/rename_log.h"
#include "core/runs/renames.h"
#include "core/space/copies.h"
#include "io/base/path.h"

namespace stage {
namespace {

// An event with the present paths of everything that it is about.
struct PlacedEvent {
  Event event;
  std::string path;
  std::string source;
  std::string copy;
};

void add_tag_moves(Context& context, const std::string& tag, std::vector<Event>& events) {
  for (const TagMove& move : moves_of_tag(context, tag)) {
    const bool is_deleted = move.item.empty();
    events.push_back({move.time, move.owner,
                      Step{.verb = is_deleted ? "untag" : "tag",
                           .path = is_deleted ? move.from : move.item,
                           .reason = describe(context, move),
                           .source = move.from}});
  }
}

// A teammate's promotes show in the tier's records of items.
void add_unlogged_items(Context& context, std::vector<Event>& events) {
  std::set<std::string> logged;
  for (const Event& event : events) logged.insert(event.step.copy);
  std::vector<ItemRecord> records = recorded_items(context);
  std::erase_if(records, [&](const ItemRecord& record) {
    return record.kind == ItemKind::kPull || record.kind == ItemKind::kCopy ||
           logged.contains(record.path);
  });
  std::multimap<std::string, std::size_t> rescues;  // A sweep logs only the tier that it chose.
  for (std::size_t i = 0; i < events.size(); ++i) {
    if (events[i].step.verb == "rescue" && events[i].failure.empty())
      rescues.emplace(events[i].step.path, i);
  }
  for_each_index(context.scheduler, records.size(), context.depth(), [&](std::size_t i) {
    const ItemRecord& record = records[i];
    std::optional<Item> item;
    context.best_effort([&] { item = Item::find_usable(context, record.path); });
    if (!item || item->header().id != record.id) return;
    const std::string& source = item->header().provenance.source;
    for (auto [at, end] = rescues.equal_range(source); at != end; ++at) {
      Event& rescue = events[at->second];
      if (rescue.time < item->header().provenance.time || !rescue.step.copy.empty()) continue;
      rescue.step.copy = record.path;
      return;
    }
    const bool is_typed = record.kind == ItemKind::kPromote;
    events.push_back({record.time, record.owner,
                      Step{.verb = is_typed ? "promote" : "rescue",
                           .path = source,
                           .bytes = record.size.bytes,
                           .reason = is_typed ? "it was asked for" : "a watch or a sweep copied it",
                           .copy = record.path}});
  });
}

// A sweep logs only the remote that it chose, and a record has the copy of each path's last rescue.
void add_remote_rescues(Context& context, std::vector<Event>& events) {
  for (Event& event : events) {
    Step& step = event.step;
    if (step.verb != "rescue" || !event.failure.empty() || context.settings.is_tier(step.to))
      continue;
    if (const auto rescue = remote_rescue_of(context, step.path)) step.copy = rescue->location;
  }
}

std::vector<PlacedEvent> all_events(Context& context) {
  std::vector<Event> events = read_history(context);
  add_remote_rescues(context, events);
  add_unlogged_items(context, events);
  go_on_after([&] { add_tag_moves(context, "", events); }, context.warn_of_errors());
  std::ranges::sort(events, {},
                    [](const Event& event) { return std::tie(event.time, event.step.path); });
  const RenameLog renames = RenameLog::read(context);
  std::vector<PlacedEvent> placed;
  for (const Event& event : events) {
    const auto now = [&](const std::string& path) {
      return renames.present_path(path, event.time);
    };
    placed.push_back({event, now(event.step.path), now(event.step.source), now(event.step.copy)});
  }
  return placed;
}

// Keeps the events that `is_meant` accepts a path of, and the later ones on the copies that those
// made. An event on a folder that holds `path` counts too.
void keep_related(std::vector<PlacedEvent>& events, const std::string& path,
                  const std::function<bool(const std::string&)>& is_meant) {
  std::set<std::string> copies;
  std::vector<PlacedEvent> kept;
  for (PlacedEvent& one : events) {
    const Step& step = one.event.step;
    const bool is_direct = std::ranges::any_of(
        std::array<const std::string*, 6>{&one.path, &one.source, &one.copy, &step.path,
                                          &step.source, &step.copy},
        [&](const std::string* any) { return !any->empty() && is_meant(*any); });
    const auto holds_it = [&](const std::string& folder) {
      return !folder.empty() && is_within(path, folder);
    };
    if (!is_direct && !holds_it(one.path) && !holds_it(one.copy) && !copies.contains(one.path) &&
        !copies.contains(one.source))
      continue;
    if (!one.copy.empty()) copies.insert(one.copy);
    if (step.verb == "trash") copies.insert(one.path);
    kept.push_back(std::move(one));
  }
  events = std::move(kept);
}

std::string whereabouts_of(Context& context, const std::string& path,
                           const std::vector<PlacedEvent>& events) {
  const std::string gone =
      context.describe(path) + (events.empty() ? " does not exist" : " is gone");
  if (!find_trashed(context, path).empty())
    return context.describe(path) + " is in the trash; bring it back with: stage restore " +
           shell_quote(path);
  const std::string renamed = RenameLog::read(context).present_path(path, Time::min());
  if (renamed != path && context.disk.status_of(renamed))
    return context.describe(path) + " was renamed to " + context.describe(renamed);
  std::set<std::string> copies;
  bool was_removed = false;
  for (const PlacedEvent& one : events) {
    const std::string& verb = one.event.step.verb;
    const bool removes = verb == "delete" || verb == "empty" || verb == "evict" || verb == "move";
    was_removed |= removes && one.event.failure.empty() && is_within(path, one.path);
    context.best_effort([&] {
      if (one.copy.starts_with('/') && Item::find_usable(context, one.copy))
        copies.insert(context.describe(one.copy));
    });
  }
  const Tier* tier = context.tier_of(path);
  const std::string suspects = tier != nullptr && tier->purge_after
                                   ? "the trainer, the site's purge or a person"
                                   : "the trainer or a person";
  return gone +
         (was_removed ? "" : "; stage logged no removal, so " + suspects + " may have deleted it") +
         (copies.empty() ? "" : "; there is a copy at " + some_of({copies.begin(), copies.end()}));
}

}  // namespace

LogResult read_log(Context& context, const std::optional<std::string>& location) {
  LogResult result;
  if (location && why_no_tag(*location).empty()) add_tag_moves(context, *location, result.events);
  if (!result.events.empty()) return result;
  if (location && !is_bare_name(*location)) {
    context.update_records("look for renames", [&] {
      follow_renames_around(context, locate_source(context, *location).path);
    });
  }
  std::vector<PlacedEvent> events = all_events(context);
  if (location) {
    const bool is_name = is_bare_name(*location);
    const ResolvedLocation place = is_name && context.settings.is_tier(*location)
                                       ? locate_path(context, *location + ":")
                                   : is_name ? locate_name_or_path(context, *location)
                                             : locate_source(context, *location);
    // A bare word that is no path here stands for everything that has had that name.
    const bool goes_by_name = is_name && !place.status && !context.settings.location_of(*location);
    keep_related(events, goes_by_name ? "" : place.path, [&](const std::string& path) {
      if (!goes_by_name) return is_within(path, place.path);
      return std::ranges::any_of(split_path(path), [&](const std::string& name) {
        return name == *location || name_without_version(name) == *location;
      });
    });
    if (!goes_by_name && !place.status && !place.why_absent)
      result.whereabouts = whereabouts_of(context, place.path, events);
    if (events.empty() && !place.status && find_trashed(context, place.path).empty()) {
      const std::string question = ask_about_trash(context, goes_by_name ? *location : place.path);
      if (!question.empty()) context.reporter.note(question);
    }
  }
  for (PlacedEvent& one : events) result.events.push_back(std::move(one.event));
  return result;
}

}  // namespace stage
