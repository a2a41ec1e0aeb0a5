#include "cli/print.h"

#include <fmt/chrono.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "core/base/escape.h"
#include "core/base/exit_code.h"
#include "core/base/text.h"
#include "core/base/units.h"

namespace stage {
namespace {

constexpr std::array kActions{"none", "publish", "patch"};
constexpr std::array kFailureKinds{"io",      "usage",  "not_found", "damaged",
                                   "no_room", "denied", "stopped"};
constexpr std::size_t kRowsOnAScreen = 10;
constexpr std::chrono::seconds kLongCopy{1};  // The rate of a shorter copy means little.

// The JSON library rejects invalid UTF-8. So each invalid byte is replaced by a NUL and two hex
// digits, which print_json() turns into a surrogate. A real NUL is encoded in the same way.
void mark_invalid_bytes(Json& value) {
  if (value.is_string()) {
    const auto mark = [](unsigned char byte) { return fmt::format("{}{:02x}", '\0', byte); };
    value = replace_invalid_utf8(
        replace_all(value.get<std::string>(), std::string(1, '\0'), mark(0)), mark);
  } else if (value.is_structured()) {
    for (Json& element : value) mark_invalid_bytes(element);
  }
}

Json to_json(const Outcome& outcome, const Context& context) {
  return {{"path", outcome.path},
          {"item", outcome.item},
          {"source", outcome.source},
          {"action", kActions.at(static_cast<std::size_t>(outcome.action))},
          {"reason", outcome.reason},
          {"moved", outcome.is_moved},
          {"dry_run", context.dry_run},
          {"engine", context.scheduler.engine().name()},
          {"files", outcome.files},
          {"bytes_total", outcome.bytes_total},
          {"packing", to_string(outcome.form.packing)},
          {"bundled", outcome.form.is_bundled},
          {"bytes_packed", or_null(outcome.bytes_packed)},
          {"bytes_copied", outcome.bytes_copied},
          {"nodes", outcome.nodes},
          {"bytes_warmed", outcome.bytes_warmed},
          {"checked", text_or_null(outcome.checked)},
          {"deleted", stage::to_json(outcome.deleted)}};
}

std::string describe(const Outcome& outcome, bool is_done) {
  std::string text =
      outcome.action == Action::kNone
          ? fmt::format("{} {}: {}", is_done ? "using" : "use", outcome.item, outcome.reason)
          : fmt::format("{} {} from {} to {}: {}", is_done ? "copied" : "copy",
                        format_size(outcome.bytes_copied), outcome.source, outcome.item,
                        outcome.reason);
  if (outcome.form.is_bundled) text += "; " + count_of(outcome.files, "file") + " bundled";
  if (outcome.bytes_packed) {
    text += fmt::format("; {} packed into {}", format_size(outcome.bytes_total),
                        format_size(*outcome.bytes_packed));
  }
  if (outcome.copy_time >= kLongCopy && outcome.bytes_copied > 0) {
    const double rate = static_cast<double>(outcome.bytes_copied) /
                        std::chrono::duration<double>(outcome.copy_time).count();
    text += "; at " + format_size(static_cast<std::uint64_t>(rate)) + "/s";
  }
  if (outcome.nodes > 1) text += fmt::format("; on {} nodes", outcome.nodes);
  if (outcome.bytes_warmed > 0) text += "; warmed " + format_size(outcome.bytes_warmed);
  if (outcome.is_moved) text += (is_done ? "; removed " : "; then remove ") + outcome.source;
  return text;
}

}  // namespace

void print_json(Output& out, Json document) {
  mark_invalid_bytes(document);
  // The output is ASCII, because the library would otherwise pass DEL, C1 controls and direction
  // marks through to the terminal.
  const std::string marked = document.dump(2, ' ', true);
  constexpr std::string_view kMark = "\\u0000";
  std::string text;
  for (std::size_t at = 0; at < marked.size();) {
    const bool is_mark = marked.compare(at, kMark.size(), kMark) == 0;
    const std::size_t length = marked[at] == '\\' ? 2 : 1;
    const bool is_nul = is_mark && marked.compare(at + kMark.size(), 2, "00") == 0;
    text += !is_mark ? marked.substr(at, length) : is_nul ? "\\u00" : "\\udc";
    at += is_mark ? kMark.size() : length;
  }
  out.write(text + "\n");
}

Json to_json(const Error& error, const std::string& location) {
  return {{"exit_code", exit_code_of(error.failure())},
          {"kind", kFailureKinds.at(static_cast<std::size_t>(error.failure()))},
          {"message", error.what()},
          {"path", text_or_null(error.path().empty() ? location : error.path())},
          {"remedy", text_or_null(error.remedy())},
          {"detail", text_or_null(error.detail())}};
}

void print_json(const Invocation& invocation, Json report, const std::optional<Error>& failure) {
  if (failure) report["error"] = to_json(*failure, invocation.arguments.subject());
  print_json(invocation.out, std::move(report));
}

std::string result_line(const Output& out, const std::string& text) {
  return (out.terminal_columns() ? printable(text) : text) + "\n";
}

std::string bar_of(double share, std::size_t width) {
  const auto filled = std::lround(std::clamp(share, 0.0, 1.0) * static_cast<double>(width));
  return fmt::format("[{:.<{}}]", std::string(filled, '#'), width);
}

void print_list(const Invocation& invocation, Rows rows) {
  const std::size_t count = rows.size() - 1;
  if (!invocation.arguments.has("--verbose"))
    rows.resize(std::min(rows.size(), kRowsOnAScreen + 1));
  invocation.out.write("\n");
  print_table(invocation.out, rows);
  if (count >= rows.size())
    invocation.out.write(
        fmt::format("and {} more; see them with --verbose\n", count + 1 - rows.size()));
}

std::string time_text(Time time) {
  return fmt::format(
      "{:%FT%TZ}",
      fmt::gmtime(std::chrono::floor<std::chrono::seconds>(time).time_since_epoch().count()));
}

std::int64_t days_until(Time deadline, const Context& context) {
  return std::max<std::int64_t>(
      std::chrono::floor<std::chrono::days>(deadline - context.caller.now()).count(), 0);
}

Json to_json(const TagMove& move) {
  return {{"tag", move.tag},
          {"path", text_or_null(move.item)},
          {"from", text_or_null(move.from)},
          {"user", user_name(move.owner)},
          {"time", time_text(move.time)}};
}

Json to_json(const Steps& steps) {
  Json list = Json::array();
  for (const Step& step : steps) {
    list.push_back({{"action", step.verb},
                    {"path", step.path},
                    {"members", step.members.empty() ? std::vector{step.path} : step.members},
                    {"bytes", step.bytes},
                    {"reason", step.reason},
                    {"to", text_or_null(step.to)}});
  }
  return list;
}

std::string to_text(Context& context, const Steps& steps) {
  std::string text;
  for (const Step& step : steps) {
    for (const std::string& line : plan_lines(context, step)) text += printable(line) + "\n";
  }
  return text;
}

void print_result(const Invocation& invocation, Json document, const std::string& line) {
  if (invocation.wants_json()) return print_json(invocation.out, std::move(document));
  invocation.out.write(printable(line) + "\n");
}

void print_steps(const Invocation& invocation, const Steps& steps) {
  if (!invocation.wants_json()) return invocation.out.write(to_text(invocation.context, steps));
  print_json(invocation.out, {{"dry_run", invocation.context.dry_run}, {"steps", to_json(steps)}});
}

void print_outcomes(const Invocation& invocation, const std::vector<Outcome>& outcomes) {
  const Context& context = invocation.context;
  std::string text;
  Json all = Json::array();
  std::uint64_t bytes_read = 0;
  for (const Outcome& outcome : outcomes) {
    bytes_read += outcome.bytes_read;
    if (context.dry_run) {
      text +=
          to_text(invocation.context, outcome.deleted) + printable(describe(outcome, false)) + "\n";
    } else {
      context.reporter.note(describe(outcome, true));
      if (!outcome.is_companion) text += result_line(invocation.out, outcome.path);
    }
    all.push_back(to_json(outcome, context));
  }
  if (!invocation.wants_json()) return invocation.out.write(text);
  Json document = all.at(0);
  document["bytes_copied"] = bytes_read;
  if (all.size() > 1) document["transfers"] = all;
  print_json(invocation.out, document);
}

}  // namespace stage
