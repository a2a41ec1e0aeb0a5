#include "core/commands/remove.h"

#include "cli/print.h"

namespace stage {
namespace {

void run_rm(const Invocation& invocation) {
  const Arguments& arguments = invocation.arguments;
  print_steps(invocation, remove(invocation.context, {.location = arguments.required("LOCATION"),
                                                      .now = arguments.has("--now"),
                                                      .force = arguments.has("--force")}));
}

}  // namespace

Command rm_command() {
  return {
      "rm", "Move an item, or tracked data, to the trash", "stage rm fast:pretrained_models/gpt2",
      with_reading_options(
          {{"LOCATION", Option::kRequired, "", "Its path, TIER:path or name"},
           {"--now", Option::kSwitch, "", "Delete it for good, also if it is in the trash already"},
           {"--force", Option::kSwitch, "", "Even if it is pinned or leased"},
           dry_run_option()}),
      run_rm};
}

}  // namespace stage
