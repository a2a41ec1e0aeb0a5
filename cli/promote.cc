#include "core/commands/promote.h"

#include "cli/print.h"

namespace stage {
namespace {

void run_promote(const Invocation& invocation) {
  const Arguments& arguments = invocation.arguments;
  const PromoteRequest request{.source = labelled_source(arguments),
                               .to = arguments.values("--to"),
                               .as = arguments.value("--as"),
                               .filter = arguments.filter(),
                               .force = arguments.has("--force"),
                               .options = {.verify = arguments.has("--verify")}};
  print_outcomes(invocation, promote(invocation.context, request));
}

}  // namespace

Command promote_command() {
  return {
      "promote", "Save a checkpoint on lasting storage, and print its path",
      "stage promote scratch:runs/ft/checkpoint-500",
      with_transfer_options({
          source_option("A path, TIER:path or name"),
          {"--to", Option::kValues, "WHERE", "A tier, or a folder to put it under (default: work)"},
          {"--as", Option::kValue, "NAME", "The item's name"},
      }),
      run_promote};
}

}  // namespace stage
