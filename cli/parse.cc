#include "cli/parse.h"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <iterator>
#include <vector>

#include "cli/help.h"
#include "cli/via.h"
#include "core/base/text.h"
#include "io/base/error.h"

namespace stage {
namespace {

constexpr const char* kUnsetRemedy = "check for an unset shell variable";
constexpr const char* kListRemedy = "list the commands with: stage --help";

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

void declare(CLI::App& app, const std::vector<Option>& options) {
  for (const Option& option : options) {
    if (option.kind == Option::kSwitch || option.kind == Option::kSwitchOrValue) {
      // A value must follow "=", or the next argument would be taken for it.
      app.add_flag(option.name)->disable_flag_override(option.kind == Option::kSwitch);
      continue;
    }
    CLI::Option* declared = app.add_option(option.name)->required(option.is_required());
    if (option.kind == Option::kValues)
      declared->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
    if (option.is_list()) declared->expected(option.is_required() ? 1 : 0, -1)->allow_extra_args();
    if (option.kind == Option::kOptionalValue) declared->expected(0, 1);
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

Error no_such_option(const std::string& command, const std::string& flag,
                     const std::string& remedy) {
  return {Failure::kUsage, "stage " + command + " has no option " + quote(flag), remedy};
}

// Collects the options that stand before the name of `command`, and those after it.
void collect_all(const CLI::App& app, const Command& command, Arguments& arguments) {
  const CLI::App& chosen = *app.get_subcommands().front();
  const std::vector<Option> via = via_options(command);
  for (const Option& option : via_options({})) {
    if (app.count(option.name) > 0 && std::ranges::count(via, option.name, &Option::name) == 0)
      throw no_such_option(chosen.get_name(), option.name, "leave it out");
  }
  collect(app, via, arguments);
  collect(app, common_options(), arguments);
  collect(chosen, common_options(), arguments);
  collect(chosen, via, arguments);
  collect(chosen, command.options, arguments);
}

std::vector<Option> options_for_any_command() {
  std::vector<Option> options = common_options();
  std::ranges::move(via_options({}), std::back_inserter(options));
  return options;
}

Error no_such_command(const std::string& word) {
  std::vector<std::string> names;
  for (const Command& command : all_commands()) names.push_back(command.name);
  const std::string question = did_you_mean(nearest(word, names));
  return {Failure::kUsage, "there is no command " + quote(word),
          question.empty() ? kListRemedy : question};
}

// Says in our own words why CLI11 refused the arguments of `command`.
Error refusal_of(const Command& command, const CLI::App& parsed, const CLI::ParseError& error,
                 const std::vector<Option>& options) {
  const std::string see = "see its options with: stage help " + command.name;
  const std::vector<std::string> extras = revealed(parsed.remaining());
  const auto flag = std::ranges::find_if(
      extras, [](const std::string& word) { return word.starts_with('-') && word != "--"; });
  if (flag != extras.end()) {
    std::vector<std::string> flags;
    for (const Option& option : options) {
      if (option.is_flag() && !option.help.empty()) flags.push_back(option.name.substr(2));
    }
    const std::string name = flag->substr(0, flag->find('='));
    std::vector<std::string> near = nearest(replace_all(name, "--", ""), flags);
    for (std::string& one : near) one.insert(0, "--");
    return no_such_option(command.name, name, near.empty() ? see : did_you_mean(near));
  }
  const std::string usage = "write it like: " + command.example;
  if (!extras.empty()) {
    const bool has_path = std::ranges::any_of(command.options, &Option::takes_location);
    return {Failure::kUsage,
            "did not expect " + quote(extras.back()) +
                (has_path ? " (a path with a space needs quotes)" : ""),
            usage};
  }
  for (const Option& option : command.options) {
    if (option.is_required() && parsed.count(option.name) == 0 &&
        error.get_name() == "RequiredError")
      return {Failure::kUsage, "stage " + command.name + " needs a " + option.name, usage};
  }
  return {Failure::kUsage, error.what(), see};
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

std::vector<std::string> spelled_out(std::span<const std::string> words) {
  const auto dashes = std::ranges::find(words, "--");
  std::vector<std::string> spelled;
  for (const std::string& word : std::span(words.begin(), dashes)) {
    std::vector<std::string> flags;
    for (const char letter : word.starts_with('-') ? word.substr(1) : "") {
      const auto* const flag = std::ranges::find(kShortFlags, letter, &ShortFlag::letter);
      if (flag != kShortFlags.end()) flags.emplace_back(flag->name);
    }
    if (flags.empty() || flags.size() + 1 != word.size()) flags = {word};
    spelled.insert(spelled.end(), flags.begin(), flags.end());
  }
  if (!spelled.empty() && spelled.front() == "help") {
    spelled.erase(spelled.begin());
    spelled.emplace_back("--help");
  }
  spelled.insert(spelled.end(), dashes, words.end());
  return spelled;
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
  CLI::App app("", "stage");
  app.set_version_flag("--version", "stage " STAGE_VERSION);
  app.require_subcommand(0, 1);
  declare(app, via_options({}));
  declare(app, common_options());
  for (const Command& command : commands) {
    // Declaring every command would take longer than some commands run.
    if (std::ranges::count(words, command.name) == 0) continue;
    CLI::App* subcommand = app.add_subcommand(command.name);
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
  const auto chosen_command = [&]() -> const Command* {
    if (app.get_subcommands().empty()) {
      if (!words.empty() && !words[0].starts_with('-')) throw no_such_command(words[0]);
      return nullptr;
    }
    return &*std::ranges::find(commands, app.get_subcommands()[0]->get_name(), &Command::name);
  };
  try {
    app.parse(hidden_from_cli11({words.rbegin(), words.rend()}));
  } catch (const CLI::CallForHelp&) {
    const Command* command = chosen_command();
    line.help = command != nullptr ? help_of(*command) : overview_help();
  } catch (const CLI::CallForVersion& version) {
    line.help = std::string(version.what()) + "\n";
  } catch (const CLI::ParseError& error) {
    const Command* command = chosen_command();
    if (command == nullptr) throw Error(Failure::kUsage, error.what(), kListRemedy);
    if (!app.remaining().empty()) {
      throw Error(Failure::kUsage,
                  "did not expect " + quote(app.remaining().front()) + " before the command",
                  "put it after " + quote(command->name));
    }
    throw refusal_of(*command, *app.get_subcommands()[0], error, options);
  }
  if (!line.help.empty()) return line;
  if (chosen_command() == nullptr)
    throw Error(Failure::kUsage, "no command was given", kListRemedy);

  line.command = *chosen_command();
  collect_all(app, *line.command, line.arguments);
  return line;
}

}  // namespace stage
