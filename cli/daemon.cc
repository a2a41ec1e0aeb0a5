#include "cli/command.h"
#include "cli/console.h"
#include "core/base/units.h"
#include "core/records/record_file.h"
#include "core/tiers/read_settings.h"
#include "daemon/service/service.h"
#include "io/process/process.h"

namespace stage {
namespace {

constexpr std::chrono::seconds kUsualDaemonInterval{15};
constexpr std::chrono::days kUsualSweepInterval{1};
constexpr std::uint64_t kUsualLogBytes = 8 << 20;
constexpr std::uint64_t kLeastLogBytes = 4 << 10;

void open_log(const Invocation& invocation) {
  Context& context = invocation.context;
  const std::optional<std::string> size = invocation.arguments.value("--log-size");
  const std::uint64_t max_bytes = size ? parse_size(*size) : kUsualLogBytes;
  if (max_bytes < kLeastLogBytes)
    throw Error(Failure::kUsage, "--log-size must be at least 4K", "give a unit, as in 8M");
  const std::optional<std::string> named = invocation.arguments.value("--log-file");
  context.update_records("open the log", [&] {
    invocation.console.also_log_to(
        named ? rotating_file(context.caller.absolute(*named), 0666 & ~context.caller.umask,
                              max_bytes)
              : rotating_file(UserState(context, "log").make().path_of("daemon.log"), 0600,
                              max_bytes));
  });
}

void run_daemon(const Invocation& invocation) {
  const Arguments& arguments = invocation.arguments;
  Context& context = invocation.context;
  const ServiceRequest request{
      .interval = arguments.duration("--interval").value_or(kUsualDaemonInterval),
      .sweep_every = arguments.duration("--sweep-every").value_or(kUsualSweepInterval),
      .deletes_at_once = arguments.has("--now"),
      .read_settings =
          [&] {
            std::map<std::string, std::string> flags;
            for (const SettingInForce& setting : context.settings.in_force) {
              if (const auto typed = arguments.value(setting.origin)) flags[setting.key] = *typed;
            }
            return read_settings(context.caller, arguments.value("--config"), flags);
          },
      .start_afresh = [&] { invocation.console.forget_warnings(); }};
  open_log(invocation);
  catch_hangups();
  context.reporter.note("started");
  try {
    serve(context, request);
  } catch (const Error& error) {
    // A stop by a signal is a success. A stop at the limit on CPU time is a failure, so that the
    // service manager restarts the daemon.
    if (error.failure() != Failure::kStopped || !was_signalled_to_stop()) throw;
  }
  context.reporter.note("stopped");
}

}  // namespace

Command daemon_command() {
  return {
      "daemon",
      "Watch all tracked runs and sweep, as a service",
      "Does the work of 'watch' for every tracked path, and sweeps once a day, until it is "
      "stopped. It stays in the foreground. On a cluster, 'stage schedule' is usually the better "
      "choice.",
      "stage daemon --sweep-every 12h",
      with_reading_options(
          {{"--interval", Option::kValue, "DURATION",
            "How often to look for new checkpoints (default: 15s)"},
           {"--sweep-every", Option::kValue, "DURATION", "How often to sweep (default: 1d)"},
           {"--now", Option::kSwitch, "",
            "Delete the copies that the rules drop at once, without the trash"},
           {"--log-size", Option::kValue, "SIZE", "Rotate the log at this size (default: 8M)"}}),
      run_daemon,
      Command::Via::kNone};
}

}  // namespace stage
