#include "cli/locations.h"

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

}  // namespace stage
