// The two backends that keep the schedule in a table of the user's: cron and Slurm's scrontab.

#include <optional>
#include <utility>

#include "core/base/text.h"
#include "daemon/schedule/backend.h"
#include "daemon/schedule/sweep_line.h"
#include "daemon/schedule/table_text.h"
#include "io/base/error.h"

namespace stage {
namespace {

constexpr const char* kCrontab = "crontab";
constexpr const char* kScrontab = "scrontab";
// Vixie cron and its descendants refuse a command of 1000 bytes, or silently cut it.
constexpr std::size_t kCommandMaxBytes = 990;

std::string describe_in_full(const ChildResult& result) {
  if (!result.failure.empty()) return result.failure;
  return "exited with " + std::to_string(result.exit_code) + ": " +
         join_list(split(result.err.empty() ? result.out : result.err, "\n"), "; ");
}

// The user's table of `crontab` or `scrontab`, in which at most one entry is ours. Every other line
// stays as it is, byte for byte.
class CronTable {
 public:
  // Reads the table. Throws unless the program lists it or says that there is none. If any failure
  // passed for an empty table, the next write would replace a full one.
  CronTable(HostShell& shell, std::string program)
      : shell_(shell),
        program_(std::move(program)),
        lines_(read()),
        others_(lines_),
        entry_(take_entry(others_, marks_of_sweep_line(shell.context))) {}

  EntryState state() const {
    if (!entry_) return EntryState::kMissing;
    return trim(*entry_).starts_with('#') ? EntryState::kDisabled : EntryState::kActive;
  }

  // Returns the last of the user's lines that sets the variable `name`.
  std::optional<std::string> assignment_of(std::string_view name) const {
    std::optional<std::string> last;
    for (const std::string& line : others_) {
      if (assigns(line, name)) last = line;
    }
    return last;
  }

  // Replaces our entry with `lines` at the table's end: the entry, and its assignments or options.
  void put(const std::vector<std::string>& lines) const { write(with_block(others_, lines)); }

  // Removes our entry, and returns whether it was there.
  bool remove() const {
    write(others_);
    return entry_.has_value();
  }

 private:
  ChildResult run(const std::string& option, std::string_view input = {}) const {
    return program_ == kScrontab ? shell_.slurm().scrontab(option, input)
                                 : shell_.run(program_ + " " + option, input);
  }

  Error error(const std::string& what, const std::string& remedy) const {
    return {Failure::kIo, "on " + shell_.name() + ", " + program_ + " " + what, remedy};
  }

  std::vector<std::string> read() const {
    const ChildResult listed = run("-l");
    if (listed.succeeded() && listed.out.find('\0') == std::string::npos)
      return table_lines(as_stored(listed.out));
    const std::vector<std::string> said = split(listed.out + listed.err, "\n");
    if (listed.exit_code == 1 && said.size() == 1 &&
        said[0].find("no crontab for ") != std::string::npos)
      return {};
    throw error(
        (listed.failure.empty() ? "-l " : "") + describe_in_full(listed),
        "choose another scheduler with --with, or another host with --via; nothing was changed");
  }

  // Debian's crontab lists a carriage return as \r, just as it lists those two characters. It shows
  // the stored bytes only to an editor.
  std::string as_stored(const std::string& listed) const {
    if (program_ != kCrontab || listed.find("\\r") == std::string::npos) return listed;
    ChildResult shown = shell_.run("VISUAL=cat EDITOR=cat crontab -e");
    if (replace_all(shown.out, "\r", "\\r") == replace_all(listed, "\r", "\\r")) return shown.out;
    throw error("shows a \\r in your table that stage cannot safely write back",
                "choose another scheduler with --with; nothing was changed");
  }

  void write(const std::vector<std::string>& lines) const {
    if (lines == lines_) return;  // At each write, scrontab submits every entry anew.
    const ChildResult result = lines.empty() ? run("-r") : run("-", join_list(lines, "\n") + "\n");
    if (result.succeeded() && read() == lines) return;
    // The last line that scrontab prints has the cause.
    const std::vector<std::string> said = split(result.err.empty() ? result.out : result.err, "\n");
    throw Error(
        Failure::kIo, said.empty() ? "it " + result.describe_failure() : said.back(),
        "check the table with `" + program_ + " -l`, or choose another scheduler with --with")
        .as_cause_of("on " + shell_.name() + ", " + program_ + " did not store the new table")
        .with_detail("it " + describe_in_full(result));
  }

  HostShell& shell_;
  const std::string program_;
  const std::vector<std::string> lines_;  // The table as it was read.
  std::vector<std::string> others_;       // The same without our lines.
  const std::optional<std::string> entry_;
};

void install_in_cron(HostShell& shell, const Schedule& schedule) {
  if (schedule.command.size() > kCommandMaxBytes) {
    throw Error(Failure::kUsage,
                "the sweep's command is longer than the " + std::to_string(kCommandMaxBytes) +
                    " bytes that cron takes",
                "use --with scrontab or --with job, or shorten the command's paths with links")
        .with_detail("the command is: " + schedule.command);
  }
  const CronTable table(shell, kCrontab);
  std::vector<std::string> lines{schedule.at.cron_fields() + " " + schedule.command};
  // An assignment holds for all entries below it, so the user's value is restored after our entry.
  const auto surround = [&](const std::string& ours, const std::string& theirs) {
    lines.insert(lines.begin(), ours);
    lines.push_back(theirs);
  };
  if (const std::optional<std::string> theirs = table.assignment_of("SHELL"))
    surround("SHELL=/bin/sh", *theirs);
  if (!schedule.mail.empty()) {
    surround("MAILTO=" + schedule.mail,
             table.assignment_of("MAILTO").value_or("MAILTO=" + shell.first_line_of("id -un")));
    if (!shell.run("test -x /usr/sbin/sendmail").succeeded()) {
      shell.context.reporter.warn("cron may send no mail: " + shell.name() +
                                  " has no /usr/sbin/sendmail");
    }
  }
  table.put(lines);
}

void install_in_scrontab(HostShell& shell, const Schedule& schedule) {
  CronTable(shell, kScrontab)
      .put({"#SCRON " + join_list(sweep_job_options(shell.context, schedule), " "),
            schedule.at.cron_fields() + " " + schedule.command});
}

}  // namespace

ScheduleBackend cron_backend() {
  return {.name = "cron",
          .is_per_node = true,
          .state = [](HostShell& shell) { return CronTable(shell, kCrontab).state(); },
          .install = install_in_cron,
          .remove = [](HostShell& shell) { return CronTable(shell, kCrontab).remove(); }};
}

ScheduleBackend scrontab_backend() {
  return {.name = "scrontab",
          .state = [](HostShell& shell) { return CronTable(shell, kScrontab).state(); },
          .install = install_in_scrontab,
          .remove = [](HostShell& shell) { return CronTable(shell, kScrontab).remove(); }};
}

}  // namespace stage
