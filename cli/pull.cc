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
      "pull", "Stage a model or data set on fast storage, and print its path",
      "MODEL=$(stage pull Llama-3.3-70B-Instruct)",
      with_transfer_options(with_source(
          "A path, TIER:path, name or hf:ORG/NAME",
          {
              {"--to", Option::kValue, "WHERE",
               "A tier, or a folder to put it under (default: fast)"},
              {"--as", Option::kValue, "NAME", "The item's name"},
              {"--or-source", Option::kSwitch, "", "If there is no room, print the source's path"},
              {"--warm", Option::kSwitch, "",
               "Read it into the page cache of each node of the job"},
              {kOnNodeFlag, Option::kSwitch},
              {kOnNodeAsFlag, Option::kValue},
          })),
      run_pull};
}

}  // namespace stage
