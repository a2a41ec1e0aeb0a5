#include "core/commands/promote.h"

#include "cli/export_options.h"
#include "cli/print.h"
#include "cli/rules.h"
#include "cli/via.h"

namespace stage {
namespace {

void run_promote(const Invocation& invocation) {
  const Arguments& arguments = invocation.arguments;
  const PromoteRequest request{.source = labelled_source(arguments),
                               .to = arguments.values("--to"),
                               .as = arguments.value("--as"),
                               .tags = arguments.values("--tag"),
                               .best = best_rule_if_asked(arguments),
                               .step = arguments.step(),
                               .all = arguments.has("--all"),
                               .order = arguments.order(),
                               .filter = arguments.filter(),
                               .weights_only = arguments.has("--weights-only"),
                               .safetensors = export_options_if_asked(arguments),
                               .move = arguments.has("--move"),
                               .force = arguments.has("--force"),
                               .options = transfer_options(invocation)};
  print_outcomes(invocation, promote(invocation.context, request));
}

}  // namespace

Command promote_command() {
  return {
      "promote",
      "Copy a checkpoint to $WORK for good, and print its path",
      "Given a run, it takes the newest whole checkpoint, and the final model if there is one. The "
      "copy is read-only, the project's group can read it, and it stays until you remove it.",
      "stage promote scratch:runs/ft --best",
      with_transfer_options(with_export_options(
          "Save only the model, as files that from_pretrained loads",
          with_source(
              "A run, a checkpoint, or any folder or file",
              with_choice_options({
                  {"--to", Option::kValues, "WHERE",
                   "The tier or folder to copy to (default: work). May be repeated"},
                  {"--as", Option::kValue, "NAME", "The name to give the copy"},
                  {"--tag", Option::kValues, "TAG",
                   "Move this tag, such as chat@prod, to the printed copy"},
                  {"--all", Option::kSwitch, "", "Take every complete checkpoint"},
                  {"--weights-only", Option::kSwitch, "", "Leave out optimizer and RNG state"},
                  compress_option("the copy"),
                  {"--move", Option::kSwitch, "", "Verify the copy, then remove the source"},
              })))),
      run_promote};
}

}  // namespace stage
