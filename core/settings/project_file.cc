#include "core/settings/project_file.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "core/base/text.h"
#include "core/settings/expansion.h"
#include "core/settings/keys.h"
#include "core/settings/settings_file.h"
#include "io/base/error.h"

namespace stage {
namespace {

// Other shared tiers do not count: they may belong to another project of the same user.
bool is_project_tier(const Tier& tier) {
  return tier.shared && (tier.name == "work" || tier.name == "fast");
}

// Whether the innermost tier around the absolute `path` is one of the project's.
bool lies_in_project(const std::string& path, const Settings& trusted) {
  std::pair<std::size_t, bool> innermost{0, false};
  for (const Tier& tier : trusted.tiers) {
    if (!(path + "/").starts_with(tier.path + "/")) continue;
    innermost = std::max(innermost, {tier.path.size(), is_project_tier(tier)});
  }
  return innermost.second;
}

// A pull shares what it copies, so a teammate must not be able to aim one at private files.
bool points_into_project(const std::string& location, const Settings& trusted) {
  const std::string prefix = lower_case(location_prefix(location));
  if (location.find('$') != location.npos) return false;
  if (std::ranges::count(split(location, "/:"), "..") > 0) return false;
  if (prefix.empty()) {
    return location.starts_with('/') && lies_in_project(expand_path(location, {}).text, trusted);
  }
  const std::string rest = location.substr(prefix.size() + 1);
  if (rest.starts_with('/') || rest.starts_with('~')) return false;
  const Tier* tier = trusted.find_tier(prefix);
  if (tier == nullptr) return prefix == "fast";  // It is absent, so using the name will fail.
  return lies_in_project(tier->path + expand_path("/" + rest, {}).text, trusted);
}

// Returns "names, budget, max_files and ends".
std::string project_file_keys() {
  std::vector<std::string> names{"names"};
  for (const KeySection section : {KeySection::kTop, KeySection::kTiers}) {
    for (const SettingKey& key : keys_of(section)) {
      if (key.rules.in_project_file) names.push_back(key.name);
    }
  }
  return join_list({names.begin(), names.end() - 1}) + " and " + names.back();
}

// Returns why the project's file may not make this assignment, or an empty string if it may.
std::string objection(const Assignment& assignment, const Settings& trusted) {
  if (!key_of(assignment).rules.in_project_file)
    return "the project's file may set only " + project_file_keys();
  if (assignment.section == KeySection::kNames) {
    if (points_into_project(assignment.text, trusted)) return {};
    return "a name in the project's file must point into the shared work or fast tier, with no "
           "variable or '..', as in work:models/a";
  }
  if (assignment.section == KeySection::kTiers && !trusted.is_tier(assignment.subject)) {
    return "there is no such tier, and the project's file may not define one";
  }
  // A teammate must not be able to rule out the place that the user rescues to.
  const std::string& tier = assignment.subject;
  if (assignment.field == "ends" && tier != "work" && tier != "fast" && tier != "scratch")
    return "the project's file may set 'ends' only for work, fast and scratch";
  return {};
}

}  // namespace

ProjectLayer read_project_file(const std::string& path, const ReadSettingsFile& read_file,
                               const Settings& trusted) {
  ProjectLayer layer;
  try {
    for (const Assignment& assignment : parse_settings_file(read_file(path).value_or(""), path)) {
      const std::string reason = objection(assignment, trusted);
      if (reason.empty()) {
        layer.assignments.push_back(interpret(assignment));
      } else {
        layer.warnings.push_back(
            fmt::format("{}: {} is ignored: {}", assignment.origin, assignment.key(), reason));
      }
    }
  } catch (const Error& error) {
    if (error.failure() == Failure::kStopped) throw;
    std::string warning = fmt::format("ignoring the project's settings file: {}", error.what());
    if (!error.remedy().empty()) warning += fmt::format(" ({})", error.remedy());
    return {.warnings = {warning}};
  }
  return layer;
}

}  // namespace stage
