#include "core/settings/site.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "core/base/text.h"
#include "core/settings/expansion.h"
#include "core/settings/keys.h"
#include "core/settings/profile.h"

namespace stage {
namespace {

// Returns the winning assignment of a top-level key, unless it is "auto".
std::optional<Assignment> chosen(const Layer& layer, std::string_view field) {
  std::optional<Assignment> last;
  for (const Assignment& assignment : layer) {
    if (assignment.section == KeySection::kTop && assignment.field == field) last = assignment;
  }
  return last && last->text != "auto" ? last : std::nullopt;
}

Assignment choice(const char* field, std::string text, std::string origin) {
  return interpret({.field = field, .text = std::move(text), .origin = std::move(origin)});
}

bool is_folder(const std::string& path, const SettingsSources& sources) {
  return sources.is_folder && sources.is_folder(path);
}

bool is_tier_path(const Assignment& assignment) {
  return assignment.section == KeySection::kTiers && assignment.field == "path";
}

bool needs_project(const Assignment& path) {
  return !path.is_literal && uses_variable(path.text, kProjectVariable);
}

Assignment detect_site(const SettingsSources& sources) {
  const auto is_set = [&](const std::string& variable) {
    return find_variable(sources.environment, variable).has_value();
  };
  // Variables can be carried over from another cluster, so a folder is the better evidence.
  std::optional<Assignment> by_variables;
  for (const std::string& name : profile_names()) {
    const Profile& profile = built_in_profile(name);
    if (!profile.folder.empty() && is_folder(profile.folder, sources))
      return choice("site", name, "the folder " + profile.folder);
    if (!profile.variables.empty() && std::ranges::all_of(profile.variables, is_set))
      by_variables = choice("site", name, "$" + join_list(profile.variables, ", $"));
  }
  if (by_variables) return *by_variables;
  return choice("site", "none", "default");
}

// With `variables_win`, a usable $WORK or the like replaces the profile's path for that tier,
// unless the user named the project that the path needs. So does the profile's `work_variable`.
Layer profile_layer(Profile profile, bool is_project_named, const Layer& defaults,
                    const Environment& environment) {
  if (!profile.work_variable.empty() && !is_project_named &&
      expand_path(profile.work_variable, environment).fault.empty()) {
    const auto path = std::ranges::find(profile.layer, "tiers.work.path", &Assignment::key);
    path->text = path->origin = profile.work_variable;
  }
  std::erase_if(profile.layer, [&](const Assignment& path) {
    if (!profile.variables_win || !is_tier_path(path)) return false;
    if (is_project_named && needs_project(path)) return false;
    const auto variable = std::ranges::find(defaults, path.key(), &Assignment::key);
    return variable != defaults.end() && expand_path(variable->text, environment).fault.empty();
  });
  return interpreted(profile.layer);
}

// Returns the winning paths of tiers that use $STAGE_PROJECT.
std::vector<std::string> project_paths(const Layer& layer) {
  std::map<std::string, Assignment> last;
  for (const Assignment& assignment : layer) {
    if (is_tier_path(assignment)) last[assignment.subject] = assignment;
  }
  std::vector<std::string> paths;
  for (const auto& [tier, path] : last) {
    if (needs_project(path)) paths.push_back(path.text);
  }
  return paths;
}

// Takes the job's account as the project, or else the user's only group with a folder in `paths`.
std::optional<Assignment> guess_project(const std::vector<std::string>& paths,
                                        const SettingsSources& sources) {
  if (paths.empty()) return std::nullopt;  // Looking up groups goes over the network.
  Environment environment = sources.environment;
  const auto has_folder = [&](const std::string& project) {
    environment[kProjectVariable] = project;
    return std::ranges::any_of(paths, [&](const std::string& path) {
      const Expansion folder = expand_path(path, environment);
      return folder.fault.empty() && is_folder(folder.text, sources);
    });
  };
  std::set<std::string> groups;
  if (sources.group_names) {
    for (const std::string& group : sources.group_names()) {
      if (is_valid_project(group)) groups.insert(group);
    }
  }

  const auto project_of = [&](const std::string& account) -> std::optional<std::string> {
    // Slurm turns accounts into lower case, while folders are spelt like groups.
    const auto group = groups.contains(account)
                           ? groups.find(account)
                           : std::ranges::find(groups, lower_case(account), lower_case);
    if (group != groups.end()) return *group;
    return is_valid_project(account) && has_folder(account) ? std::optional(account) : std::nullopt;
  };
  for (const std::string variable : {"SLURM_JOB_ACCOUNT", "PBS_ACCOUNT"}) {
    const std::string account = find_variable(environment, variable).value_or("");
    std::optional<std::string> project = project_of(account);
    // On Perlmutter, the account of a GPU job is its project with "_g" at the end.
    if (!project && account.ends_with("_g"))
      project = project_of(account.substr(0, account.size() - 2));
    if (project) return choice("project", *project, "$" + variable);
  }
  std::erase_if(groups, [&](const std::string& group) { return !has_folder(group); });
  if (groups.size() != 1) return std::nullopt;
  return choice("project", *groups.begin(), "your only project group");
}

}  // namespace

SiteChoice choose_site(const Layer& defaults, const Layer& given, const SettingsSources& sources) {
  std::optional<Assignment> site = chosen(given, "site");
  if (!site) site = detect_site(sources);
  std::optional<Assignment> project = chosen(stack_layers({defaults, given}), "project");

  const Profile profile = site->text == "none" ? Profile{} : built_in_profile(site->text);
  SiteChoice result{
      .profile = profile_layer(profile, project.has_value(), defaults, sources.environment),
      .choices = {*site},
      .environment = sources.environment};
  if (!project && !sources.remembered) {
    project = guess_project(project_paths(stack_layers({result.profile, given})), sources);
  }
  result.environment.erase(kProjectVariable);
  if (project) {
    result.choices.push_back(*project);
    result.environment[kProjectVariable] = project->text;
    if (profile.project_is_account) result.account = project->text;
  }
  return result;
}

}  // namespace stage
