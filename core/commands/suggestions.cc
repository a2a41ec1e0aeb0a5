#include "core/commands/suggestions.h"

#include <algorithm>

#include "core/base/escape.h"
#include "core/base/text.h"
#include "core/commands/list_run.h"
#include "core/commands/restore.h"
#include "core/items/item_records.h"
#include "core/items/tags.h"
#include "core/locations/hub_cache.h"
#include "core/locations/lookup.h"
#include "core/removal/trash.h"
#include "core/runs/run_record.h"
#include "core/runs/tracked.h"
#include "io/base/path.h"

namespace stage {
namespace {

constexpr std::size_t kMaxCompletions = 1000;

// Collects completions. Whatever cannot be read is skipped.
class Completions {
 public:
  explicit Completions(Context& context) : context_(context) {}

  void add_paths(const std::string& start) {
    const std::size_t colon = start.find(':');
    const Tier* tier =
        colon == std::string::npos ? nullptr : context_.settings.find_tier(start.substr(0, colon));
    const std::size_t lead = tier != nullptr ? colon + 1 : 0;
    const std::string typed = start.substr(0, std::max(lead, start.rfind('/') + 1));
    const std::string folder = typed.substr(lead) + ".";
    context_.best_effort([&] {
      add_entries(tier != nullptr ? join(tier->path, folder) : context_.caller.absolute(folder),
                  start.substr(typed.size()), typed, "/");
    });
  }

  void add_names(const std::string& start) {
    for (const auto& name : context_.settings.names) found.push_back(name.first);
    context_.best_effort([&] {
      for (const TagMove& tag : all_tags(context_)) found.push_back(tag.tag);
    });
    for (const Tier& tier : context_.settings.tiers) {
      found.push_back(tier.name + ":");
      for (const char* folder : {kPulledFolder, kModelsFolder})
        context_.best_effort([&] { add_entries(join(tier.path, folder), start, "", ""); });
    }
    context_.best_effort([&] {
      for (const ItemRecord& record : recorded_items(context_)) {
        const std::string name = name_of(record.path);
        if (name.starts_with(start) && context_.disk.status_of(record.path)) found.push_back(name);
      }
    });
  }

  // Adds the runs that a command has seen, and the folders in the other tracked paths.
  void add_runs() {
    context_.best_effort([&] {
      for (const RunRecord& record : read_run_records(context_, context_.log_errors())) {
        if (context_.disk.status_of(record.run.path))
          found.push_back(context_.describe(record.run.path) + "/");
      }
      for (const Tracked& tracked : read_tracked(context_)) {
        const std::string folder = context_.describe(tracked.path) + "/";
        if (std::ranges::count(found, folder) == 0) add_entries(tracked.path, "", folder, "/");
      }
    });
  }

  std::vector<std::string> found;

 private:
  void add_entries(const std::string& path, const std::string& start, const std::string& typed,
                   const char* after_a_folder) {
    const std::optional<Folder> folder = context_.disk.find_folder(path, Links::kFollow);
    if (!folder) return;
    folder->for_each_name([&](const std::string& name) {
      const bool is_hidden = is_own_name(name) || (start.empty() && name.starts_with('.'));
      if (is_hidden || !name.starts_with(start) || found.size() >= kMaxCompletions) return;
      context_.best_effort([&] {
        const std::optional<FileStatus> status = folder->status_of(name, Links::kFollow);
        const bool is_folder = status && status->type == FileType::kFolder;
        found.push_back(typed + name + (is_folder ? after_a_folder : ""));
      });
    });
  }

  Context& context_;
};

std::vector<std::string> without_slashes(std::vector<std::string> locations) {
  for (std::string& location : locations) {
    if (location.ends_with('/')) location.pop_back();
  }
  return locations;
}

// Returns those of `locations` whose last name is nearest to `name`.
std::vector<std::string> with_name_near(const std::string& name,
                                        const std::vector<std::string>& locations) {
  std::vector<std::string> names(locations.size());
  std::ranges::transform(locations, names.begin(), [](const std::string& location) {
    return location.substr(location.find_last_of("/:") + 1);
  });
  std::vector<std::string> sorted = names;
  std::ranges::sort(sorted);
  std::vector<std::string> near;
  for (const std::string& one : nearest(name, sorted))
    near.push_back(locations[std::ranges::find(names, one) - names.begin()]);
  return near;
}

// Corrects the first name in `path` that does not exist, and keeps the rest as it was typed.
std::vector<std::string> paths_near(Context& context, const std::string& path) {
  for (std::size_t end = path.find_last_not_of('/') + 1; end > 0;) {
    if (locate_path(context, path.substr(0, end)).status) break;
    const std::size_t start = path.find_last_of("/:", end - 1) + 1;
    Completions siblings(context);
    siblings.add_paths(path.substr(0, start));
    std::vector<std::string> near =
        with_name_near(path.substr(start, end - start), without_slashes(siblings.found));
    for (std::string& one : near) one += path.substr(end);
    std::erase_if(near, [&](const std::string& one) { return !locate_path(context, one).status; });
    if (!siblings.found.empty() || start == 0) return near;
    end = path.find_last_not_of('/', start - 1) + 1;
    if (end == start) break;  // Only the tier is left.
  }
  return {};
}

// Returns nothing if `typed` itself exists.
std::vector<std::string> locations_near(Context& context, const std::string& typed) {
  const std::string name = without_slashes({typed}).front();
  std::vector<std::string> near;
  if (typed.starts_with(kHubPrefix)) {
    near = nearest(typed, cached_repositories(context));
  } else if (!is_bare_name(name)) {
    near = paths_near(context, typed);
  } else if (name == typed || !locate_path(context, typed).status) {
    near = with_name_near(name, without_slashes(locations_like(context, "")));
  }
  return std::ranges::count(near, typed) > 0 ? std::vector<std::string>() : near;
}

// Returns the empty string unless the trash has what was at or below `typed`.
std::string advice_on_trash(Context& context, const std::string& typed) {
  const ResolvedLocation place = locate_name_or_path(context, typed);
  if (!place.status) {
    if (find_trashed(context, typed).empty()) return {};
    return "it is in the trash; bring it back with: stage restore " + shell_quote(typed);
  }
  // Every first job asks for a run that has no checkpoint yet, so other tiers are left alone here.
  const auto was_in_there = [&](const Trashed& entry) {
    return entry.can_be_restored() && is_within(entry.origin, place.path);
  };
  if (std::ranges::none_of(Trash(context, place.path).entries(), was_in_there)) return {};
  return "the trash has some of what was in that folder; list it with: stage restore";
}

// `ls` lists a run's final model by a name, although its files lie loose in the run's folder.
// Returns the empty string unless `typed` is such a name, written as a path.
std::string advice_on_final_model(Context& context, const std::string& typed) {
  const ResolvedLocation place = locate_name_or_path(context, typed);
  if (place.status || !place.name.starts_with("final")) return {};
  const std::optional<ListedRun> run = list_runs(context, parent_of(place.path), {}).itself;
  const auto is_meant = [&](const ListedCheckpoint& one) {
    return one.is_final && !one.is_copy && one.name == place.name;
  };
  if (!run || std::ranges::none_of(run->checkpoints, is_meant)) return {};
  return "the final model has no folder of its own; to save it, run: stage promote " +
         shell_quote(context.describe(run->path));
}

}  // namespace

std::vector<std::string> locations_like(Context& context, const std::string& start) {
  Completions completions(context);
  if (start.starts_with(kHubPrefix)) return cached_repositories(context);
  if (start.find_first_of("/:") == std::string::npos) {
    completions.add_names(start);
    completions.add_runs();
  }
  completions.add_paths(start);
  return completions.found;
}

Error with_suggestions(Context& context, const Error& error, const std::string& typed) {
  std::string remedy;
  context.best_effort([&] { remedy = advice_on_trash(context, typed); });
  if (remedy.empty()) context.best_effort([&] { remedy = advice_on_final_model(context, typed); });
  context.best_effort([&] {
    if (!remedy.empty()) return;
    const std::vector<std::string> near = locations_near(context, typed);
    if (!near.empty() && near.front() + "/" == typed) {
      remedy = "a slash makes it a path; for the name, leave the slash out: " + near.front();
      return;
    }
    remedy = did_you_mean(near);
    if (!remedy.empty() && !error.remedy().empty() && error.code() == 0)
      remedy += " If not, " + error.remedy();
  });
  if (remedy.empty()) return error;
  return Error(error.failure(), error.what(), remedy, error.code())
      .about(error.path())
      .with_detail(error.detail());
}

}  // namespace stage
