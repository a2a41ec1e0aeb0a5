#include "core/lifecycle/scope.h"

#include <algorithm>
#include <array>
#include <cerrno>

#include "core/base/escape.h"
#include "core/base/text.h"
#include "core/items/contents.h"
#include "core/records/cluster.h"
#include "core/slurm/launch.h"
#include "core/tiers/read_settings.h"
#include "core/tiers/state.h"
#include "io/base/mounts.h"
#include "io/base/path.h"

namespace stage {
namespace {

constexpr std::array kVariables{"PATH", kSlurmConfVariable, "PBS_CONF_FILE"};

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

// Throws unless `tier` is there, and is mounted as it was when its paths were tracked.
void check_tier(Context& context, const Tier& tier, const std::vector<const Tracked*>& tracked) {
  const std::string& root = context.root_of(tier);
  const auto unreachable = [&](const std::string& why) {
    return Error(Failure::kIo, "cannot reach the tier " + tier.name + ": " + why,
                 "check that it is mounted; if it has moved, set its new path and run: stage sweep")
        .with_detail("if the tier has moved without its .stage folder, run stage track again");
  };
  if (!is_folder(context.disk, root)) throw unreachable(root + " does not exist");
  // A hung file system may answer for its root from the cache.
  go_on_after([&] { context.disk.status_of(join(root, kStateFolder)); },
              [](const Error& error) {
                if (error.code() == ETIME) throw Error(error);
              });
  // The newest record knows best how things are mounted.
  if (tracked.empty()) return;
  const auto& mounts = std::ranges::max(tracked, {}, &Tracked::since)->shell_settings.mounts;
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

Caller caller_in(Caller caller, const ShellSettings& shell_settings) {
  for (const auto& [name, value] : shell_settings.variables) {
    std::string& present = caller.environment[name];
    if (present.empty()) {
      present = value;
    } else if (name == "PATH") {
      present += ":" + value;
    }
  }
  return caller;
}

// Changes the settings in each of `all` to name the new place of any tier that has moved.
void follow_moves(Context& context, std::vector<Tracked>& all) {
  for (const auto& [from, to] : moved_tiers(context)) {
    for (Tracked& tracked : all) {
      for (auto& [key, path] : tracked.shell_settings.settings.values) {
        const std::vector<std::string> parts = split(key, ".");
        if (parts.size() != 3 || parts[2] != "path" || !path.starts_with('/')) continue;
        const std::string root =
            resolve_tier(context.caller, context.disk, path, "the tier " + parts[1]);
        if (root != from && root != to) continue;
        path = to;
        tracked.shell_settings.mounts.erase(parts[1]);  // The old mount point no longer applies.
      }
    }
  }
}

void work_in(Context& outer, const std::vector<const Tracked*>& tracked,
             const std::function<void(Context&)>& work) {
  const ShellSettings& shell_settings =
      std::ranges::max(tracked, {}, &Tracked::since)->shell_settings;
  const Caller caller = caller_in(outer.caller, shell_settings);
  const std::string& named = outer.settings.named_file;
  Settings settings = read_settings(caller, named.empty() ? std::nullopt : std::optional(named), {},
                                    shell_settings.settings);
  for (const std::string& warning : settings.warnings) outer.reporter.warn(warning);
  if (outer.settings.jobs) settings.jobs = outer.settings.jobs;
  if (outer.settings.bwlimit_bytes_per_second)
    settings.bwlimit_bytes_per_second = outer.settings.bwlimit_bytes_per_second;
  Context context(caller, std::move(settings), outer.scheduler, outer.reporter, outer.dry_run);
  work(context);
}

}  // namespace

ShellSettings shell_settings_of(Context& context, const std::string& path) {
  ShellSettings shell_settings{context.settings.remembered()};
  for (const char* name : kVariables) {
    if (const std::string value = context.caller.variable(name); !value.empty())
      shell_settings.variables[name] = value;
  }
  for (const Tier& tier : context.settings.tiers) {
    std::string mount = context.root_of(tier);
    // A node's own tiers are gone when the sweep runs.
    bool stays = !tier.is_per_node() || &tier == context.tier_of(path);
    try {
      stays = stays && is_folder(context.disk, mount);
      while (stays && !is_mount_point(context.disk, mount)) mount = parent_of(mount);
    } catch (const Error& error) {
      if (error.code() != ETIME) throw;
      mount = mount_point_holding(mount);
    }
    if (stays) {
      shell_settings.mounts[tier.name] = mount;
    } else {
      std::erase_if(shell_settings.settings.values, [&](const auto& setting) {
        return setting.first.starts_with("tiers." + tier.name + ".");
      });
    }
  }
  return shell_settings;
}

Scope::Scope(Context& the_context, std::vector<const Tracked*> its_tracked,
             const std::vector<Tracked>& every_tracked, bool could_read_all)
    : context(the_context),
      tracked(std::move(its_tracked)),
      all_tracked(every_tracked),
      knows_all_tracked(could_read_all) {
  const auto note_trouble = [&](const Tier& tier, const Error& error) {
    troubles_.emplace(&tier, error.code() == ETIME
                                 ? error.as_cause_of("cannot reach the tier " + tier.name)
                                 : error);
  };
  std::vector<const Tier*> sound;
  for (const Tier& tier : context.settings.tiers) {
    go_on_after(
        [&] {
          check_tier(context, tier, tracked);
          sound.push_back(&tier);
        },
        [&](const Error& error) { note_trouble(tier, error); });
  }
  context.tune_for_tiers(sound, note_trouble);
}

std::optional<Error> Scope::trouble_with(const Tier& tier) const {
  const auto found = troubles_.find(&tier);
  return found != troubles_.end() ? std::optional(found->second) : std::nullopt;
}

bool Scope::can_reach(const std::string& path) const {
  const Tier* tier = context.tier_of(path);
  return tier != nullptr && !troubles_.contains(tier);
}

// Returns null for a tier that is absent or cannot be reached.
RescueTarget* Scope::target_named(const std::string& name) const {
  const Tier* tier = context.settings.find_tier(name);
  if (context.settings.is_tier(name) && (tier == nullptr || troubles_.contains(tier)))
    return nullptr;
  RescueTarget& target = targets_.try_emplace(name, RescueTarget{name, tier}).first->second;
  if (tier == nullptr && !target.checkpoints) {
    target.checkpoints =
        locate_remote_where(context, name, context.settings.promote_to, kPromotedFolder)
            .value()
            .folder;
  }
  return &target;
}

std::vector<RescueTarget*> Scope::rescue_targets(const std::string& path, Threat threat) const {
  const Tier& from = *context.tier_of(path);
  if (threat == Threat::kTierEnd && !from.has_own_rescue_to) return {};
  std::vector<std::string> names = from.rescue_to;
  // What would have gone to a tier that is ending goes where the user sends that tier's items.
  for (const std::string& name : from.rescue_to) {
    const Tier* tier = context.settings.find_tier(name);
    if (!is_ending(context, tier) || !tier->has_own_rescue_to) continue;
    for (const std::string& next : tier->rescue_to) {
      if (std::ranges::count(names, next) == 0) names.push_back(next);
    }
  }
  std::map<TargetUse, std::vector<RescueTarget*>> by_use;
  for (const std::string& name : names) {
    RescueTarget* target = target_named(name);
    if (target == nullptr) continue;
    TargetFacts facts;
    if (const Tier* tier = target->tier)
      facts = {tier->purge_after.has_value(), tier->ends.has_value(), is_ending(context, tier)};
    by_use[judge_target(facts, threat)].push_back(target);
  }
  return by_use[by_use.contains(TargetUse::kYes) ? TargetUse::kYes : TargetUse::kIfNoOther];
}

void for_each_scope(Context& context, const std::function<void(const Scope&)>& work,
                    const Problem& problem) {
  if (this_cluster(context).has_rivals) {
    return problem(
        Error(Failure::kIo, "cannot tell which of your clusters this is",
              "check that this cluster's tiers are mounted; see them with: stage config"));
  }
  bool could_read_all = true;
  std::vector<Tracked> all = read_tracked(context, [&](const Error& error) {
    could_read_all = false;
    problem(
        Error(error.failure(), error.what(),
              "track that folder again, or move the file away; until then the rules remove nothing")
            .with_detail(error.detail()));
  });
  go_on_after([&] { follow_moves(context, all); }, problem);
  std::map<std::map<std::string, std::string>, std::vector<const Tracked*>> by_settings;
  for (const Tracked& tracked : all)
    by_settings[tracked.shell_settings.settings.values].push_back(&tracked);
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
