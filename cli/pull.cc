#include "core/commands/pull.h"

#include "cli/print.h"
#include "cli/via.h"

namespace stage {
namespace {

void run_pull(const Invocation& invocation) {
  const Arguments& arguments = invocation.arguments;
  const PullRequest request{.source = labelled_source(arguments),
                            .to = arguments.value("--to"),
                            .as = arguments.value("--as"),
                            .filter = arguments.filter(),
                            .or_source = arguments.has("--or-source"),
                            .force = arguments.has("--force"),
                            .options = {.verify = arguments.has("--verify"), .carrier = carrier_for(invocation)}};
  print_outcomes(invocation, {pull(invocation.context, request)});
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
          })),
      run_pull};
}

}  // namespace stage
