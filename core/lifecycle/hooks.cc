#include "core/lifecycle/hooks.h"

#include "core/base/escape.h"
#include "core/base/text.h"
#include "core/base/units.h"
#include "io/process/child_process.h"

namespace stage {
namespace {

constexpr std::size_t kHookOutputMaxBytes = 16 << 10;
constexpr std::size_t kMessageMaxBytes = 16 << 10;
constexpr std::chrono::seconds kNotifyTimeLimit{60};

}  // namespace

void run_hook(Context& context, const std::string& name, const std::string& command,
              const Environment& variables, std::chrono::seconds time_limit) {
  Environment environment = variables;
  environment.insert(context.caller.environment.begin(), context.caller.environment.end());
  ChildProcess child(context.scheduler, {"/bin/sh", "-c", command}, environment,
                     {.umask = context.caller.umask});
  std::string output;
  const auto keep = [&](std::string_view text) {
    append_to_tail(output, text, kHookOutputMaxBytes);
  };
  const Instant deadline = Scheduler::now() + time_limit;
  std::string failure;
  try {
    if (!child.follow({.on_out = keep, .on_err = keep, .is_done = [&] {
                         return Scheduler::now() > deadline;
                       }})) {
      failure = "was stopped after " + format_duration(time_limit);
    } else if (child.exit_status() != 0) {
      failure = child.failure().empty() ? "exited with " + std::to_string(child.exit_status())
                                        : child.failure();
    }
  } catch (const Error& error) {
    failure = std::string("was stopped: ") + error.what();
  }
  for (const std::string& line : split(output, "\r\n")) context.reporter.note(line);
  if (!failure.empty()) context.reporter.warn(name + " " + failure);
}

void notify(Context& context, const std::string& command, const std::string& event,
            const Error& failure, const std::string& path) {
  if (command.empty() || context.dry_run || failure.failure() == Failure::kStopped) return;
  run_hook(context, "the notify command", command,
           {{"STAGE_EVENT", event},
            {"STAGE_MESSAGE", printable(with_remedy(failure).substr(0, kMessageMaxBytes))},
            {"STAGE_PATH", path}},
           kNotifyTimeLimit);
}

}  // namespace stage
