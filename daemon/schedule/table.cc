#include "daemon/schedule/table.h"

#include <utility>

#include "core/base/text.h"
#include "daemon/schedule/line.h"
#include "daemon/schedule/table_text.h"
#include "io/base/error.h"

namespace stage {
namespace {

std::string all_said(const ChildResult& result) {
  if (!result.failure.empty()) return result.failure;
  return "exited with " + std::to_string(result.exit_code) + ": " +
         join_list(split(result.err.empty() ? result.out : result.err, "\n"), "; ");
}

// Debian's crontab lists a carriage return as \r. Only an editor is shown which of them is meant.
std::string as_stored(Node& node, const std::string& program, const std::string& listed) {
  if (program != "crontab" || listed.find("\\r") == std::string::npos) return listed;
  ChildResult shown = node.run("VISUAL=cat EDITOR=cat crontab -e");
  if (replace_all(shown.out, "\r", "\\r") == replace_all(listed, "\r", "\\r")) return shown.out;
  throw Error(Failure::kIo,
              "on " + node.name() + ", crontab lists one table and edits another, at a \\r",
              "nothing was changed there; choose another way with --with");
}

std::vector<std::string> list(Node& node, const std::string& program) {
  const ChildResult listed = node.run(program + " -l");
  if (listed.succeeded() && listed.out.find('\0') == std::string::npos) {
    return table_lines(as_stored(node, program, listed.out));
  }
  const std::vector<std::string> said = split(listed.out + listed.err, "\n");
  if (listed.exit_code == 1 && said.size() == 1 &&
      said[0].find("no crontab for ") != said[0].npos) {
    return {};
  }
  throw Error(Failure::kIo,
              "on " + node.name() + ", " + program + (listed.failure.empty() ? " -l " : " ") +
                  all_said(listed),
              "nothing was changed there; choose another way with --with, or a host with --via");
}

}  // namespace

Table::Table(Node& node, std::string program)
    : node_(node),
      program_(std::move(program)),
      lines_(list(node, program_)),
      others_(lines_),
      entry_(take_entry(others_, marks_of_sweep_line(node.context))) {}

Presence Table::presence() const {
  if (!entry_) return Presence::kMissing;
  return trim(*entry_).starts_with('#') ? Presence::kDisabled : Presence::kActive;
}

std::optional<std::string> Table::assignment_of(std::string_view name) const {
  std::optional<std::string> last;
  for (const std::string& line : others_) {
    if (assigns(line, name)) last = line;
  }
  return last;
}

void Table::put(const std::vector<std::string>& lines) { write(with_block(others_, lines)); }

bool Table::take_out() {
  write(others_);
  return entry_.has_value();
}

void Table::write(const std::vector<std::string>& lines) {
  if (lines == lines_) return;  // scrontab would submit every entry anew.
  const ChildResult result = lines.empty()
                                 ? node_.run(program_ + " -r")
                                 : node_.run(program_ + " -", join_list(lines, "\n") + "\n");
  if (!result.succeeded() || list(node_, program_) != lines) {
    throw Error(
        Failure::kIo,
        "on " + node_.name() + ", " + program_ + " did not take the table: it " + all_said(result),
        "see what it holds with `" + program_ + " -l`, or choose another way with --with");
  }
}

}  // namespace stage
