#include "core/via/variables.h"

#include <set>

#include "core/settings/expansion.h"
#include "core/settings/settings_file.h"
#include "io/fs/text_file.h"

namespace stage {
namespace {

bool is_about_a_place(const std::string& key) {
  return key.starts_with("names.") ||
         (key.starts_with("tiers.") && key.ends_with(".path") && key != "tiers.local.path");
}

// The paths and locations in the settings files, as they are written.
std::vector<std::string> places_in_files(Context& context) {
  std::set<std::string> files;
  for (const SettingInForce& setting : context.settings.in_force) {
    if (is_about_a_place(setting.key) && setting.origin.starts_with('/')) {
      files.insert(setting.origin.substr(0, setting.origin.rfind(':')));
    }
  }
  files.erase(context.settings.find_tier("work") != nullptr
                  ? context.settings.tier("work").path + "/stage.yaml"
                  : "");
  std::vector<std::string> places;
  for (const std::string& path : files) {
    const std::string text =
        read_whole(context.disk.open_to_read(path, Links::kFollow), kSettingsFileMaxBytes);
    for (const Assignment& assignment : parse_settings_file(text, path)) {
      if (is_about_a_place(assignment.key())) places.push_back(assignment.text);
    }
  }
  return places;
}

}  // namespace

Environment variables_of_tiers(Context& context) {
  std::vector<std::string> places = places_in_files(context);
  places.insert(places.end(),
                {"$WORK", "$SCRATCH", "$CINECA_SCRATCH", "$FAST", "$STAGE_PROJECT", "$USER"});
  Environment variables;
  for (const auto& [name, value] : context.caller.environment) {
    for (const std::string& place : places) {
      if (!value.empty() && uses_variable(place, name)) variables[name] = value;
    }
  }
  // Elsewhere, there is no job to tell the project by.
  for (const SettingInForce& setting : context.settings.in_force) {
    if (setting.key == "project" && setting.origin.ends_with("_ACCOUNT")) {
      variables[kProjectVariable] = setting.value;
    }
  }
  return variables;
}

}  // namespace stage
