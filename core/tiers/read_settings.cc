#include "core/tiers/read_settings.h"

#include <algorithm>
#include <cerrno>

#include "core/base/units.h"
#include "core/settings/profile.h"
#include "io/base/error.h"
#include "io/base/path.h"
#include "io/fs/text_file.h"

namespace stage {
namespace {

// Empty if "/" cannot be listed.
std::vector<std::string> names_at_the_top(const Folder& disk) {
  try {
    return disk.open_folder("/").names();
  } catch (const Error&) {
    return {};
  }
}

}  // namespace

Settings read_settings(const Caller& caller, const std::optional<std::string>& config_flag,
                       const std::map<std::string, std::string>& flags,
                       const std::optional<RememberedSettings>& remembered, PathCache* path_cache) {
  // The settings choose the engine, so they are read with the one that works everywhere.
  const std::unique_ptr<Engine> engine = open_thread_engine();
  Scheduler scheduler(*engine, {}, caller.stalls, path_cache);
  const Folder disk = Folder::anywhere(scheduler);
  const std::string named_file = config_flag.value_or(caller.variable("STAGE_CONFIG"));
  const auto read_file = [&](const std::string& path) -> std::optional<std::string> {
    std::string absolute = caller.absolute(path);
    // A command can do without the project's file, if its tier hangs.
    if (caller.stalls != nullptr && name_of(path) == "stage.yaml" &&
        (named_file.empty() || absolute != caller.absolute(named_file))) {
      absolute =
          join(resolve_tier(caller, disk, parent_of(absolute), "the tier work"), "stage.yaml");
    }
    const std::optional<FileStatus> status = disk.status_of(absolute, Links::kFollow);
    if (!status) return std::nullopt;
    if (absolute == "/dev/null") return "";
    if (status->type != FileType::kFile || status->stamp.size > kSettingsFileMaxBytes) {
      throw Error(Failure::kUsage,
                  "cannot read settings from " + absolute + ": it is not a plain file of at most " +
                      format_size(kSettingsFileMaxBytes),
                  "check that this is the file that you meant");
    }
    return read_whole(disk.open_to_read(absolute, Links::kFollow), kSettingsFileMaxBytes);
  };
  std::optional<std::vector<std::string>> top_names;  // One listing spares a look for each site.
  const auto is_folder = [&](const std::string& path) {
    try {
      if (!top_names) top_names = names_at_the_top(disk);
      const std::string top = path.substr(1, path.find('/', 1) - 1);
      if (!top_names->empty() && std::ranges::count(*top_names, top) == 0) return false;
      const std::optional<FileStatus> status =
          disk.status_of(resolve_tier(caller, disk, path, path));
      return status && status->type == FileType::kFolder;
    } catch (const Error& error) {
      // If a site's folder hangs, it exists. If a project's folder hangs, its folders in the other
      // tiers show whether the project exists.
      return error.code() == ETIME && std::ranges::any_of(profile_names(), [&](const auto& name) {
               return built_in_profile(name).folder == path;
             });
    }
  };
  const auto group_names = [&] {
    std::vector<std::string> names;
    for (const std::uint32_t group : caller.user.groups) names.push_back(group_name(group));
    return names;
  };
  Environment environment = caller.environment;
  // `stage track` may store this path for a sweep that starts in another folder, so make it
  // absolute.
  if (const auto named = environment.find("STAGE_CONFIG");
      !config_flag && named != environment.end() && !named->second.empty()) {
    named->second = caller.absolute(named->second);
  }
  return load_settings(
      {.environment = environment,
       .read_file = read_file,
       .config_flag = config_flag ? std::optional(caller.absolute(*config_flag)) : std::nullopt,
       .user_id = caller.user.id,
       .flags = flags,
       .is_folder = is_folder,
       .group_names = group_names,
       .remembered = remembered});
}

}  // namespace stage
