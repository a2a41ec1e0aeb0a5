#include "core/commands/copy.h"

#include "cli/print.h"
#include "cli/via.h"

namespace stage {
namespace {

void run_copy(const Invocation& invocation) {
  const Arguments& arguments = invocation.arguments;
  const CopyRequest request{.source = arguments.required("SOURCE"),
                            .destination = arguments.required("DEST"),
                            .filter = arguments.filter(),
                            .update = arguments.has("--update"),
                            .force = arguments.has("--force"),
                            .options = transfer_options(invocation)};
  print_outcomes(invocation, {copy(invocation.context, request)});
}

}  // namespace

Command copy_command() {
  return {"copy",
          "Copy any file or folder, with checksums and resuming",
          "Unlike a pulled or promoted copy, this one is yours to edit. DEST appears only once it "
          "is whole. If the command is interrupted, run it again to resume.",
          "stage copy work:datasets/c4 scratch:c4",
          with_transfer_options({
              {"SOURCE", Option::kRequired, "", "A path, TIER:path or name"},
              {"DEST", Option::kRequired, "",
               "The path that the copy will have, not the folder above it"},
              {"--update", Option::kSwitch, "",
               "If DEST exists, replace the files that differ, and delete none"},
              compress_option("the copy"),
          }),
          run_copy};
}

}  // namespace stage
