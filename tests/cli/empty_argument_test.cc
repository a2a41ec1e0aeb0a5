// What an unset shell variable leaves, in each place that the program declares.

#include <gmock/gmock.h>

#include <sstream>

#include "cli/parse.h"
#include "support/sandbox.h"

namespace stage {
namespace {

using ::testing::ContainsRegex;
using ::testing::HasSubstr;
using ::testing::PrintToString;

using Words = std::vector<std::string>;

// The command, with `value` for `chosen`, and a word for each other positional that it then needs.
Words words_for(const Command& command, const std::string& chosen = "",
                const std::string& value = "") {
  Words words{command.name};
  for (const Option& option : command.options) {
    if (option.name == chosen) {
      if (option.is_flag()) words.push_back(option.name);
      if (option.kind == Option::kRest) words.emplace_back("--");
      words.push_back(value);
    } else if (option.kind == Option::kRequired || option.kind == Option::kRequiredValues) {
      words.emplace_back("model");
    }
  }
  return words;
}

Words followed_by(Words words, const Words& more) {
  words.insert(words.end(), more.begin(), more.end());
  return words;
}

// Its own flags, hidden ones too, and those that the parser adds.
std::vector<Option> flags_of(const Command& command) {
  std::vector<Option> flags = command.options;
  std::erase_if(flags, [](const Option& option) { return !option.is_flag(); });
  std::istringstream lines(parse_command_line(Words{command.name, "--help"}).help);
  for (std::string line; std::getline(lines, line);) {
    if (!line.starts_with("  --")) continue;
    const std::string name = line.substr(2, line.find_first_of(" {", 2) - 2);
    if (std::ranges::count(flags, name, &Option::name) > 0) continue;
    const bool has_value = line.size() > name.size() + 3 && line[name.size() + 3] != ' ';
    flags.push_back({name, has_value ? Option::kValue : Option::kSwitch});
  }
  return flags;
}

std::vector<Command> every_command() {
  std::vector<Command> commands = all_commands();
  for (const Command& command : task_commands()) commands.push_back(command);
  return commands;
}

void expect_refusal(const Words& words, const std::string& cause) {
  try {
    parse_command_line(words);
    ADD_FAILURE() << PrintToString(words) << " is taken";
  } catch (const Error& error) {
    EXPECT_EQ(error.failure(), Failure::kUsage);
    EXPECT_THAT(error.what(), ContainsRegex(cause)) << PrintToString(words);
    EXPECT_THAT(error.remedy(), HasSubstr("unset")) << PrintToString(words);
  }
}

TEST(AnEmptyArgument, IsRefusedForEachPositional) {
  for (const Command& command : every_command()) {
    for (const Option& option : command.options) {
      if (option.is_flag()) continue;
      EXPECT_TRUE(parse_command_line(words_for(command, option.name, "x")).command);
      for (const char* blank : {"", " ", "\t\r"})
        expect_refusal(words_for(command, option.name, blank), "is empty|no command follows");
    }
  }
}

TEST(AnEmptyArgument, IsRefusedForEachFlag) {
  for (const Command& command : every_command()) {
    const Words words = words_for(command);
    const std::vector<Option> flags = flags_of(command);
    EXPECT_EQ(std::ranges::count(flags, "--config", &Option::name), 1);
    for (const Option& flag : flags) {
      const std::string is_empty = flag.name + " is empty";
      expect_refusal(followed_by(words, {flag.name + "=", "--json"}), is_empty);
      if (flag.kind == Option::kSwitch) continue;
      expect_refusal(followed_by(words, {flag.name + "= "}), is_empty);
      if (flag.kind == Option::kSwitchOrValue) continue;
      expect_refusal(followed_by(words, {flag.name, ""}), is_empty);
      if (flag.kind == Option::kOptionalValue) continue;
      expect_refusal(followed_by(words, {flag.name, "--json"}), flag.name + " has no value");
    }
  }
  expect_refusal({"--config", "", "status"}, "--config is empty");
  expect_refusal({"--config=", "status"}, "--config is empty");
}

TEST(AnEmptyArgument, IsLeftToTheTrainerAndAFlagMayStillBeAValue) {
  const Words trainer{"train", "", "--to=", "--config", "--json"};
  EXPECT_EQ(parse_command_line(followed_by({"watch", "run", "--"}, trainer)).arguments.rest(),
            trainer);
  EXPECT_EQ(parse_command_line(Words{"pull", "x", "--as=--json"}).arguments.value("--as"),
            "--json");
}

TEST(AnEmptyPathInATier, IsRefusedForEachLocation) {
  Sandbox site;
  site.stop_reason = "it should not have begun";
  for (const Command& command : all_commands()) {
    // The first two take a tier's top, and the others take no location.
    const Words exempt{"ls", "du", "schedule", "config", "bench"};
    if (std::ranges::count(exempt, command.name) > 0) continue;
    for (const Option& option : command.options) {
      if (option.name == "USER") continue;
      const bool is_place = option.name == "--to" || option.name == "--from";
      if (option.is_flag() ? !is_place : option.kind == Option::kRest) continue;
      for (const char* location : {"scratch:", "Scratch:/"}) {
        Words words = words_for(command, option.name, location);
        if (option.name == "DEST") words.emplace_back("--update");
        const CommandResult result = site.run(words);
        EXPECT_EQ(result.exit_code, 2) << PrintToString(words);
        EXPECT_THAT(result.err, HasSubstr("has an empty path")) << PrintToString(words);
      }
    }
  }
}

}  // namespace
}  // namespace stage
