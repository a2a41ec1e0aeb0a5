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

void examine_site(Checkup& checkup) {
  const Settings& settings = checkup.context().settings;
  checkup.note(settings.site + (settings.project.empty() ? "" : ", project " + settings.project));
  for (const std::string& warning : settings.warnings) checkup.fault(warning, "correct that file");
}

void examine_node(Checkup& checkup) {
  const Caller& caller = checkup.context().caller;
  const std::optional<std::string> job = caller.job();
  checkup.note(fmt::format("{}, Linux {}, {}, {}", host_name(), kernel_release(),
                           count_of(caller.allowance.cpus, "CPU"),
                           job ? "in the job " + *job : "outside a job"));
}

void examine_user(Checkup& checkup) {
  const Caller& caller = checkup.context().caller;
  std::vector<std::string> groups;
  for (const std::uint32_t group : caller.user.groups) groups.push_back(group_name(group));
  checkup.note(fmt::format("{}, umask {:03o}, in the groups {}", user_name(caller.user.id),
                           caller.umask, join_list(groups)));
}

void examine_engine(Checkup& checkup) {
  const Context& context = checkup.context();
  const std::string name(context.scheduler.engine().name());
  const bool is_chosen = context.settings.engine != "auto";
  checkup.note(name + (is_chosen ? ", as the settings say" : ""));
  if (kernel_has_lustre() && name == "uring") {
    checkup.fault("io_uring can hang on Lustre before 2.16", "set: engine: auto");
  } else if (kernel_has_lustre()) {
    checkup.note("io_uring is passed over, since this kernel has Lustre");
  } else if (name != "uring") {
    go_on_after(open_uring_engine, [&](const Error& error) { checkup.note(error.what()); });
  }
}

void examine_limits(Checkup& checkup) {
  const auto text = [](std::optional<std::chrono::seconds> limit) {
    return limit ? format_duration(*limit) : "unlimited";
  };
  const CpuTimeLimits cpu = cpu_time_limits();
  checkup.note(fmt::format("CPU time {} (hard: {})", text(cpu.soft), text(cpu.hard)));
  if (cpu.soft) checkup.note("a copy that needs more stops with exit 75; --via slurm avoids that");
  const std::size_t open_files = checkup.context().caller.allowance.open_files;
  if (open_files >= kEnoughOpenFiles) return checkup.note(count_of(open_files, "open file"));
  checkup.fault(fmt::format("only {} files may be open", open_files),
                fmt::format("raise `ulimit -Hn` to {} or more", kEnoughOpenFiles));
}

// Runs the command `words`, and notes the first `lines` of its output. Returns whether the program
// is installed.
bool examine_tool(Checkup& checkup, const std::vector<std::string>& words, std::size_t lines = 1) {
  Context& context = checkup.context();
  const ChildResult result =
      run_child(context.scheduler, words, context.caller.environment, kToolPatience);
  if (result.failure == kNotInstalled) return false;
  if (!result.succeeded()) {
    checkup.fault(words[0] + " " + result.describe_failure(),
                  "see why this fails: " + join_list(words, " "));
    return true;
  }
  std::vector<std::string> said = split(result.out + result.err, "\n");
  said.resize(std::min(said.size(), lines));
  for (const std::string& line : said) checkup.note(std::string(trim(line)));
  return true;
}

void examine_scheduler(Checkup& checkup) {
  if (!examine_tool(checkup, SlurmClient::version_command()) &&
      !examine_tool(checkup, {"qstat", "--version"}))
    checkup.note("neither Slurm nor PBS is installed");
}

void examine_tools(Checkup& checkup) {
  constexpr std::size_t kQuotaLines = 20;
  std::vector<std::string> absent;
  using Words = std::vector<std::string>;
  for (const Words& words :
       {Words{"lfs", "--version"}, Words{"rsync", "--version"}, Words{"ssh", "-V"},
        Words{"rclone", "--version", "--config=/dev/null"}}) {
    if (!examine_tool(checkup, words)) absent.push_back(words[0]);
  }
  if (!absent.empty()) checkup.note("not installed: " + join_list(absent));
  // The format of cinQuota is not documented. Its output is shown as it is, so that the user can
  // compare it with the tiers' quotas.
  examine_tool(checkup, {"cinQuota"}, kQuotaLines);
}

}  // namespace

void examine_machine(Checkup& checkup) {
  using Part = std::pair<const char*, void (*)(Checkup&)>;
  for (const Part& part :
       {Part{"site", examine_site}, Part{"node", examine_node}, Part{"user", examine_user},
        Part{"engine", examine_engine}, Part{"limits", examine_limits},
        Part{"scheduler", examine_scheduler}, Part{"tools", examine_tools}}) {
    checkup.look_at(part.first, "tell the site's support", [&] { part.second(checkup); });
  }
}

}  // namespace stage
