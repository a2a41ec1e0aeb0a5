// Keeps --help and docs/reference/commands.md in step.

#include <gmock/gmock.h>

#include <set>
#include <sstream>
#include <utility>

#include "cli/command.h"
#include "support/sandbox.h"

namespace stage {
namespace {

using ::testing::HasSubstr;
using ::testing::IsSubsetOf;

using Flags = std::set<std::string>;

Flags flags_in(const std::string& text) {
  constexpr const char* kLetters = "abcdefghijklmnopqrstuvwxyz0123456789-";
  Flags flags;
  for (std::size_t at = text.find("--"); at != std::string::npos; at = text.find("--", at)) {
    const std::size_t start = std::exchange(at, text.find_first_not_of(kLetters, at));
    const std::string word = text.substr(start, at - start);
    if (word.size() > 2 && word[2] != '-') flags.insert(word);
  }
  return flags;
}

class Manual : public ::testing::Test {
 protected:
  // The flags that the help declares, as opposed to those that it mentions.
  Flags declared_by(const std::vector<std::string>& arguments) {
    const CommandResult help = site.run(arguments);
    EXPECT_EQ(help.exit_code, 0);
    Flags flags;
    std::istringstream lines(help.out);
    for (std::string word, rest; lines >> word && std::getline(lines, rest);) {
      if (word.starts_with('-') && word.ends_with(',')) std::istringstream(rest) >> word;
      if (word.starts_with("--")) flags.merge(flags_in(word));
    }
    return flags;
  }

  Sandbox site;
  const std::string page = get_file(STAGE_SOURCE_DIR "/docs/reference/commands.md");
};

TEST_F(Manual, AndTheHelpHaveTheSameFlags) {
  Flags declared = declared_by({"--help"});
  for (const Command& command : all_commands())
    declared.merge(declared_by({command.name, "--help"}));
  Flags documented = flags_in(page);
  for (Flags* flags : {&declared, &documented}) flags->insert({"--help", "--version"});
  for (const std::string& flag : declared)
    EXPECT_TRUE(documented.contains(flag)) << flag << " is not in the manual";
  for (const std::string& flag : documented)
    EXPECT_TRUE(declared.contains(flag)) << flag << " is not in the help";
}

TEST_F(Manual, AMisspeltCommandGetsTheNearest) {
  const CommandResult result = site.run({"promot", "x"});
  EXPECT_EQ(result.exit_code, 2);
  EXPECT_THAT(result.err, HasSubstr("there is no command 'promot'"));
  EXPECT_THAT(result.err, HasSubstr("'promote'"));
}

TEST_F(Manual, ListsEachCommandAndShowsItOnlyWithFlagsThatItTakes) {
  for (const Command& command : all_commands()) {
    SCOPED_TRACE(command.name);
    EXPECT_THAT(site.run({"--help"}).out, HasSubstr("  " + command.name + " "));
    EXPECT_NE(page.find("`" + command.name + "`"), std::string::npos);
    Flags shown = flags_in(command.example);
    if (const std::size_t start = page.find("```\nstage " + command.name + " ");
        start != std::string::npos) {
      shown.merge(flags_in(page.substr(start, page.find("\n```", start) - start)));
    }
    EXPECT_THAT(shown, IsSubsetOf(declared_by({command.name, "--help"})));
  }
}

}  // namespace
}  // namespace stage
