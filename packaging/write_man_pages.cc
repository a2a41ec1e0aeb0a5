// Writes the man pages from the same descriptions as --help. Usage: write_man_pages FOLDER

#include <fmt/format.h>

#include <fstream>
#include <iostream>

#include "cli/help.h"
#include "cli/via.h"
#include "core/base/exit_code.h"
#include "core/base/text.h"

namespace stage {
namespace {

std::string roff(const std::string& text) {
  return "\\&" + replace_all(replace_all(replace_all(text, "\\", "\\e"), "-", "\\-"), "'", "\\(aq");
}

std::string entry(const std::string& term, const std::string& text) {
  return fmt::format(".TP\n\\fB{}\\fR\n{}\n", roff(term), roff(text));
}

std::string entries(const std::vector<Option>& options) {
  std::string text;
  for (const Option& option : options) {
    if (option.help.empty()) continue;
    text += entry(term_of(option), option.help);
  }
  return text;
}

std::string page(const std::string& name, const std::string& summary, const std::string& usage,
                 const std::string& body, const std::string& example, const std::string& see) {
  return fmt::format(
      ".TH {0} 1 \"\" \"stage " STAGE_VERSION
      "\"\n.nh\n.ad l\n.SH NAME\n{0} \\- {1}\n.SH SYNOPSIS\n{2}\n{3}.SH EXAMPLE\n{4}\n"
      ".SH SEE ALSO\n{5}\n",
      name, summary, roff(usage), body, roff(example), roff(see));
}

std::string page_of(const Command& command) {
  return page("stage-" + command.name, command.summary, synopsis_of(command),
              ".SH DESCRIPTION\n" + roff(command.about) + "\n.SH OPTIONS\n" +
                  entries(command.options) + entries(via_options(command)) +
                  entries(common_options()),
              command.example,
              "stage(1), and share/doc/stage/docs/reference/commands.md beside the program");
}

std::string main_page() {
  std::string body = ".SH COMMANDS\n";
  for (const CommandGroup& group : command_groups()) {
    body += ".SS " + group.task + "\n";
    for (const Command& command : group.commands) body += entry(command.name, command.summary);
  }
  body += ".SH OPTIONS\n" + entries(common_options()) + entries(via_options({}));
  body += ".SH EXIT STATUS\n" + entry("0", "Done");
  using Meaning = std::pair<Failure, const char*>;
  for (const auto& [failure, meaning] :
       {Meaning{Failure::kIo, "I/O or other failure"},
        Meaning{Failure::kUsage, "Wrong usage or settings, or an ambiguous choice"},
        Meaning{Failure::kNotFound, "Not found, or no checkpoint yet"},
        Meaning{Failure::kDamaged, "The source or the copy is damaged, unfinished, or changed"},
        Meaning{Failure::kNoRoom, "No room: disk, quota or budget"},
        Meaning{Failure::kDenied, "Permission denied"},
        Meaning{Failure::kStopped, "Stopped early; run it again to resume"}}) {
    body += entry(std::to_string(exit_code_of(failure)), meaning);
  }
  return page("stage", kSummary, "stage COMMAND [OPTIONS] [ARGUMENTS]", body, kExample,
              "stage-COMMAND(1) for each command, and the manual in share/doc/stage beside the "
              "program");
}

bool write_page(const std::string& path, const std::string& text) {
  if (std::ofstream(path) << text << std::flush) return true;
  std::cerr << "cannot write " << path << '\n';
  return false;
}

}  // namespace
}  // namespace stage

int main(int count, char** words) {
  if (count != 2) return 2;
  const std::string folder = words[1];
  for (const stage::Command& command : stage::all_commands()) {
    if (!stage::write_page(folder + "/stage-" + command.name + ".1", stage::page_of(command)))
      return 1;
  }
  return stage::write_page(folder + "/stage.1", stage::main_page()) ? 0 : 1;
}
