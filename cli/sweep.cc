#include "core/commands/sweep.h"

#include <charconv>

#include "cli/print.h"
#include "core/base/escape.h"
#include "core/base/text.h"
#include "daemon/schedule/scheduled_sweep.h"

namespace stage {
namespace {

std::optional<double> scrub_share(const Arguments& arguments) {
  if (!arguments.has("--scrub")) return std::nullopt;
  const std::string text = lower_case(arguments.value("--scrub").value_or("all"));
  if (text == "all" || text == "none" || text == "0") return text == "all" ? 1 : 0;
  double percent = -1;
  const auto [rest, error] = std::from_chars(text.data(), text.data() + text.size(), percent);
  // A bare number up to 1 is refused, because it could be a percentage or a fraction.
  const std::string_view unit = trim(rest);
  if (error == std::errc() && percent >= 0 && percent <= 100 &&
      (unit == "%" || (unit.empty() && percent > 1)))
    return percent / 100;
  throw Error(Failure::kUsage, "--scrub cannot be " + quote(text),
              "give a share such as 10%, all or none");
}

Json to_json(const SweepReport& report, const Context& context) {
  Json json{{"ok", !report.failure()},
            {"dry_run", context.dry_run},
            {"steps", stage::to_json(report.steps)},
            {"at_risk", Json::array()},
            {"problems", Json::array()}};
  for (const Unrescued& one : report.unrescued) {
    json["at_risk"].push_back({{"path", one.path},
                               {"bytes", one.bytes},
                               {"deadline", time_text(one.deadline)},
                               {"days_left", days_until(one.deadline, context)},
                               {"reason", one.why.what()}});
  }
  for (const Error& problem : report.problems) json["problems"].push_back(problem.what());
  return json;
}

std::vector<std::string> without_scheduled(std::span<const std::string> words) {
  std::vector<std::string> rest;
  for (std::size_t index = 0; index < words.size(); ++index) {
    if (words[index] == "--scheduled") {
      ++index;
    } else if (!words[index].starts_with("--scheduled=")) {
      rest.push_back(words[index]);
    }
  }
  return rest;
}

void run_sweep(const Invocation& invocation) {
  Context& context = invocation.context;
  if (const auto place = invocation.arguments.value("--scheduled"); place && !context.dry_run) {
    invocation.exit_code = run_scheduled_sweep(context, *place, without_scheduled(invocation.words),
                                               invocation.out, invocation.err);
    return;
  }
  const SweepReport report = sweep(context, {.scrub = scrub_share(invocation.arguments)});
  const std::optional<Error> failure = report.failure();
  if (invocation.wants_json()) {
    print_json(invocation, to_json(report, context), failure);
  } else if (failure || context.dry_run || !invocation.arguments.has("--quiet")) {
    for (const std::string& line : report.lines) invocation.out.write(printable(line) + "\n");
  }
  if (failure) throw Error(*failure);
  context.reporter.note(report.steps.empty() ? "nothing to do"
                                             : count_of(report.steps.size(), "action") +
                                                   (context.dry_run ? " planned" : " done"));
}

}  // namespace

Command sweep_command() {
  return {"sweep",
          "Apply your rules now, and rescue what the purge would take",
          "Moves the checkpoints that your 'track' rules do not keep to the trash, and copies the "
          "kept ones to $WORK before the purge. It also keeps each tier within its budget, empties "
          "old trash, and checks some copies. Try --dry-run first.",
          "stage sweep --quiet",
          with_reading_options({{"--scrub", Option::kOptionalValue, "[SHARE]",
                                 "Check this share of your copies against their checksums: 10%, "
                                 "none, or all (the default)"},
                                {"--scheduled", Option::kValue, "PLACE",
                                 "Used only by the entry that 'stage schedule' installs"},
                                dry_run_option()}),
          run_sweep};
}

}  // namespace stage
