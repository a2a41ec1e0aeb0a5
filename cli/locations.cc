#include "cli/locations.h"

#include "core/base/text.h"
#include "core/commands/suggestions.h"
#include "core/locations/typed_location.h"

namespace stage {

void settle_locations(Context& context, const Command& command, Arguments& arguments) {
  for (const Option& option : command.options) {
    if (!option.takes_location() || !arguments.has(option.name)) continue;
    // Listing does no harm, and a plain copy accepts only an empty destination.
    const LocationUse use{.may_be_root = command.name == "ls" ||
                                         (option.name == "DEST" && !arguments.has("--update")),
                          .is_to_flag = option.name == "--to",
                          .may_be_tier = option.value_name == "WHERE",
                          .is_on_this_host = !arguments.has("--via")};
    std::vector<std::string> locations = arguments.values(option.name);
    for (std::string& location : locations) location = normalize_location(context, location, use);
    arguments.add(option.name, std::move(locations));
  }
}

Error with_nearest_locations(const Error& error, const Command& command,
                             const Invocation& invocation) {
  const std::string typed = invocation.arguments.subject();
  // `restore` is for things that are gone, so what is there cannot have been meant.
  if (error.failure() != Failure::kNotFound || typed.empty() || command.name == "restore")
    return error;
  std::string remedy = did_you_mean(locations_near(invocation.context, typed));
  if (remedy.empty()) return error;
  if (!error.remedy().empty() && error.code() == 0) remedy += " If not, " + error.remedy();
  return Error(error.failure(), error.what(), remedy, error.code())
      .about(error.path())
      .with_detail(error.detail());
}

}  // namespace stage
