#include "core/settings/settings.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/base/text.h"
#include "core/base/units.h"
#include "core/settings/expansion.h"
#include "io/base/error.h"

namespace stage {
namespace {

std::string remedy_for_absence(const std::string& tier, const std::string& variable) {
  if (variable.empty()) return "run `stage track` again, so that it finds this tier";
  if (variable == kProjectVariable) return "add `project: NAME` to ~/.config/stage/config.yaml";
  return fmt::format("export {}, or set tiers.{}.path in ~/.config/stage/config.yaml", variable,
                     tier);
}

}  // namespace

std::string describe_assumed_purge(const Tier& tier) {
  return fmt::format(
      "{0} is assumed to be purged after {1}; set your site's limit, or never, as "
      "tiers.{0}.purge_after in ~/.config/stage/config.yaml",
      tier.name, format_duration(tier.purge_after.value_or(std::chrono::seconds(0))));
}

bool Settings::is_tier(std::string_view name) const {
  return find_tier(name) != nullptr || absent_tiers.contains(lower_case(name));
}

const Tier* Settings::find_tier(std::string_view name) const {
  const auto found = std::ranges::find(tiers, lower_case(name), &Tier::name);
  return found == tiers.end() ? nullptr : &*found;
}

const Tier& Settings::tier(std::string_view name) const {
  if (const Tier* present = find_tier(name)) return *present;
  if (const auto absent = absent_tiers.find(lower_case(name)); absent != absent_tiers.end()) {
    const auto& [tier_name, variable] = *absent;
    const auto cause = unusable.find("tiers." + tier_name);
    throw Error(Failure::kUsage,
                fmt::format("there is no tier {} here: {}", quote(tier_name),
                            cause != unusable.end() ? cause->second : "$" + variable + " is unset"),
                remedy_for_absence(tier_name, variable));
  }
  std::vector<std::string> choices;
  for (const Tier& present : tiers) choices.push_back(present.name);
  throw Error(Failure::kUsage, "there is no tier " + quote(name), suggest(name, choices));
}

std::optional<std::string> Settings::location_of(std::string_view name) const {
  const std::string key = lower_case(name);
  if (const auto found = names.find(key); found != names.end()) return found->second;
  if (const auto cause = unusable.find("names." + key); cause != unusable.end()) {
    throw Error(
        Failure::kUsage, fmt::format("cannot use the name {}: {}", quote(name), cause->second),
        "export that variable, or correct the name's path; `stage config` shows where it is set");
  }
  return std::nullopt;
}

bool Settings::is_project_name(std::string_view name) const {
  return project_names.contains(lower_case(name));
}

}  // namespace stage
