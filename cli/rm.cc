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
  return {"rm",
          "Move a staged copy, or tracked data, to the trash",
          "Removes only what stage made or you track. 'stage restore' brings it back. Its space is "
          "freed when a later sweep empties the trash.",
          "stage rm fast:pretrained_models/gpt2",
          with_reading_options(
              {{"LOCATION", Option::kRequiredValues, "",
                "A path, TIER:path or name, or the folder that holds a run's copies"},
               {"--now", Option::kSwitch, "",
                "Delete it for good, without the trash. Also works on what is in the trash"},
               {"--spare", Option::kSwitch, "",
                "Delete it for good, but only if a tier that is not purged has another copy"},
               {"--force", Option::kSwitch, "",
                "Remove it even if it is pinned, tagged or in use by a job"},
               dry_run_option()}),
          run_rm};
}

}  // namespace stage
