#include "daemon/schedule/scheduled_sweep.h"

#include "core/base/exit_code.h"
#include "core/lifecycle/hooks.h"
#include "core/records/cluster.h"
#include "daemon/schedule/backend.h"
#include "daemon/schedule/record.h"
#include "io/base/error.h"
#include "io/process/child_process.h"

namespace stage {
namespace {

// This gives five hours of CPU time where the limit is ten minutes. The rest waits a day.
constexpr unsigned kMaxSweepProcesses = 30;
constexpr std::size_t kSweepOutputMaxBytes = 256 << 10;

// How one process of the sweep ended, and the end of what it printed.
struct SweepProcessResult {
  int exit_code = 0;
  std::string out;
  std::string err;
  bool was_signalled = false;
  std::string unreported;  // A failure that the sweep itself could not tell of.
  std::string remedy = "run `stage sweep` by hand";  // What to do about that failure.

  // A sweep that someone stopped by a signal must stay stopped.
  bool ran_out_of_cpu_time() const {
    return exit_code == exit_code_of(Failure::kStopped) && !was_signalled &&
           err.find("stopped early: the limit on CPU time") != std::string::npos;
  }
};

SweepProcessResult run_sweep_process(Context& context, const std::vector<std::string>& words) {
  context.scheduler.check_stop();
  SweepProcessResult result;
  ChildProcess sweep(context.scheduler, words, context.caller.environment,
                     ChildProcess::Options::relayed(context.caller.umask));
  const auto tail_in = [](std::string& tail) {
    return [&tail](std::string_view text) { append_to_tail(tail, text, kSweepOutputMaxBytes); };
  };
  const auto on_signal = [&](int /*signal*/) {
    result.was_signalled = true;
    sweep.terminate();
  };
  sweep.follow({tail_in(result.out), tail_in(result.err), on_signal});
  result.exit_code = sweep.exit_status();
  if (!sweep.failure().empty()) result.unreported = "the sweep " + sweep.failure();
  return result;
}

}  // namespace

int run_scheduled_sweep(Context& context, const std::string& place, std::vector<std::string> words,
                        Output& out, Output& err) {
  std::optional<Schedule> retired;  // If its record cannot be read, it is safer to sweep.
  go_on_after([&] { retired = read_retired(context, place); },
              [&](const Error& error) { context.reporter.warn(error.what()); });
  if (retired) {
    HostShell shell(context, "");
    find_backend(retired->way).remove(shell);
    forget_retired(context, place);
    return 0;
  }
  words.insert(words.begin(), context.caller.program);
  SweepOutcome record{.start = context.caller.now()};
  SweepProcessResult last;
  do {
    last = run_sweep_process(context, words);
  } while (++record.rounds < kMaxSweepProcesses && last.ran_out_of_cpu_time());
  if (last.exit_code == 0 && this_cluster(context).number > 0 && !read_schedule(context)) {
    last.exit_code = 1;
    last.unreported = "the tiers have changed since this sweep was scheduled";
    last.remedy =
        "check that they are mounted; if they are new, track your paths and run: stage schedule "
        "install";
  }
  if (!last.unreported.empty()) {
    last.err += "stage: error: " + last.unreported + "\nstage: next: " + last.remedy + "\n";
    notify(context, context.settings.notify, "sweep-failed",
           Error(Failure::kIo, last.unreported, last.remedy), "");
  }
  record.exit_code = last.exit_code;
  record.messages = last.err;
  context.update_records("record this night's sweep",
                         [&] { write_sweep_outcome(context, record); });
  go_on_after([&] { err.write(last.err); }, [](const Error&) {});  // The messages are on record.
  out.write(last.out);
  return last.exit_code;
}

}  // namespace stage
