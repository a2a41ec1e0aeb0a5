#include "cli/parse.h"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <iterator>
#include <vector>

#include "cli/via.h"
#include "core/base/text.h"
#include "io/base/error.h"

namespace stage {
namespace {

constexpr const char* kUnsetRemedy = "check for an unset shell variable";

// CLI11 takes "++" for the end of a subcommand, and a path such as "[a,b]" for a list. So while it
// parses, such a word ends in a NUL, which no real argument can contain.
std::vector<std::string> hidden_from_cli11(std::vector<std::string> words) {
  for (std::string& word : words) {
    if (word == "++" || (word.starts_with('[') && word.ends_with(']'))) word += '\0';
  }
  return words;
}

std::vector<std::string> revealed(std::vector<std::string> words) {
  for (std::string& word : words) std::erase(word, '\0');
  return words;
}

constexpr std::size_t kScreenColumns = 80;
constexpr std::size_t kNameColumns = 28;

// Wraps `text` to fit the second column of the help.
std::string wrapped(const std::string& text) {
  std::string lines;
  std::size_t column = kNameColumns;
  for (const std::string& word : split(text, " ")) {
    const bool fits = column + 1 + word.size() < kScreenColumns;
    if (!lines.empty()) lines += fits ? ' ' : '\n';
    lines += word;
    column = (fits ? column + 1 : kNameColumns) + word.size();
  }
  return lines;
}

// Formats a command's help. CLI11's own formatter would show a hidden positional as "[]", and would
// keep the line breaks that the summary has in the list of commands.
class CommandHelp final : public CLI::Formatter {
 public:
  explicit CommandHelp(const Command& command) : command_(command) { column_width(kNameColumns); }

  std::string make_description(const CLI::App* /*app*/) const override {
    return command_.summary + ".\n";
  }
  std::string make_usage(const CLI::App* /*app*/, std::string /*name*/) const override {
    return "Usage: " + synopsis_of(command_) + "\n";
  }

 private:
  const Command& command_;
};

void declare(CLI::App& app, const std::vector<Option>& options) {
  for (const Option& option : options) {
    if (option.kind == Option::kSwitch || option.kind == Option::kSwitchOrValue) {
      // A value must follow "=", or the next argument would be taken for it.
      CLI::Option* flag = app.add_flag(option.name)->description(wrapped(option.help));
      flag->disable_flag_override(option.kind == Option::kSwitch);
      if (option.help.empty()) flag->group("");
      continue;
    }
    CLI::Option* declared = app.add_option(option.name)->description(wrapped(option.help));
    declared->type_name(option.value_name)->required(option.is_required());
    if (option.kind == Option::kValues)
      declared->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
    if (option.is_list()) declared->expected(option.is_required() ? 1 : 0, -1)->allow_extra_args();
    if (option.kind == Option::kOptionalValue) declared->expected(0, 1);
    if (option.help.empty()) declared->group("");
  }
}

void collect(const CLI::App& app, const std::vector<Option>& options, Arguments& arguments) {
  for (const Option& option : options) {
    const CLI::Option* given = app.get_option(option.name);
    if (given->count() == 0) continue;
    if (option.kind == Option::kRest) {
      throw Error(Failure::kUsage, "did not expect " + quote(given->results().front()),
                  "put -- before the " + option.name);
    }
    std::vector<std::string> values = revealed(given->results());
    if (option.kind == Option::kOptionalValue) std::erase(values, "");
    arguments.add(option.name, std::move(values));
  }
}

std::vector<Option> options_for_any_command() {
  std::vector<Option> options = common_options();
  std::ranges::move(via_options({}), std::back_inserter(options));
  return options;
}

Error no_such_command(const std::string& word) {
  std::vector<std::string> names;
  for (const Command& command : all_commands()) names.push_back(command.name);
  return {Failure::kUsage, "there is no command " + quote(word), suggest(word, names)};
}

// An unset shell variable leaves "--to=" or "--as --dry-run". CLI11 would take the next word for
// the value, and so turn a dry run into a real one.
void check_no_value_is_lost(const std::vector<Option>& options,
                            std::span<const std::string> words) {
  const auto flag_in = [&](const std::string& word) -> const Option* {
    const auto found = std::ranges::find(options, word.substr(0, word.find('=')), &Option::name);
    return word.starts_with("--") && found != options.end() ? &*found : nullptr;
  };
  for (auto word = words.begin(); word != words.end(); ++word) {
    const Option* flag = flag_in(*word);
    if (flag == nullptr) continue;
    const bool may_take_next = *word == flag->name && word + 1 != words.end();
    if (*word == flag->name + "=" ||
        (may_take_next && flag->kind == Option::kOptionalValue && word[1].empty())) {
      throw Error(Failure::kUsage, flag->name + " is empty", kUnsetRemedy);
    }
    if (may_take_next && flag->needs_value() && flag_in(word[1]) != nullptr) {
      throw Error(Failure::kUsage, flag->name + " has no value before " + quote(word[1]),
                  kUnsetRemedy);
    }
  }
}

}  // namespace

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

const Command* command_among(const std::vector<Command>& commands,
                             std::span<const std::string> words) {
  const std::vector<Option> options = options_for_any_command();
  for (std::size_t index = 0; index < words.size(); ++index) {
    const auto command = std::ranges::find(commands, words[index], &Command::name);
    if (command != commands.end()) return &*command;
    const auto option = std::ranges::find(options, words[index], &Option::name);
    if (option != options.end() && option->needs_value()) ++index;
  }
  return nullptr;
}

std::vector<Option> options_for(const std::vector<Command>& commands,
                                std::span<const std::string> words) {
  std::vector<Option> options = options_for_any_command();
  if (const Command* command = command_among(commands, words))
    std::ranges::copy(command->options, std::back_inserter(options));
  return options;
}

CommandLine parse_command_line(std::span<const std::string> words) {
  std::vector<Command> commands = all_commands();
  std::ranges::move(task_commands(), std::back_inserter(commands));
  commands.push_back(complete_command());
  CLI::App app(std::string(kSummary) + ".", "stage");
  app.get_formatter()->column_width(kNameColumns);
  app.footer(std::string("Example:\n  ") + kExample);
  app.set_version_flag("--version", "stage " STAGE_VERSION);
  app.require_subcommand(0, 1);
  declare(app, via_options({}));
  declare(app, common_options());
  for (const Command& command : commands) {
    CLI::App* subcommand = app.add_subcommand(command.name, wrapped(command.summary));
    subcommand->formatter(std::make_shared<CommandHelp>(command));
    subcommand->footer("Example:\n  " + command.example);
    if (command.summary.empty()) subcommand->group("");
    declare(*subcommand, command.options);
    declare(*subcommand, via_options(command));
    declare(*subcommand, common_options());
  }

  CommandLine line;
  // The words after "--" belong to another program. They are kept from CLI11, which would look for
  // lists and flags in them.
  const auto dashes = std::ranges::find(words, "--");
  const std::vector<Option> options = options_for(commands, {words.begin(), dashes});
  check_no_value_is_lost(options, {words.begin(), dashes});
  if (dashes != words.end() && std::ranges::count(options, Option::kRest, &Option::kind) > 0) {
    if (dashes + 1 == words.end() || trim(dashes[1]).empty())
      throw Error(Failure::kUsage, "no command follows --", kUnsetRemedy);
    line.arguments.set_rest({dashes + 1, words.end()});
    words = {words.begin(), dashes};
  }
  try {
    app.parse(hidden_from_cli11({words.rbegin(), words.rend()}));
  } catch (const CLI::CallForHelp&) {
    line.help = app.help();
  } catch (const CLI::CallForVersion& version) {
    line.help = std::string(version.what()) + "\n";
  } catch (const CLI::ParseError& error) {
    const std::vector<CLI::App*> chosen = app.get_subcommands();
    if (chosen.empty() && !words.empty() && !words[0].starts_with('-'))
      throw no_such_command(words[0]);
    throw Error(Failure::kUsage, error.what(),
                "see: stage " + (chosen.empty() ? "" : chosen[0]->get_name() + " ") + "--help");
  }
  if (!line.help.empty()) return line;
  if (app.get_subcommands().empty())
    throw Error(Failure::kUsage, "no command", "see: stage --help");

  const CLI::App& chosen = *app.get_subcommands().front();
  line.command = *std::ranges::find(commands, chosen.get_name(), &Command::name);
  const std::vector<Option> via = via_options(*line.command);
  for (const Option& option : via_options({})) {
    if (app.count(option.name) > 0 && std::ranges::count(via, option.name, &Option::name) == 0) {
      throw Error(Failure::kUsage, chosen.get_name() + " takes no " + option.name, "leave it out");
    }
  }
  collect(app, via, line.arguments);
  collect(app, common_options(), line.arguments);
  collect(chosen, common_options(), line.arguments);
  collect(chosen, via, line.arguments);
  collect(chosen, line.command->options, line.arguments);
  return line;
}

}  // namespace stage
