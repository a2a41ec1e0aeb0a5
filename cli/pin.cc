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
      {{"LOCATION", Option::kRequired, "", "An item, a checkpoint or a run"}, dry_run_option()});
}

}  // namespace

Command pin_command() {
  return {"pin", "Keep something, and its copies, from retention and eviction",
          "stage pin \"$SCRATCH/runs/ft/checkpoint-500\"", options(), run_pin};
}

Command unpin_command() {
  return {"unpin", "Take back your pin", "stage unpin \"$SCRATCH/runs/ft/checkpoint-500\"",
          options(), run_unpin};
}

}  // namespace stage
