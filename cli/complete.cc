// The completion scripts in packaging/ call this hidden command, so that they need not know any
// command or flag.

#include <algorithm>
#include <set>

#include "cli/parse.h"
#include "core/base/escape.h"
#include "core/base/text.h"
#include "core/commands/suggestions.h"
#include "core/items/tags.h"

namespace stage {
namespace {

using Words = std::vector<std::string>;

Words values_for(Context& context, const Option& option, const std::string& start) {
  const bool takes_tier = option.value_name == "WHERE" || option.name == "TIER";
  const bool has_choices = option.value_name.find('|') != std::string::npos;
  Words values;
  if (takes_tier) {
    for (const Tier& tier : context.settings.tiers) values.push_back(tier.name);
  }
  for (const std::string& choice : has_choices ? split(option.value_name, "|") : Words()) {
    if (choice != "HOST") {
      values.push_back(choice);
      continue;
    }
    for (const Remote& remote : context.settings.remotes) values.push_back(remote.name);
  }
  if (option.value_name == "TAG") {
    context.best_effort([&] {
      for (const TagMove& tag : all_tags(context)) values.push_back(tag.tag);
    });
  }
  const bool is_begun = start.find_first_of("/:") != std::string::npos;
  if (!option.takes_location() || (takes_tier && !is_begun)) return values;
  return locations_like(context, start);
}

// Returns the completions for the partial word `start`, which follows the words `before`.
Words candidates(Context& context, std::span<const std::string> before, const std::string& start) {
  const std::vector<Command> commands = all_commands();
  const std::vector<Option> options = options_for(commands, before);
  const auto flag_named = [&](const std::string& name) -> const Option* {
    const auto found = std::ranges::find(options, name, &Option::name);
    return found != options.end() && found->needs_value() ? &*found : nullptr;
  };
  if (const Option* flag = before.empty() ? nullptr : flag_named(before.back()))
    return values_for(context, *flag, start);

  Words words;
  const std::size_t equals = start.find('=');
  if (const Option* flag = equals == start.npos ? nullptr : flag_named(start.substr(0, equals))) {
    for (const std::string& value : values_for(context, *flag, start.substr(equals + 1)))
      words.push_back(flag->name + "=" + value);
  } else if (start.starts_with('-')) {
    words.emplace_back("--help");
    for (const Option& option : options) {
      if (option.is_flag() && !option.help.empty()) words.push_back(option.name);
    }
  } else if (command_among(commands, before) == nullptr) {
    for (const Command& command : commands) words.push_back(command.name);
  } else if (const auto positional = std::ranges::find(options, false, &Option::is_flag);
             positional != options.end()) {
    words = values_for(context, *positional, start);
  }
  return words;
}

// The arguments are the command line up to the cursor, beginning with the program's name.
void run_complete(const Invocation& invocation) {
  const std::span<const std::string> words = invocation.arguments.rest();
  if (words.size() < 2) return;
  const std::span<const std::string> before = words.subspan(1, words.size() - 2);
  if (std::ranges::count(before, "--") > 0) return;
  const Words found = candidates(invocation.context, before, words.back());
  std::string text;
  for (const std::string& word : std::set(found.begin(), found.end())) {
    if (word.starts_with(words.back()) && printable(word) == word) text += word + "\n";
  }
  invocation.out.write(text);
}

}  // namespace

Command complete_command() {
  return {.name = "complete",
          .options = {{"WORDS", Option::kRest}},
          .run = run_complete,
          .via = Command::Via::kNone};
}

}  // namespace stage
