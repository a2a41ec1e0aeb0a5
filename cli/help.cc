#include "cli/help.h"

#include <fmt/format.h>

#include <algorithm>

#include "cli/via.h"
#include "core/base/text.h"

namespace stage {
namespace {

constexpr std::size_t kScreenColumns = 80;
constexpr std::size_t kCommandColumns = 12;
constexpr std::size_t kOptionColumns = 26;

// Wraps `text`, which starts in the column `indent`, and indents its further lines as far.
std::string wrapped(const std::string& text, std::size_t indent) {
  std::string lines;
  std::size_t column = indent;
  for (const std::string& word : split(text, " ")) {
    if (!lines.empty()) {
      const bool fits = column + 1 + word.size() < kScreenColumns;
      lines += fits ? " " : "\n" + std::string(indent, ' ');
      column = fits ? column + 1 : indent;
    }
    lines += word;
    column += word.size();
  }
  return lines + "\n";
}

// Returns `term` with `text` beside it in the column `indent`, or below it if `term` is too long.
std::string entry(const std::string& term, const std::string& text, std::size_t indent) {
  const std::string lead = "  " + term + "  ";
  return (lead.size() <= indent ? fmt::format("{:{}}", lead, indent)
                                : "  " + term + "\n" + std::string(indent, ' ')) +
         wrapped(text, indent);
}

std::string section(const std::string& title, const std::vector<Option>& options) {
  std::string text;
  for (const Option& option : options) {
    if (!option.help.empty()) text += entry(term_of(option), option.help, kOptionColumns);
  }
  return text.empty() ? "" : "\n" + title + ":\n" + text;
}

std::string example(const std::string& line) { return "\nExample:\n  " + line + "\n"; }

}  // namespace

std::string overview_help() {
  std::string text = std::string(kSummary) + ".\n\nUsage: stage COMMAND [OPTIONS] [ARGUMENTS]\n";
  for (const CommandGroup& group : command_groups()) {
    text += "\n" + group.task + ":\n";
    for (const Command& command : group.commands)
      text += entry(command.name, command.summary, kCommandColumns);
  }
  std::vector<Option> options = common_options();
  options.push_back({"--version", Option::kSwitch, "", "Print the version of stage"});
  return text + section("Options for every command", options) +
         "\nRun 'stage help COMMAND' to see what a command does and which options it has.\n" +
         example(kExample);
}

std::string help_of(const Command& command) {
  const std::vector<Option> tuning = with_reading_options({});
  std::vector<Option> arguments;
  std::vector<Option> own;
  std::vector<Option> rarer;
  for (const Option& option : command.options) {
    const bool is_tuning = std::ranges::count(tuning, option.name, &Option::name) > 0;
    (is_tuning ? rarer : option.is_flag() ? own : arguments).push_back(option);
  }
  for (const Option& option : via_options(command)) rarer.push_back(option);
  return command.summary + ".\n\nUsage: " + synopsis_of(command) + "\n\n" +
         wrapped(command.about, 0) + section("Arguments", arguments) + section("Options", own) +
         section("How and where it runs", rarer) +
         section("Options for every command", common_options()) + example(command.example);
}

std::string synopsis_of(const Command& command) {
  std::string text = "stage " + command.name + " [OPTIONS]";
  for (const Option& option : command.options) {
    if (option.is_flag() || option.help.empty()) continue;
    const std::string words =
        (option.kind == Option::kRest ? "-- " : "") + option.name + (option.is_list() ? "..." : "");
    text += option.is_required() ? " " + words : " [" + words + "]";
  }
  return text;
}

std::string term_of(const Option& option) {
  const auto* const letter = std::ranges::find(kShortFlags, option.name, &ShortFlag::name);
  const std::string lead = letter != kShortFlags.end() ? fmt::format("-{}, ", letter->letter) : "";
  return lead + option.name + (option.value_name.empty() ? "" : " " + option.value_name);
}

}  // namespace stage
