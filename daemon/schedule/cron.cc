#include "daemon/schedule/table.h"
#include "daemon/schedule/way.h"
#include "io/base/error.h"

namespace stage {
namespace {

constexpr const char* kCrontab = "crontab";
// Vixie cron and its heirs refuse a command of 1000 bytes, or silently cut it.
constexpr std::size_t kCommandMaxBytes = 990;

void install_in_cron(Node& node, const Schedule& schedule) {
  if (schedule.command.size() > kCommandMaxBytes) {
    throw Error(Failure::kUsage,
                "cron takes " + std::to_string(kCommandMaxBytes) +
                    " bytes, and this command is longer: " + schedule.command,
                "shorten its paths with links, or use --with scrontab or --with job");
  }
  Table table(node, kCrontab);
  std::vector<std::string> lines{schedule.at.cron_fields() + " " + schedule.command};
  // An assignment holds for all entries below it, so it is taken back after ours.
  const auto surround = [&](const std::string& ours, const std::string& theirs) {
    lines.insert(lines.begin(), ours);
    lines.push_back(theirs);
  };
  if (const std::optional<std::string> shell = table.assignment_of("SHELL")) {
    surround("SHELL=/bin/sh", *shell);
  }
  if (!schedule.mail.empty()) {
    surround("MAILTO=" + schedule.mail,
             table.assignment_of("MAILTO").value_or("MAILTO=" + node.ask("id -un")));
    if (!node.run("test -x /usr/sbin/sendmail").succeeded()) {
      node.context.reporter.warn("cron may send no mail: " + node.name() +
                                 " has no /usr/sbin/sendmail");
    }
  }
  table.put(lines);
}

}  // namespace

Way cron_way() {
  return {.name = "cron",
          .is_of_one_node = true,
          .check = [](Node& node) { const Table listed(node, kCrontab); },
          .install = install_in_cron,
          .look = [](Node& node) { return Table(node, kCrontab).presence(); },
          .remove = [](Node& node) { return Table(node, kCrontab).take_out(); }};
}

}  // namespace stage
