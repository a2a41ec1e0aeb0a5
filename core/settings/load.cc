#include <algorithm>
#include <array>

#include "core/base/text.h"
#include "core/settings/expansion.h"
#include "core/settings/keys.h"
#include "core/settings/project_file.h"
#include "core/settings/remembered.h"
#include "core/settings/resolve.h"
#include "core/settings/settings.h"
#include "core/settings/settings_file.h"
#include "core/settings/site.h"
#include "io/base/error.h"

namespace stage {
namespace {

constexpr const char* kSystemFile = "/etc/stage/config.yaml";

// The lowest layer: the built-in tiers, the defaults of the top-level keys, and their variables.
Layer default_layer(const Environment& environment, std::uint32_t user_id) {
  const auto tier = [](const char* name, const char* field, const std::string& text) {
    return Assignment{KeySection::kTiers, name, field, text, text[0] == '$' ? text : "default"};
  };
  const bool cineca =
      !find_variable(environment, "SCRATCH") && find_variable(environment, "CINECA_SCRATCH");
  Layer layer{
      tier("home", "path", "$HOME"),
      tier("work", "path", "$WORK"),
      tier("work", "shared", "true"),
      tier("scratch", "path", cineca ? "$CINECA_SCRATCH" : "$SCRATCH"),
      tier("scratch", "purge_after", "40d"),
      tier("fast", "path", "$FAST"),
      tier("fast", "shared", "true"),
      tier("local", "path", find_variable(environment, "TMPDIR") ? "$TMPDIR" : "/tmp"),
      tier("ram", "path", "/dev/shm/stage-" + std::to_string(user_id)),
      tier("ram", "keep_trash", "0"),
  };
  Settings defaults;
  for (const SettingKey& key : keys_of(KeySection::kTop)) {
    if (key.rules.shows_default)
      layer.push_back({KeySection::kTop, "", key.name, key.exact_text(&defaults), "default"});
    if (key.rules.variable == nullptr) continue;
    if (const std::optional<std::string> text = find_variable(environment, key.rules.variable))
      layer.push_back(
          {KeySection::kTop, "", key.name, *text, std::string("$") + key.rules.variable});
  }
  return interpreted(layer);
}

Layer optional_file_layer(const std::string& path, const SettingsSources& sources) {
  if (path.empty()) return {};
  return interpreted(parse_settings_file(sources.read_file(path).value_or(""), path));
}

// Returns the path of a settings file that `stage track` stored under `key`, or an empty string.
std::string remembered_file(const char* key, const SettingsSources& sources) {
  if (!sources.remembered || !sources.remembered->values.contains(key)) return {};
  return sources.remembered->values.at(key);
}

// Returns the path of the user's own settings file, which need not exist.
// As the XDG specification asks, a relative $XDG_CONFIG_HOME counts as unset.
std::string user_file_of(const SettingsSources& sources) {
  std::string remembered = remembered_file(kUserFileKey, sources);
  if (!remembered.empty() && sources.read_file(remembered)) return remembered;
  for (const char* place : {"$XDG_CONFIG_HOME/stage/config.yaml", "~/.config/stage/config.yaml"}) {
    const Expansion path = expand_path(place, sources.environment);
    if (path.fault.empty()) return path.text;
  }
  return {};
}

Layer named_file_layer(const std::string& path, const SettingsSources& sources) {
  const std::optional<std::string> bytes = path.empty() ? std::nullopt : sources.read_file(path);
  if (!bytes) {
    const std::string origin = sources.config_flag ? "--config" : "$STAGE_CONFIG";
    throw Error(Failure::kUsage, origin + ": there is no file '" + path + "'",
                sources.config_flag ? "correct the path, or leave out --config"
                                    : "correct the path, or unset $STAGE_CONFIG");
  }
  return interpreted(parse_settings_file(*bytes, path));
}

Layer flag_layer(const SettingsSources& sources) {
  Layer layer;
  for (const auto& [field, text] : sources.flags) {
    Assignment assignment{.field = field, .text = std::string(trim(text))};
    assignment.origin = key_of(assignment).flag_name();
    layer.push_back(assignment);
  }
  return interpreted(layer);
}

// Records which names teammates control: those that the project's file sets and no later layer
// does.
void note_project_names(const Layer& project, const Layer& above, Settings& settings) {
  for (const Assignment& assignment : project) {
    if (assignment.section == KeySection::kNames) settings.project_names.insert(assignment.subject);
  }
  for (const Assignment& assignment : above) {
    if (assignment.section == KeySection::kNames) settings.project_names.erase(assignment.subject);
  }
}

bool sets_tier_key(const Layer& layer, const Tier& tier, const std::string& field) {
  return std::ranges::count(layer, "tiers." + tier.name + "." + field, &Assignment::key) > 0;
}

}  // namespace

Settings load_settings(const SettingsSources& sources) {
  const std::string user_file = user_file_of(sources);
  const std::string remembered_named_file = remembered_file(kNamedFileKey, sources);
  const std::optional<std::string> named_file =
      sources.config_flag ? sources.config_flag
                          : find_variable(sources.environment, "STAGE_CONFIG");
  const RememberedLayers remembered =
      remembered_layers(sources.remembered.value_or(RememberedSettings{}));

  const Layer defaults = default_layer(sources.environment, sources.user_id);
  const Layer system = optional_file_layer(kSystemFile, sources);
  const Layer above = stack_layers(
      {optional_file_layer(user_file, sources), optional_file_layer(remembered_named_file, sources),
       named_file ? named_file_layer(*named_file, sources) : Layer{}, flag_layer(sources)});
  const SiteChoice site =
      choose_site(defaults, stack_layers({system, above, remembered.fixed}), sources);

  const auto resolve_with = [&](const Layer& project) {
    Layer all = stack_layers(
        {defaults, site.profile, remembered.overridable, system, project, above, site.choices});
    if (sources.remembered) all = with_fixed_tiers(all, remembered.fixed);
    Settings settings = resolve_settings(all, site.environment);
    for (Tier& tier : settings.tiers) {
      const auto sets_list = [&](const Layer& layer) {
        return sets_tier_key(layer, tier, "rescue_to");
      };
      tier.has_own_rescue_to =
          sets_list(above) || (sets_list(remembered.overridable) && !sets_list(system));
      tier.has_project_budget =
          std::ranges::any_of(std::array{"budget", "max_files"}, [&](const char* field) {
            return sets_tier_key(project, tier, field) && !sets_tier_key(above, tier, field);
          });
    }
    settings.slurm.project_account = site.account;
    settings.user_file = user_file;
    settings.named_file = named_file.value_or(remembered_named_file);
    return settings;
  };

  // The project's file is a middle layer, but its path and what it may set depend on all the other
  // layers. So the settings are resolved once without it, and again with it.
  Settings trusted = resolve_with({});
  const Tier* work = trusted.find_tier("work");
  if (work == nullptr) return trusted;
  const std::string project_file = work->path + "/stage.yaml";
  if (project_file == named_file || project_file == remembered_named_file) return trusted;
  const ProjectLayer project = read_project_file(project_file, sources.read_file, trusted);
  if (project.assignments.empty() && project.warnings.empty()) return trusted;

  Settings settings = resolve_with(project.assignments);
  settings.warnings = project.warnings;
  note_project_names(project.assignments, above, settings);
  return settings;
}

}  // namespace stage
