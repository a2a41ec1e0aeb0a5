#include "core/lifecycle/scope.h"

#include <algorithm>
#include <array>

#include "core/read_settings.h"
#include "core/text.h"
#include "io/path.h"

namespace stage {
namespace {

constexpr std::array kVariables{"PATH", "SLURM_CONF", "PBS_CONF_FILE"};

bool is_mount_point(const Folder& disk, const std::string& path) {
  if (path == "/") return true;
  const std::optional<FileStatus> inner = disk.status_of(path);
  const std::optional<FileStatus> outer = disk.status_of(parent_of(path));
  return inner && outer && inner->device != outer->device;
}

bool is_folder(const Folder& disk, const std::string& path) {
  const std::optional<FileStatus> status = disk.status_of(path);
  return status && status->type == FileType::kFolder;
}

void check_tier(Context& context, const Tier& tier, const std::vector<const Tracked*>& tracked) {
  const std::string& root = context.root_of(tier);
  const auto unreachable = [&](const std::string& why) {
    return Error(
        Failure::kIo, "cannot reach the tier " + tier.name + ": " + why,
        "check that it is mounted; if it has moved or gone for good, run stage track again");
  };
  if (!is_folder(context.disk, root)) throw unreachable(root + " is not there");
  // The newest record knows best how things are mounted.
  if (tracked.empty()) return;
  const auto& mounts = std::ranges::max(tracked, {}, &Tracked::since)->surroundings.mounts;
  if (const auto mount = mounts.find(tier.name);
      mount != mounts.end() && !is_mount_point(context.disk, mount->second)) {
    throw unreachable("nothing is mounted on " + mount->second);
  }
  // `track` leaves a state folder in the tier of its path.
  const auto lies_here = [&](const Tracked* one) { return context.tier_of(one->path) == &tier; };
  if (std::ranges::any_of(tracked, lies_here) && context.disk.open_folder(root).names().empty()) {
    throw unreachable(root + " is empty");
  }
}

Caller caller_in(Caller caller, const Surroundings& surroundings) {
  for (const auto& [name, value] : surroundings.variables) {
    std::string& present = caller.environment[name];
    if (present.empty()) {
      present = value;
    } else if (name == "PATH") {
      present += ":" + value;
    }
  }
  return caller;
}

void work_in(Context& outer, const std::vector<const Tracked*>& tracked,
             const std::function<void(Context&)>& work) {
  const Surroundings& surroundings = std::ranges::max(tracked, {}, &Tracked::since)->surroundings;
  const Caller caller = caller_in(outer.caller, surroundings);
  const std::string& named = outer.settings.named_file;
  Settings settings = read_settings(caller, named.empty() ? std::nullopt : std::optional(named), {},
                                    surroundings.settings);
  for (const std::string& warning : settings.warnings) outer.reporter.warn(warning);
  if (outer.settings.jobs) settings.jobs = outer.settings.jobs;
  if (outer.settings.bwlimit_bytes_per_second)
    settings.bwlimit_bytes_per_second = outer.settings.bwlimit_bytes_per_second;
  Context context(caller, std::move(settings), outer.scheduler, outer.reporter, outer.dry_run);
  work(context);
}

}  // namespace

Surroundings surroundings_of(Context& context, const std::string& path) {
  Surroundings surroundings{context.settings.remembered()};
  for (const char* name : kVariables) {
    if (const std::string value = context.caller.variable(name); !value.empty())
      surroundings.variables[name] = value;
  }
  for (const Tier& tier : context.settings.tiers) {
    std::string mount = context.root_of(tier);
    // A job's temporary folder is gone by night.
    if (!is_folder(context.disk, mount) ||
        (tier.name == "local" && &tier != context.tier_of(path))) {
      std::erase_if(surroundings.settings.values, [&](const auto& setting) {
        return setting.first.starts_with("tiers." + tier.name + ".");
      });
      continue;
    }
    while (!is_mount_point(context.disk, mount)) mount = parent_of(mount);
    surroundings.mounts[tier.name] = mount;
  }
  return surroundings;
}

Scope::Scope(Context& the_context, std::vector<const Tracked*> its_tracked,
             const std::vector<Tracked>& every_tracked, bool could_read_all)
    : context(the_context),
      tracked(std::move(its_tracked)),
      all_tracked(every_tracked),
      knows_all_tracked(could_read_all) {
  std::vector<std::string> roots;
  for (const Tier& tier : context.settings.tiers) {
    go_on_after(
        [&] {
          check_tier(context, tier, tracked);
          roots.push_back(context.root_of(tier));
        },
        [&](const Error& error) { troubles_.emplace(&tier, error); });
  }
  context.tune_for(roots);
}

std::optional<Error> Scope::trouble_with(const Tier& tier) const {
  const auto found = troubles_.find(&tier);
  return found != troubles_.end() ? std::optional(found->second) : std::nullopt;
}

bool Scope::can_reach(const std::string& path) const {
  const Tier* tier = context.tier_of(path);
  return tier != nullptr && !troubles_.contains(tier);
}

std::vector<const Tier*> Scope::rescue_tiers(const std::string& path) const {
  std::vector<const Tier*> tiers;
  for (const std::string& name : context.tier_of(path)->rescue_to) {
    const Tier* tier = context.settings.find_tier(name);
    if (tier != nullptr && !tier->purge_after && !troubles_.contains(tier)) tiers.push_back(tier);
  }
  return tiers;
}

void for_each_scope(Context& context, const std::function<void(const Scope&)>& work,
                    const Problem& problem) {
  bool could_read_all = true;
  const std::vector<Tracked> all = read_tracked(context, [&](const Error& error) {
    could_read_all = false;
    problem(
        Error(error.failure(), error.what(),
              "no rule drops anything until that file is removed, or its path is tracked again"));
  });
  std::map<std::map<std::string, std::string>, std::vector<const Tracked*>> by_settings;
  for (const Tracked& tracked : all)
    by_settings[tracked.surroundings.settings.values].push_back(&tracked);
  for (const auto& scope : by_settings) {
    go_on_after(
        [&] {
          work_in(context, scope.second, [&](Context& its_own) {
            work(Scope(its_own, scope.second, all, could_read_all));
          });
        },
        problem);
  }
  go_on_after([&] { work(Scope(context, {}, all, could_read_all)); }, problem);
}

}  // namespace stage
