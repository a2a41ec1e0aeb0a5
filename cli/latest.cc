#include "core/commands/latest.h"

#include "cli/print.h"

namespace stage {
namespace {

void run_latest(const Invocation& invocation) {
  const Arguments& arguments = invocation.arguments;
  const std::optional<Latest> found =
      latest(invocation.context, {.run = arguments.required("RUN"),
                                  .allow_none = arguments.has("--allow-none"),
                                  .loadable = arguments.has("--loadable"),
                                  .order = arguments.order()});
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
  return {"latest", "Print a run's newest checkpoint that is complete and resumable",
          "RESUME=$(stage latest \"$SCRATCH/runs/ft\" --allow-none)",
          with_reading_options({
              {"RUN", Option::kRequired, "", "The trainer's output folder"},
              {"--allow-none", Option::kSwitch, "",
               "Print nothing for a run that has never finished a save"},
              {"--loadable", Option::kSwitch, "", "Take one whose weights load, resumable or not"},
              order_option(),
          }),
          run_latest};
}

}  // namespace stage
