#include "core/commands/forget.h"

#include "cli/print.h"
#include "core/base/escape.h"

namespace stage {
namespace {

void run_forget(const Invocation& invocation) {
  const ForgetResult result = forget(invocation.context, invocation.arguments.required("RUN"));
  if (invocation.wants_json())
    return print_json(invocation.out, {{"run", result.run}, {"copies", result.copies}});
  std::string text =
      (invocation.context.dry_run ? "forget " : "forgot ") + printable(result.run) + "\n";
  for (const std::string& copy : result.copies) text += "stays  " + printable(copy) + "\n";
  invocation.out.write(text);
}

}  // namespace

Command forget_command() {
  return {"forget",
          "Treat a folder as a new run; keep the old run's copies",
          "Use this when you start a new experiment in the folder of an old one. 'latest' then no "
          "longer resumes from the old run's copies. Nothing is deleted.",
          "stage forget \"$SCRATCH/runs/ft\"",
          with_reading_options(
              {{"RUN", Option::kRequired, "", "The trainer's output folder"}, dry_run_option()}),
          run_forget};
}

}  // namespace stage
