#include "core/locations/location.h"

#include <cerrno>

#include "core/base/escape.h"
#include "core/base/text.h"
#include "core/locations/hub_cache.h"
#include "core/settings/remote_keys.h"
#include "core/tiers/create.h"
#include "core/tiers/state.h"
#include "core/tiers/trust.h"
#include "io/base/error.h"
#include "io/base/path.h"
#include "io/fs/links.h"

namespace stage {
namespace {

std::vector<std::string> tier_names(const Settings& settings) {
  std::vector<std::string> names;
  for (const Tier& tier : settings.tiers) names.push_back(tier.name);
  return names;
}

// The error for a `word` that should be a tier, unless the user meant the path `as_path`.
Error no_such_tier(const Settings& settings, const std::string& word, const std::string& message,
                   const std::string& as_path) {
  const std::string question = did_you_mean(nearest(word, tier_names(settings)));
  return {Failure::kUsage, message,
          (question.empty() ? "the tiers are " + join_list(tier_names(settings)) + "." : question) +
              " For a path, write " + shell_quote("./" + as_path)};
}

// Teammates can edit the project's names, and the links that those pass through. So such a name may
// lead neither out of the shared tiers nor into one of the caller's private folders.
void check_is_shared_place(Context& context, const std::string& name,
                           const ResolvedLocation& place) {
  const auto refusal = [&](const std::string& where) {
    return Error(Failure::kDenied, "the project's name '" + name + "' leads " + where,
                 "if that is what you want, give the path itself");
  };
  const std::string target = resolve_path(context.disk, place.path).path;
  const Tier* tier = context.tier_of(target);
  if (tier == nullptr || !tier->shared) throw refusal("out of the shared tiers, to " + target);
  const std::uint32_t group = access_rule_in(context, target).group;
  for (std::string at = target; at != context.root_of(*tier); at = parent_of(at)) {
    const std::optional<FileStatus> status = context.disk.status_of(at);
    if (!status || !context.is_mine(*status) || status->type != FileType::kFolder) continue;
    if (!group_can_enter(granted_by(context.disk, at, *status), group))
      throw refusal("into your private folder " + at);
  }
}

}  // namespace

Error ResolvedLocation::absence() const {
  return why_absent.value_or(Error::from_errno(ENOENT, "find", path));
}

ResolvedLocation place_at(const Context& context, const std::string& absolute_path) {
  const ResolvedPath resolved = resolve_trusted(context, absolute_path);
  const std::vector<std::string> names = split_path(absolute_path);
  const bool ends_in_name = !names.empty() && names.back() != "..";
  ResolvedLocation place{resolved.path, ends_in_name ? names.back() : name_of(resolved.path),
                         resolved.status};
  if (place.status && !place.is_folder() && ends_in_name) {
    const std::string folder = absolute_path.substr(0, absolute_path.rfind(place.name));
    place.path = join(resolve_trusted(context, folder).path, place.name);
  }
  return place;
}

bool is_bare_name(const std::string& location) {
  return !location.empty() && location != "." && location != ".." &&
         location.find_first_of("/:") == std::string::npos;
}

ResolvedLocation locate_path(Context& context, const std::string& location) {
  const std::size_t mark = location.find_first_of("/:");
  if (mark == std::string::npos || location[mark] == '/') {
    return place_at(context, context.caller.absolute(location));
  }
  const std::string prefix = location.substr(0, mark);
  if (context.settings.is_tier(prefix)) {
    return place_at(context, context.settings.tier(prefix).path + "/" + location.substr(mark + 1));
  }
  ResolvedLocation local = place_at(context, context.caller.absolute(location));
  if (local.status) return local;
  if (find_remote(context.settings, prefix) != nullptr) {
    throw Error(Failure::kUsage,
                location + " is on a remote, and this command works only on local files",
                "fetch it first with stage pull, or run the command on that host with --via");
  }
  throw no_such_tier(context.settings, prefix,
                     "'" + prefix + "' in " + location + " is not a tier or a remote", location);
}

ResolvedLocation locate_source(Context& context, const std::string& location) {
  if (location.starts_with(kHubPrefix))
    return locate_in_hub(context, location.substr(kHubPrefix.size()));
  ResolvedLocation local = locate_path(context, location);
  if (local.status || !is_hub_repository(location)) return local;
  ResolvedLocation cached = locate_in_hub(context, location);
  if (!cached.status) {
    // If the first name is a folder here, the user has mistyped a path and not a repository.
    if (context.disk.status_of(parent_of(local.path))) return local;
    const Error miss = cached.absence();
    cached.path = local.path;
    cached.why_absent = miss.reworded("there is no " + local.path + ", and " + miss.what());
  }
  return cached;
}

ResolvedLocation locate_name_or_path(Context& context, const std::string& location) {
  const std::optional<ResolvedLocation> named =
      is_bare_name(location) ? locate_name(context, location) : std::nullopt;
  if (named && !named->alias.empty()) {
    throw Error(Failure::kUsage,
                "'" + location + "' stands for " + named->alias + ", which stage can only read",
                "give the path of a folder instead");
  }
  if (named && context.settings.is_project_name(location) &&
      !context.caller.working_folder.empty()) {
    const ResolvedLocation local = locate_path(context, location);
    if (local.status && local.path != named->path) {
      throw Error(
          Failure::kUsage,
          "'" + location + "' is both " + local.path + " and the project's name for " + named->path,
          "give the path of the one that you mean");
    }
  }
  return named ? *named : locate_path(context, location);
}

std::optional<ResolvedLocation> locate_name(Context& context, const std::string& name) {
  const std::optional<std::string> location = context.settings.location_of(name);
  if (!location) return std::nullopt;
  ResolvedLocation place = locate_source(context, *location);
  if (context.settings.is_project_name(name)) check_is_shared_place(context, name, place);
  return place;
}

TargetFolder locate_where(Context& context, const std::string& where,
                          const std::string& usual_folder) {
  if (is_bare_name(where) && context.settings.is_tier(where)) {
    const Tier& tier = context.settings.tier(where);
    return {resolve_trusted(context, join(tier.path, usual_folder)).path, true};
  }
  const ResolvedLocation place = locate_name_or_path(context, where);
  if (!place.status && is_bare_name(where) && !context.settings.location_of(where)) {
    throw no_such_tier(context.settings, where, "'" + where + "' is not a tier or a folder", where);
  }
  if (place.status && !place.is_folder()) {
    throw Error(Failure::kUsage, place.path + " is not a folder", "give a tier or a folder");
  }
  return {.folder = place.path};
}

}  // namespace stage
