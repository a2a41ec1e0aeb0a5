#include <initializer_list>

#include "core/settings/expansion.h"
#include "core/settings/keys.h"
#include "core/settings/project_file.h"
#include "core/settings/resolve.h"
#include "core/settings/settings.h"
#include "core/settings/settings_file.h"
#include "core/settings/text.h"
#include "io/error.h"

namespace stage {
namespace {

using Layer = std::vector<Assignment>;

constexpr const char* kSystemFile = "/etc/stage/config.yaml";

Layer stack(std::initializer_list<Layer> layers) {
  Layer all;
  for (const Layer& layer : layers) all.insert(all.end(), layer.begin(), layer.end());
  return all;
}

Layer interpreted(Layer layer) {
  for (Assignment& assignment : layer) assignment = interpret(assignment);
  return layer;
}

Layer default_layer(const Environment& environment) {
  const auto top = [](const char* field, const char* text) {
    return Assignment{Section::kTop, "", field, text, "default"};
  };
  const auto tier = [](const char* name, const char* field, const char* text) {
    return Assignment{Section::kTiers, name, field, text, text[0] == '$' ? text : "default"};
  };
  const bool cineca =
      !find_variable(environment, "SCRATCH") && find_variable(environment, "CINECA_SCRATCH");
  return interpreted({
      top("engine", "auto"),
      top("jobs", "auto"),
      top("bwlimit", "none"),
      top("stall_after", "60s"),
      tier("home", "path", "$HOME"),
      tier("work", "path", "$WORK"),
      tier("work", "shared", "true"),
      tier("scratch", "path", cineca ? "$CINECA_SCRATCH" : "$SCRATCH"),
      tier("scratch", "purge_after", "40d"),
      tier("scratch", "rescue_before", "7d"),
      tier("scratch", "rescue_to", "work, fast"),
      tier("fast", "path", "$FAST"),
      tier("fast", "shared", "true"),
      tier("local", "path", find_variable(environment, "TMPDIR") ? "$TMPDIR" : "/tmp"),
  });
}

Layer optional_file_layer(const std::string& path, const SettingsSources& sources) {
  return interpreted(parse_settings_file(sources.read_file(path).value_or(""), path));
}

// As the XDG specification asks, a relative $XDG_CONFIG_HOME counts as unset.
Layer user_layer(const SettingsSources& sources) {
  for (const char* place : {"$XDG_CONFIG_HOME/stage/config.yaml", "~/.config/stage/config.yaml"}) {
    const Expansion path = expand_path(place, sources.environment);
    if (path.fault.empty()) return optional_file_layer(path.text, sources);
  }
  return {};
}

Layer named_file_layer(const std::string& path, const SettingsSources& sources) {
  const std::optional<std::string> bytes = path.empty() ? std::nullopt : sources.read_file(path);
  if (!bytes) {
    const std::string origin = sources.config_flag ? "--config" : "$STAGE_CONFIG";
    throw Error(Failure::kUsage, origin + ": there is no file '" + path + "'",
                "correct the path, or do without " + origin);
  }
  return interpreted(parse_settings_file(*bytes, path));
}

Layer flag_layer(const SettingsSources& sources) {
  Layer layer;
  for (const auto& [field, text] : sources.flags) {
    layer.push_back(
        {Section::kTop, "", field, std::string(trim(text)), "--" + replace_all(field, "_", "-")});
  }
  return interpreted(layer);
}

}  // namespace

Settings load_settings(const SettingsSources& sources) {
  const Environment& environment = sources.environment;
  const std::optional<std::string> named_file =
      sources.config_flag ? sources.config_flag : find_variable(environment, "STAGE_CONFIG");
  const Layer below =
      stack({default_layer(environment), optional_file_layer(kSystemFile, sources)});
  const Layer above =
      stack({user_layer(sources), named_file ? named_file_layer(*named_file, sources) : Layer{},
             flag_layer(sources)});

  // The project's file lies between the two, yet where it is and what it may say depend on both.
  Settings trusted = resolve_settings(stack({below, above}), environment);
  const Tier* work = trusted.find_tier("work");
  if (work == nullptr) return trusted;
  const std::string project_file = work->path + "/stage.yaml";
  if (project_file == named_file) return trusted;
  const ProjectLayer project = read_project_file(project_file, sources.read_file, trusted);

  Settings settings = resolve_settings(stack({below, project.assignments, above}), environment);
  settings.warnings = project.warnings;
  for (const Assignment& assignment : project.assignments) {
    if (assignment.section == Section::kNames) settings.project_names.insert(assignment.subject);
  }
  for (const Assignment& assignment : above) {
    if (assignment.section == Section::kNames) settings.project_names.erase(assignment.subject);
  }
  return settings;
}

}  // namespace stage
