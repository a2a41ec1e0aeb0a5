#include <fmt/format.h>

#include "core/base/escape.h"
#include "core/base/text.h"
#include "core/base/units.h"
#include "core/doctor/checkup.h"
#include "core/slurm/slurm.h"
#include "io/base/error.h"
#include "io/base/mounts.h"
#include "io/process/child.h"
#include "io/process/process.h"
#include "io/process/process_token.h"

namespace stage {
namespace {

constexpr std::size_t kEnoughOpenFiles = 256;
constexpr std::chrono::seconds kToolPatience{10};

void examine_site(DoctorReport& report) {
  const Settings& settings = report.context().settings;
  report.note(settings.site + (settings.project.empty() ? "" : ", project " + settings.project));
  for (const std::string& warning : settings.warnings)
    report.fault(warning, "correct the settings file");
}

void examine_node(DoctorReport& report) {
  const Caller& caller = report.context().caller;
  const std::optional<std::string> job = caller.job();
  report.note(fmt::format("{}, Linux {}, {}, {}", host_name(), kernel_release(),
                          count_of(caller.limits.cpus, "CPU"),
                          job ? "in job " + *job : "outside a job"));
}

void examine_user(DoctorReport& report) {
  const Caller& caller = report.context().caller;
  std::vector<std::string> groups;
  for (const std::uint32_t group : caller.user.groups) groups.push_back(group_name(group));
  report.note(fmt::format("{}, umask {:03o}, in the groups {}", user_name(caller.user.id),
                          caller.umask, join_list(groups)));
}

void examine_engine(DoctorReport& report) {
  const Context& context = report.context();
  const std::string name(context.scheduler.engine().name());
  const bool is_chosen = context.settings.engine != "auto";
  report.note(name + (is_chosen ? ", as the settings say" : ""));
  if (kernel_has_lustre() && name == "uring") {
    report.fault("io_uring can hang on Lustre before 2.16", "change the setting 'engine' to auto");
  } else if (kernel_has_lustre()) {
    report.note("io_uring is not used, because it can hang on Lustre");
  } else if (name != "uring") {
    go_on_after(open_uring_engine, [&](const Error& error) { report.note(error.what()); });
  }
}

void examine_limits(DoctorReport& report) {
  const auto text = [](std::optional<std::chrono::seconds> limit) {
    return limit ? format_duration(*limit) : "unlimited";
  };
  const CpuTimeLimits cpu = cpu_time_limits();
  report.note(fmt::format("CPU time {} (hard: {})", text(cpu.soft), text(cpu.hard)));
  if (cpu.soft)
    report.note(
        "a copy that reaches this limit stops with exit code 75; --via slurm avoids the limit");
  const std::size_t open_files = report.context().caller.limits.open_files;
  if (open_files >= kEnoughOpenFiles)
    return report.note("up to " + count_of(open_files, "open file"));
  report.fault(fmt::format("only {} files may be open", open_files),
               fmt::format("raise `ulimit -Hn` to {} or more", kEnoughOpenFiles));
}

// Runs the command `words`, and notes the first `lines` of its output. Returns whether the program
// is installed.
bool examine_tool(DoctorReport& report, const std::vector<std::string>& words,
                  std::size_t lines = 1) {
  Context& context = report.context();
  const ChildResult result =
      run_child(context.scheduler, words, context.caller.environment, kToolPatience);
  if (result.failure == kNotInstalled) return false;
  if (!result.succeeded()) {
    report.fault(
        words[0] + " " + result.describe_failure(),
        "if you need that program on this machine, see why it fails: " + join_list(words, " "));
    return true;
  }
  std::vector<std::string> said = split(result.out + result.err, "\n");
  said.resize(std::min(said.size(), lines));
  for (const std::string& line : said) report.note(std::string(trim(line)));
  return true;
}

void examine_scheduler(DoctorReport& report) {
  if (!examine_tool(report, SlurmClient::version_command()) &&
      !examine_tool(report, {"qstat", "--version"}))
    report.note("neither Slurm nor PBS is installed");
}

void examine_tools(DoctorReport& report) {
  constexpr std::size_t kQuotaLines = 20;
  std::vector<std::string> absent;
  using Words = std::vector<std::string>;
  for (const Words& words :
       {Words{"lfs", "--version"}, Words{"rsync", "--version"}, Words{"ssh", "-V"},
        Words{"rclone", "--version", "--config=/dev/null"}}) {
    if (!examine_tool(report, words)) absent.push_back(words[0]);
  }
  if (!absent.empty()) report.note("not installed: " + join_list(absent));
  // The format of cinQuota is not documented. Its output is shown as it is, so that the user can
  // compare it with the tiers' quotas.
  examine_tool(report, {"cinQuota"}, kQuotaLines);
}

}  // namespace

void examine_machine(DoctorReport& report) {
  using Part = std::pair<const char*, void (*)(DoctorReport&)>;
  for (const Part& part :
       {Part{"site", examine_site}, Part{"node", examine_node}, Part{"user", examine_user},
        Part{"engine", examine_engine}, Part{"limits", examine_limits},
        Part{"scheduler", examine_scheduler}, Part{"tools", examine_tools}}) {
    report.look_at(part.first, "tell the site's support", [&] { part.second(report); });
  }
}

}  // namespace stage
