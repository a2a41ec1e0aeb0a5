#include "core/commands/pin.h"

#include "cli/print.h"

namespace stage {
namespace {

void print(const Invocation& invocation, const PinResult& result, const std::string& verb,
           const std::string& unchanged) {
  const std::string done = invocation.context.dry_run ? verb : verb + "ned";
  print_result(invocation, {{"path", result.path}, {"changed", result.has_changed}},
               (result.has_changed ? done : unchanged) + " " + result.path);
}

void run_pin(const Invocation& invocation) {
  print(invocation, pin_location(invocation.context, invocation.arguments.required("LOCATION")),
        "pin", "already pinned");
}

void run_unpin(const Invocation& invocation) {
  print(invocation, unpin_location(invocation.context, invocation.arguments.required("LOCATION")),
        "unpin", "you have no pin on");
}

std::vector<Option> options() {
  return with_reading_options(
      {{"LOCATION", Option::kRequired, "", "A checkpoint, a run or a staged copy"},
       dry_run_option()});
}

}  // namespace

Command pin_command() {
  return {"pin",
          "Protect a checkpoint or a copy from every rule",
          "No rule or budget deletes what is pinned, or its copies, until you unpin it. A pin "
          "cannot stop the site's own purge; to be safe from that, promote the checkpoint.",
          "stage pin \"$SCRATCH/runs/ft/checkpoint-500\"",
          options(),
          run_pin};
}

Command unpin_command() {
  return {"unpin",
          "Remove your pin",
          "The rules apply again from the next sweep. A teammate's pin stays.",
          "stage unpin \"$SCRATCH/runs/ft/checkpoint-500\"",
          options(),
          run_unpin};
}

}  // namespace stage
