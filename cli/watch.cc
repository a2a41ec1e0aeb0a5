#include "daemon/watch/watch.h"
#include "cli/console.h"
#include "cli/export_options.h"
#include "cli/rules.h"
#include "core/base/escape.h"
#include "io/base/error.h"

namespace stage {
namespace {

constexpr std::chrono::seconds kDefaultWatchInterval{5};

WatchRequest request_from(const Invocation& invocation) {
  const Arguments& arguments = invocation.arguments;
  const Duration interval = arguments.duration("--interval").value_or(kDefaultWatchInterval);
  WatchRequest request{
      .run = arguments.required("RUN"),
      .command = arguments.rest(),
      .rules = rules_from(arguments),
      .best = best_rule_from(arguments),
      .deletes_at_once = arguments.has("--now"),
      .on_promote = arguments.value("--on-promote").value_or(""),
      .options = WatchOptions{
          .copy = CopyOptions{.to = arguments.value("--to").value_or(
                                  invocation.context.settings.promote_to),
                              .is_typed = true,
                              .keeps_access = invocation.context.settings.is_project_name(
                                  arguments.required("RUN")),
                              .verify = arguments.has("--verify"),
                              .packing = arguments.packing(),
                              .safetensors = export_options_if_asked(arguments)},
          .intervals = PollIntervals{interval, Duration::zero()}}};
  if ((request.best.metric || request.best.mode) && !request.rules.may_drop())
    throw Error(Failure::kUsage, "--metric and --mode need a rule",
                "add one such as --keep-best 1");
  return request;
}

void run_watch(const Invocation& invocation) {
  WatchRequest request = request_from(invocation);
  // The user's command needs standard output and the terminal's last line for itself.
  if (!request.command.empty()) invocation.console.hide_progress();
  std::uint64_t promoted = 0;
  // A failure to print stops no promote. It is thrown at the end instead.
  std::optional<Error> print_error;
  request.options.on_promoted = [&](const PromotedSave& save) {
    ++promoted;
    if (!request.command.empty() || invocation.wants_json()) return;
    go_on_after([&] { invocation.out.write(result_line(invocation.out, save.path)); },
                [&](const Error& error) { print_error = error; });
  };
  const WatchReport report = watch(invocation.context, request);
  invocation.console.note(
      "promoted " + count_of(promoted, "checkpoint") + " of " + report.run +
      (report.missed > 0 ? ", and missed " + std::to_string(report.missed) : ""));
  invocation.exit_code = report.command_exit_code;
  std::optional<Error> failure;
  if (report.failure) {
    failure = report.failure->as_cause_of("could not promote the run's newest checkpoint");
    invocation.console.fail(*failure);
    if (invocation.exit_code == 0) invocation.exit_code = exit_code_of(failure->failure());
  }
  if (print_error && !report.failure) throw Error(*print_error);
  if (!invocation.wants_json()) return;
  Json json{
      {"run", report.run},
      {"path", report.failure ? Json() : Json(report.path)},
      {"promoted", promoted},
      {"missed", report.missed},
      {"command_exit_code", request.command.empty() ? Json() : Json(report.command_exit_code)}};
  if (invocation.exit_code != 0) {
    const Error of_command(Failure::kIo,
                           "the command exited with " + std::to_string(report.command_exit_code));
    const bool is_of_command = report.command_exit_code != 0;
    json["error"] = to_json(is_of_command ? of_command : *failure, report.run);
    json["error"]["exit_code"] = invocation.exit_code;
    if (is_of_command) json["error"]["kind"] = "command";
  }
  print_json(invocation.out, json);
}

}  // namespace

Command watch_command() {
  std::vector<Option> options{
      {"RUN", Option::kRequired, "", "The folder that the trainer saves into"},
      {"COMMAND", Option::kRest, "", "After --: the trainer, with its arguments"},
      {"--to", Option::kValue, "WHERE", "The tier or folder to copy to (default: work)"},
      {"--interval", Option::kValue, "DURATION",
       "How often to look for new checkpoints (default: 5s)"},
      {"--now", Option::kSwitch, "",
       "Delete the copies that the rules drop at once, without the trash"},
      {"--on-promote", Option::kValue, "COMMAND",
       "Run this shell command after each copy. It is given $STAGE_PATH, $STAGE_STEP and "
       "$STAGE_RUN"},
      {"--verify", Option::kSwitch, "", "Read each copy back from storage"},
      compress_option("the copies")};
  for (Option& option : rule_options()) options.push_back(std::move(option));
  return {"watch",
          "Copy each checkpoint to $WORK while a run trains",
          "Starts COMMAND, copies each checkpoint as soon as it is whole, and ends when COMMAND "
          "does. The --keep rules apply to the copies, not to the trainer's folder.",
          "stage watch \"$SCRATCH/runs/ft\" --keep-last 2 -- srun python train.py",
          with_reading_options(with_export_options(
              "Also export each checkpoint's model as files that from_pretrained loads", options)),
          run_watch,
          Command::Via::kNone};
}

}  // namespace stage
