#include "cli/locations.h"

#include "core/base/escape.h"
#include "core/base/text.h"
#include "core/locations/hub_cache.h"
#include "core/settings/expansion.h"
#include "core/settings/remote_keys.h"
#include "io/base/path.h"

namespace stage {
namespace {

std::string without_last_slashes(const std::string& text) {
  return text.substr(0, text.find_last_not_of('/') + 1);
}

bool is_in_current_folder(Context& context, const std::string& name) {
  const std::string& folder = context.caller.working_folder;
  return !folder.empty() && context.disk.status_of(join(folder, name));
}

// Listing does no harm, and a plain copy takes only a destination that is empty.
bool may_be_a_root(const Command& command, const Option& option, const Arguments& arguments) {
  return command.name == "ls" || (option.name == "DEST" && !arguments.has("--update"));
}

void check_is_no_root(const Settings& settings, const Option& option, const std::string& location) {
  const std::string stem = without_last_slashes(location);
  const std::string_view prefix = location_prefix(stem);
  const bool is_remote = option.name != "--to" && find_remote(settings, prefix) != nullptr;
  const bool ends_at_colon = stem.size() == prefix.size() + 1;
  if (!stem.empty() && !(ends_at_colon && (settings.is_tier(prefix) || is_remote))) return;
  std::string remedy = "check for an unset shell variable; for the very top, write ";
  remedy += quote(location + ".");
  if (option.name == "--to" && !stem.empty())
    remedy += ", and for its usual folder " + quote(prefix);
  throw Error(Failure::kUsage, quote(location) + " has an empty path", remedy);
}

void check_is_no_tier_with_slash(Context& context, const std::string& where) {
  const std::string stem = without_last_slashes(where);
  if (stem == where || !context.settings.is_tier(stem) || is_in_current_folder(context, stem))
    return;
  throw Error(Failure::kUsage, quote(where) + " could be the tier or a new folder here",
              "write " + stem + " or ./" + stem);
}

// As after "$UNSET/runs". It is no error, since root may create such a folder.
void warn_of_absent_top(Context& context, const std::string& location) {
  if (!location.starts_with('/') || context.tier_of(location) != nullptr) return;
  const std::string top = location.substr(0, location.find('/', 1));
  if (context.disk.status_of(top)) return;
  context.reporter.warn("there is no " + top + "; check for an unset shell variable before it");
}

std::string respelt(Context& context, const std::string& location) {
  if (lower_case(location).starts_with(kHubPrefix))
    return std::string(kHubPrefix) + without_last_slashes(location.substr(kHubPrefix.size()));
  if (location != "~" && !location.starts_with("~/")) return location;
  const std::string at_home = context.caller.absolute(location);
  // A Python program that is given such a path makes a folder called "~".
  if (!is_in_current_folder(context, "~")) return at_home;
  throw Error(Failure::kUsage, quote(location) + " could be in your home, or in the folder ~ here",
              "write " + shell_quote(at_home) + " or " + shell_quote("./" + location));
}

}  // namespace

void settle_locations(Context& context, const Command& command, Arguments& arguments) {
  for (const Option& option : command.options) {
    if (!option.takes_location() || !arguments.has(option.name)) continue;
    std::vector<std::string> locations = arguments.values(option.name);
    for (std::string& location : locations) {
      if (!may_be_a_root(command, option, arguments))
        check_is_no_root(context.settings, option, location);
      if (option.value_name == "WHERE") check_is_no_tier_with_slash(context, location);
      if (!arguments.has("--via")) warn_of_absent_top(context, location);
      location = respelt(context, location);
    }
    arguments.add(option.name, std::move(locations));
  }
}

}  // namespace stage
