#include "core/commands/latest.h"

#include "cli/print.h"
#include "cli/rules.h"

namespace stage {
namespace {

void run_latest(const Invocation& invocation) {
  const Arguments& arguments = invocation.arguments;
  const std::optional<Latest> found =
      latest(invocation.context, {.run = arguments.required("RUN"),
                                  .allow_none = arguments.has("--allow-none"),
                                  .loadable = arguments.has("--loadable"),
                                  .order = arguments.order(),
                                  .best = best_rule_if_asked(arguments),
                                  .step = arguments.step()});
  if (!invocation.wants_json())
    return invocation.out.write(found ? result_line(invocation.out, found->path) : "");
  if (!found) return print_json(invocation.out, {{"path", nullptr}, {"save", nullptr}});
  print_json(invocation.out, {{"path", found->path},
                              {"save", found->save},
                              {"layout", found->layout},
                              {"step", or_null(found->step)},
                              {"resumable", found->resumable},
                              {"is_copy", found->is_copy}});
}

}  // namespace

Command latest_command() {
  return {
      "latest", "Print a run's newest checkpoint that is complete and resumable",
      "RESUME=$(stage latest \"$SCRATCH/runs/ft\" --allow-none)",
      with_reading_options({
          {"RUN", Option::kRequired, "", "The trainer's output folder"},
          {"--allow-none", Option::kSwitch, "",
           "Print nothing for a run that has never finished a save"},
          {"--loadable", Option::kSwitch, "", "Take one whose weights load, resumable or not"},
          {"--best", Option::kSwitch, "",
           "Take the best checkpoint of the run, or of a folder of runs"},
          {"--metric", Option::kValue, "NAME", "What --best goes by (default: the trainer's own)"},
          {"--mode", Option::kValue, "min|max", "Whether a lower or a higher metric is better"},
          {"--step", Option::kValue, "N", "Take the checkpoint of this step"},
          order_option(),
      }),
      run_latest};
}

}  // namespace stage
