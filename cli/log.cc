#include "core/commands/log.h"

#include <fmt/format.h>

#include <ranges>

#include "cli/print.h"
#include "core/base/escape.h"
#include "core/base/units.h"

namespace stage {
namespace {

constexpr std::size_t kEventsOnAScreen = 50;

Json to_json(const Event& event) {
  const Step& step = event.step;
  return {{"time", time_text(event.time)},
          {"user", user_name(event.user)},
          {"action", step.verb},
          {"path", step.path},
          {"bytes", step.bytes},
          {"reason", step.reason},
          {"source", text_or_null(step.source)},
          {"copy", text_or_null(step.copy)},
          {"failure", text_or_null(event.failure)}};
}

std::string line_of(Context& context, const Event& event) {
  Step step = event.step;
  if (!step.copy.empty()) step.to = context.describe(step.copy);
  return printable(fmt::format("{}  {}  {}{}", time_text(event.time), user_name(event.user),
                               describe(context, step),
                               event.failure.empty() ? "" : "; FAILED: " + event.failure)) +
         "\n";
}

void run_log(const Invocation& invocation) {
  Context& context = invocation.context;
  const std::optional<std::string> location = invocation.arguments.value("LOCATION");
  const LogResult log = read_log(context, location);
  if (invocation.wants_json()) {
    Json events = Json::array();
    for (const Event& event : log.events) events.push_back(to_json(event));
    return print_json(invocation.out,
                      {{"events", events}, {"whereabouts", text_or_null(log.whereabouts)}});
  }
  const std::size_t left_out =
      invocation.arguments.has("--verbose")
          ? 0
          : log.events.size() - std::min(log.events.size(), kEventsOnAScreen);
  std::string text;
  if (left_out > 0)
    text += fmt::format("{} before these; see them with --verbose\n", count_of(left_out, "event"));
  for (const Event& event : log.events | std::views::drop(left_out))
    text += line_of(context, event);
  if (!log.whereabouts.empty()) text += printable(log.whereabouts) + "\n";
  if (text.empty())
    context.reporter.note("nothing is in the log" + (location ? " about " + *location : ""));
  invocation.out.write(text);
}

}  // namespace

Command log_command() {
  return {"log",
          "Show what stage copied, tagged and deleted, and why",
          "Use this to find out where a checkpoint went. Without a LOCATION, it shows all recent "
          "events.",
          "stage log scratch:runs/ft/checkpoint-500",
          with_reading_options({{"LOCATION", Option::kValue, "",
                                 "A checkpoint, run, copy or tag, even one that is gone"}}),
          run_log};
}

}  // namespace stage
