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
      "promote", "Save a checkpoint on lasting storage, and print its path",
      "stage promote scratch:runs/ft --best",
      with_transfer_options(with_export_options(
          "Save only the model, as files that from_pretrained loads",
          with_source(
              "A run, a checkpoint, or any folder or file",
              {
                  {"--to", Option::kValues, "WHERE",
                   "A tier, or a folder to put it under (default: work)"},
                  {"--as", Option::kValue, "NAME", "The item's name"},
                  {"--tag", Option::kValues, "TAG", "Move this tag to the copy, as in chat@prod"},
                  {"--best", Option::kSwitch, "",
                   "Take the best checkpoint of the run, or of a folder of runs"},
                  {"--metric", Option::kValue, "NAME",
                   "What --best goes by (default: the trainer's own)"},
                  {"--mode", Option::kValue, "min|max",
                   "Whether a lower or a higher metric is better"},
                  {"--step", Option::kValue, "N", "Take the checkpoint of this step"},
                  {"--all", Option::kSwitch, "", "Take every complete checkpoint"},
                  order_option(),
                  {"--weights-only", Option::kSwitch, "", "Leave out optimizer and RNG state"},
                  compress_option("the copy"),
                  {"--move", Option::kSwitch, "", "Verify the copy, then remove the source"},
              }))),
      run_promote};
}

}  // namespace stage
