#include "daemon/schedule/table.h"

#include <algorithm>
#include <utility>

#include "core/settings/text.h"
#include "daemon/schedule/line.h"
#include "io/error.h"

namespace stage {
namespace {

constexpr const char* kBegin = "# stage: the nightly sweep, which `stage schedule` looks after";
constexpr const char* kEnd = "# stage: end";
constexpr std::string_view kDisabled = "#DISABLED: ";  // By scancel.

// Keeps the empty ones.
std::vector<std::string> lines_of(std::string_view text) {
  std::vector<std::string> lines;
  while (!text.empty()) {
    lines.emplace_back(text.substr(0, text.find('\n')));
    text.remove_prefix(std::min(text.size(), lines.back().size() + 1));
  }
  return lines;
}

bool assigns(std::string_view line, std::string_view name) {
  const std::size_t equals = line.find('=');
  return equals != line.npos && trim(line.substr(0, equals)) == name;
}

bool is_trimming(std::string_view line) {
  if (line.starts_with(kDisabled)) line.remove_prefix(kDisabled.size());
  return line.starts_with("#SCRON ") || assigns(line, "MAILTO") || assigns(line, "SHELL");
}

// The entry at `index`, with the block around it. If the user has put a line of their own into the
// block, it may rest on the others, so then they stay.
std::pair<std::size_t, std::size_t> extent_of(const std::vector<std::string>& lines,
                                              std::size_t index) {
  std::size_t first = index;
  std::size_t last = index;
  while (first > 0 && is_trimming(lines[first - 1])) --first;
  while (last + 1 < lines.size() && is_trimming(lines[last + 1])) ++last;
  const bool is_intact =
      first > 0 && lines[first - 1] == kBegin && last + 1 < lines.size() && lines[last + 1] == kEnd;
  return is_intact ? std::pair(first - 1, last + 2) : std::pair(index, index + 1);
}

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
    return lines_of(as_stored(node, program, listed.out));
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
    : node_(node), program_(std::move(program)), lines_(list(node, program_)), others_(lines_) {
  const std::vector<std::string> marks = marks_of_sweep_line(node.context);
  const auto is_ours = [&](const std::string& line) {
    return std::ranges::all_of(
        marks, [&](const std::string& mark) { return line.find(mark) != line.npos; });
  };
  for (auto ours = std::ranges::find_if(others_, is_ours); ours != others_.end();
       ours = std::ranges::find_if(others_, is_ours)) {
    entry_ = *ours;
    const auto [begin, end] = extent_of(others_, ours - others_.begin());
    others_.erase(others_.begin() + static_cast<std::ptrdiff_t>(begin),
                  others_.begin() + static_cast<std::ptrdiff_t>(end));
  }
}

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

void Table::put(const std::vector<std::string>& lines) {
  std::vector<std::string> all = others_;
  all.emplace_back(kBegin);
  all.insert(all.end(), lines.begin(), lines.end());
  all.emplace_back(kEnd);
  write(all);
}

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
