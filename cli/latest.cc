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
  return {"latest",
          "Print the newest checkpoint that a run can resume from",
          "Skips checkpoints that a crash left unfinished. If the purge has taken the run, it "
          "prints the run's promoted copy.",
          "RESUME=$(stage latest \"$SCRATCH/runs/ft\" --allow-none)",
          with_reading_options(with_choice_options({
              {"RUN", Option::kRequired, "", "The trainer's output folder"},
              {"--allow-none", Option::kSwitch, "",
               "If the run has no checkpoint yet, print nothing and succeed"},
              {"--loadable", Option::kSwitch, "", "Also accept a checkpoint that has only weights"},
          })),
          run_latest};
}

}  // namespace stage
