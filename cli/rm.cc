#include "core/commands/remove.h"

#include "cli/print.h"

namespace stage {
namespace {

void run_rm(const Invocation& invocation) {
  const Arguments& arguments = invocation.arguments;
  print_steps(invocation, remove(invocation.context, {.locations = arguments.values("LOCATION"),
                                                      .now = arguments.has("--now"),
                                                      .spare = arguments.has("--spare"),
                                                      .force = arguments.has("--force")}));
}

}  // namespace

Command rm_command() {
  return {
      "rm", "Move items, or tracked data, to the trash", "stage rm fast:pretrained_models/gpt2",
      with_reading_options(
          {{"LOCATION", Option::kRequiredValues, "",
            "Each a path, TIER:path or name; or a run's folder of copies"},
           {"--now", Option::kSwitch, "", "Delete it for good, also if it is in the trash already"},
           {"--spare", Option::kSwitch, "", "Delete it for good, but only if another copy lasts"},
           {"--force", Option::kSwitch, "", "Even if it is pinned, leased or tagged"},
           dry_run_option()}),
      run_rm};
}

}  // namespace stage
