#include "core/via/variables.h"

#include <set>

#include "core/settings/expansion.h"
#include "core/settings/settings_file.h"
#include "io/fs/text_file.h"

namespace stage {
namespace {

bool is_location_key(const std::string& key) {
  return key.starts_with("names.") ||
         (key.starts_with("tiers.") && key.ends_with(".path") && key != "tiers.local.path");
}

// The tiers' paths and the names' locations as the settings files spell them, before any variable
// is expanded. The project's shared file is left out.
std::vector<std::string> locations_in_files(Context& context) {
  std::set<std::string> files;
  for (const SettingInForce& setting : context.settings.in_force) {
    if (is_location_key(setting.key) && setting.origin.starts_with('/')) {
      files.insert(setting.origin.substr(0, setting.origin.rfind(':')));
    }
  }
  files.erase(context.settings.find_tier("work") != nullptr
                  ? context.settings.tier("work").path + "/stage.yaml"
                  : "");
  std::vector<std::string> locations;
  for (const std::string& path : files) {
    const std::string text =
        read_whole(context.disk.open_to_read(path, Links::kFollow), kSettingsFileMaxBytes);
    for (const Assignment& assignment : parse_settings_file(text, path)) {
      if (is_location_key(assignment.key())) locations.push_back(assignment.text);
    }
  }
  return locations;
}

}  // namespace

Environment variables_of_tiers(Context& context) {
  std::vector<std::string> locations = locations_in_files(context);
  locations.insert(locations.end(),
                   {"$WORK", "$SCRATCH", "$CINECA_SCRATCH", "$FAST", "$STAGE_PROJECT", "$USER"});
  Environment variables;
  for (const auto& [name, value] : context.caller.environment) {
    for (const std::string& location : locations) {
      if (!value.empty() && uses_variable(location, name)) variables[name] = value;
    }
  }
  // A project that was taken from the job's account must be named, since the receiver of these
  // variables runs outside that job.
  for (const SettingInForce& setting : context.settings.in_force) {
    if (setting.key == "project" && setting.origin.ends_with("_ACCOUNT")) {
      variables[kProjectVariable] = setting.value;
    }
  }
  return variables;
}

void copy_variables(const Environment& from, std::span<const char* const> names, Environment& to) {
  for (const char* name : names) {
    if (const std::optional<std::string> value = find_variable(from, name)) to[name] = *value;
  }
}

}  // namespace stage
