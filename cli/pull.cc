#include "cli/print.h"
#include "cli/via.h"
#include "core/commands/pull_and_warm.h"
#include "core/commands/pull_nodes.h"

namespace stage {
namespace {

void run_pull(const Invocation& invocation) {
  const Arguments& arguments = invocation.arguments;
  Context& context = invocation.context;
  PullRequest request{.source = labelled_source(arguments),
                      .to = arguments.value("--to"),
                      .as = arguments.value("--as"),
                      .filter = arguments.filter(),
                      .or_source = arguments.has("--or-source"),
                      .force = arguments.has("--force"),
                      .options = transfer_options(invocation)};
  // With these hidden flags, this process is one node's task of another `stage pull`.
  if (arguments.has(kOnNodeAsFlag)) request.as = arguments.value(kOnNodeAsFlag);
  if (arguments.has(kOnNodeFlag) || arguments.has(kOnNodeAsFlag))
    return invocation.out.write(pull_as_task(context, request) + "\n");
  print_outcomes(invocation,
                 {pull_and_warm(context, request, arguments.has("--warm"), invocation.words)});
}

}  // namespace

Command pull_command() {
  return {
      "pull",
      "Copy a model or data set to $FAST, and print its path",
      "Checks that the source is whole, and makes a read-only copy that all your jobs share. If "
      "the copy is there already and the source has not changed, it only prints the path.",
      "MODEL=$(stage pull Llama-3.3-70B-Instruct)",
      with_transfer_options(with_source(
          "A path, TIER:path, a folder name in $WORK/models, a tag, or hf:ORG/NAME",
          {
              {"--to", Option::kValue, "WHERE", "The tier or folder to copy to (default: fast)"},
              {"--as", Option::kValue, "NAME", "The name to give the copy"},
              {"--or-source", Option::kSwitch, "",
               "If the copy does not fit, print the path of the source instead"},
              {"--warm", Option::kSwitch, "",
               "Also read the copy into the memory of each node of the job"},
              {kOnNodeFlag, Option::kSwitch},
              {kOnNodeAsFlag, Option::kValue},
          })),
      run_pull};
}

}  // namespace stage
