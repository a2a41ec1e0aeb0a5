#include "core/commands/restore.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <ranges>
#include <set>

#include "core/base/escape.h"
#include "core/base/text.h"
#include "core/items/item.h"
#include "core/items/item_records.h"
#include "core/locations/destination.h"
#include "core/locations/location.h"
#include "core/records/history.h"
#include "core/records/rename_log.h"
#include "core/removal/trash.h"
#include "core/runs/renames.h"
#include "io/base/path.h"

namespace stage {
namespace {

std::vector<Trashed> all_trashed(Context& context) {
  std::vector<Trashed> all;
  std::set<std::string> roots;
  for (const Tier& tier : context.settings.tiers) {
    if (!roots.insert(context.root_of(tier)).second) continue;
    go_on_after(
        [&] {
          std::ranges::copy_if(Trash(context, context.root_of(tier)).entries(),
                               std::back_inserter(all), &Trashed::can_be_restored);
        },
        [&](const Error& error) {
          context.reporter.warn("skipping the tier " + tier.name + ": " + error.what());
        });
  }
  std::ranges::sort(all, {}, [](const Trashed& entry) {
    return std::tie(entry.time, entry.writer, entry.origin);
  });
  return all;
}

// Drops each removal that shares a path with a newer one. All of the older removal is dropped,
// since its other files belong to another save. `found` must have the newest first.
std::vector<Trashed> newest_removals(std::vector<Trashed> found) {
  std::set<std::string> origins;
  std::set<std::string> outdated;
  for (const Trashed& entry : found) {
    if (!origins.insert(entry.origin).second) outdated.insert(entry.writer);
  }
  std::erase_if(found, [&](const Trashed& entry) { return outdated.contains(entry.writer); });
  return found;
}

// Moves an entry out of the trash, and gives an item its record back. A rescue that a person has
// restored counts as promoted from now on, so no rule drops it again.
void put_back(Context& context, const Trashed& entry) {
  const std::optional<Item> item = Item::find_usable(context, entry.path);
  if (item && (entry.fate == TrashState::kRemoved || item->header().kind == ItemKind::kRescue) &&
      !context.disk.status_of(entry.origin)) {
    const ManifestHeader& header = item->header();
    const ItemKind kind = header.kind == ItemKind::kRescue ? ItemKind::kPromote : header.kind;
    // `rm` of a run's folder of copies removes the folder too, and the group must find it open.
    if (!context.disk.status_of(parent_of(entry.origin)) &&
        Records(context, entry.origin).run_in(parent_of(entry.origin)))
      Destination(context, parent_of(entry.origin)).make();
    bool is_free = true;
    context.update_records("record " + entry.origin, [&] {
      const Records records(context, entry.origin);
      if (records.revive(entry.origin, header.id) && header.kind != ItemKind::kRescue) return;
      is_free = records.reserve({entry.origin,
                                 header.id,
                                 kind,
                                 {header.stored_bytes, header.stored_files},
                                 "",
                                 header.form});
    });
    if (!is_free) {
      throw Error(Failure::kUsage,
                  "cannot restore " + entry.origin + ": a different copy has taken its name",
                  "free the name, then restore again: stage rm " + shell_quote(entry.origin));
    }
  } else if (entry.fate == TrashState::kDropped) {
    context.reporter.warn("the next sweep will remove " + entry.origin +
                          " again, unless you change its rules or run: stage pin " +
                          shell_quote(entry.origin));
  }
  Trash(context, entry.origin).put_back(entry);
}

void report_losses(Context& context, const std::vector<Trashed>& found, Steps& steps) {
  // The entries of one removal share a writer.
  std::map<std::string, std::vector<Trashed>> removals;
  for (const Trashed& entry : found) removals[entry.writer].push_back(entry);
  for (const auto& [writer, together] : removals) {
    const std::string& path = together.back().origin;
    const std::string loss = Trash(context, path).loss_of(together);
    if (loss.empty()) continue;
    context.reporter.warn(fmt::format("{} is not complete: {}", path, loss));
    std::ranges::find(steps, path, &Step::path)->reason += ", and " + loss;
  }
}

}  // namespace

std::vector<ListedTrash> list_trash(Context& context) {
  std::vector<ListedTrash> list;
  // The files of one removal share a writer. They also share the earliest deadline, since none is
  // of use without the others.
  std::map<std::string, Time> ends;
  for (const Trashed& entry : all_trashed(context)) {
    const Usage usage = Trash(context, entry.origin).usage_of(entry);
    Time& end = ends.try_emplace(entry.writer, Time::max()).first->second;
    end = std::min(end, end_in_trash(*context.tier_of(entry.path), entry.time, usage.purge_clock));
    list.push_back({entry, usage.size.bytes});
  }
  for (ListedTrash& one : list) one.due = ends.at(one.entry.writer);
  return list;
}

std::vector<Trashed> find_trashed(Context& context, const std::string& location) {
  const std::vector<Trashed> all = all_trashed(context);
  const std::string path = locate_name_or_path(context, location).path;
  // The files of one checkpoint go to the trash together, and may be named by a prefix.
  const auto with_companions = [&](const std::function<bool(const Trashed&)>& matches) {
    std::set<std::string> writers;
    for (const Trashed& entry : all) {
      if (matches(entry)) writers.insert(entry.writer);
    }
    std::vector<Trashed> found;
    std::copy_if(all.rbegin(), all.rend(), std::back_inserter(found),
                 [&](const Trashed& entry) { return writers.contains(entry.writer); });
    return found;
  };
  std::vector<Trashed> found = with_companions(
      [&](const Trashed& entry) { return entry.origin == path || entry.path == path; });
  if (found.empty())
    found = with_companions([&](const Trashed& entry) {
      return is_within(entry.origin, path) || entry.origin == path + ".index";
    });
  if (found.empty()) {
    const std::string now = RenameLog::read(context).present_path(path, Time::min());
    found = with_companions([&](const Trashed& entry) { return entry.origin == now; });
  }
  if (!found.empty() || !is_bare_name(location)) return found;

  std::set<std::string> origins;
  for (const Trashed& entry : all) {
    if (name_of(entry.origin) == location) origins.insert(entry.origin);
  }
  if (origins.size() > 1) {
    throw Error(Failure::kUsage,
                "'" + location + "' matches " + some_of({origins.begin(), origins.end()}),
                "give the full path; list the trash with: stage restore");
  }
  return with_companions([&](const Trashed& entry) { return origins.contains(entry.origin); });
}

std::string ask_about_trash(Context& context, const std::string& location) {
  const ResolvedLocation place = locate_name_or_path(context, location);
  if (place.status) return {};
  std::map<std::string, std::string> origins;  // The newest of each name.
  for (const Trashed& entry : all_trashed(context)) {
    if (is_bare_name(location) || parent_of(entry.origin) == parent_of(place.path))
      origins[name_of(entry.origin)] = entry.origin;
  }
  const auto names = std::views::keys(origins);
  const std::vector<std::string> near = nearest(name_of(place.path), {names.begin(), names.end()});
  if (near.empty()) return {};
  return "did you mean '" + context.describe(origins.at(near.front())) +
         "', which is in the trash?";
}

Steps restore(Context& context, const std::string& location) {
  context.update_records("look for renames", [&] {
    follow_renames_around(context, locate_name_or_path(context, location).path);
  });
  Steps steps;
  const std::vector<Trashed> found = newest_removals(find_trashed(context, location));
  std::vector<std::string> taken;
  for (const Trashed& entry : found) {
    if (context.disk.status_of(entry.origin)) {
      taken.push_back(entry.origin);
      continue;
    }
    steps.push_back({.verb = "restore",
                     .path = entry.origin,
                     .bytes = Trash(context, entry.origin).size_of(entry).bytes,
                     .reason = "it went to the trash on " + date_of(entry.time),
                     .concerns_group = Item::find_usable(context, entry.path).has_value(),
                     .carry_out = [&context, entry] { put_back(context, entry); }});
  }
  if (found.empty()) {
    const std::string question = ask_about_trash(context, location);
    throw Error(Failure::kNotFound,
                "the trash has nothing from " + location +
                    (locate_name_or_path(context, location).status ? ", and that path exists" : ""),
                !question.empty()
                    ? question
                    : "list the trash with `stage restore`, or see what happened with: stage log " +
                          shell_quote(location));
  }
  if (!taken.empty())
    throw Error(Failure::kUsage, "cannot restore " + some_of(taken) + ": the path exists already",
                "rename what is at that path, then run the command again");
  report_losses(context, found, steps);
  std::ranges::sort(steps, {}, &Step::path);  // A folder comes before its contents.
  // The file that the user named comes last, so that after a kill the same command finds the rest.
  if (std::ranges::count(found, found.front().writer, &Trashed::writer) == std::ssize(found)) {
    const std::string named = locate_name_or_path(context, location).path;
    std::ranges::sort(steps, {}, [&](const Step& step) {
      return std::pair(is_within(step.path, named), std::string_view(step.path));
    });
  }
  History(context).perform(steps);
  return steps;
}

}  // namespace stage
