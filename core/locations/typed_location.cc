#include "core/locations/typed_location.h"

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

void check_is_no_root(const Settings& settings, bool is_to_flag, const std::string& location) {
  const std::string stem = without_last_slashes(location);
  const std::string_view prefix = location_prefix(stem);
  const bool is_remote = !is_to_flag && find_remote(settings, prefix) != nullptr;
  const bool ends_at_colon = stem.size() == prefix.size() + 1;
  if (!stem.empty() && !(ends_at_colon && (settings.is_tier(prefix) || is_remote))) return;
  std::string remedy = "check for an unset shell variable. For the top folder, write ";
  remedy += quote(location + ".");
  if (is_to_flag && !stem.empty()) remedy += "; for the tier's usual folder, " + quote(prefix);
  throw Error(Failure::kUsage, quote(location) + " has an empty path", remedy);
}

void check_is_no_tier_with_slash(Context& context, const std::string& where) {
  const std::string stem = without_last_slashes(where);
  if (stem == where || !context.settings.is_tier(stem) || is_in_current_folder(context, stem))
    return;
  throw Error(Failure::kUsage, quote(where) + " could be the tier or a new folder here",
              "write " + stem + " or ./" + stem);
}

// Warns if the first folder of an absolute path is missing, as after "$UNSET/runs". This is no
// error, since root may create such a folder.
void warn_of_absent_top(Context& context, const std::string& location) {
  if (!location.starts_with('/') || context.tier_of(location) != nullptr) return;
  const std::string top = location.substr(0, location.find('/', 1));
  if (context.disk.status_of(top)) return;
  context.reporter.warn("there is no " + top + "; check for an unset shell variable before it");
}

// No shell expands "$SCRATCH/runs" between single quotes, or in a call from Python. It would pass
// for a new run in the current folder.
void check_is_no_variable(Context& context, const std::string& location) {
  const std::string first = location.substr(0, location.find('/'));
  if (first == location || !first.starts_with('$') || !is_word(first.substr(1), "_{}") ||
      is_in_current_folder(context, first))
    return;
  throw Error(Failure::kUsage, "the variable in " + quote(location) + " was not expanded",
              "use double quotes in a shell, or name a tier, as in scratch:runs/ft");
}

}  // namespace

std::string normalize_location(Context& context, const std::string& location,
                               const LocationUse& use) {
  if (!use.may_be_root) check_is_no_root(context.settings, use.is_to_flag, location);
  check_is_no_variable(context, location);
  if (use.may_be_tier) check_is_no_tier_with_slash(context, location);
  if (use.is_on_this_host) warn_of_absent_top(context, location);

  if (lower_case(location).starts_with(kHubPrefix))
    return std::string(kHubPrefix) + without_last_slashes(location.substr(kHubPrefix.size()));
  if (location != "~" && !location.starts_with("~/")) return location;
  const std::string at_home = context.caller.absolute(location);
  // A Python program that is given such a path makes a folder called "~".
  if (!is_in_current_folder(context, "~")) return at_home;
  throw Error(Failure::kUsage, quote(location) + " could be in your home, or in the folder ~ here",
              "write " + shell_quote(at_home) + " or " + shell_quote("./" + location));
}

}  // namespace stage
