#pragma once

#include <chrono>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "io/engine/scheduler.h"

namespace stage {

inline constexpr std::string_view kNotInstalled = "is not installed";
inline constexpr std::string_view kWasKilled = "was killed";

struct ChildResult {
  // Why it did not run to its end, to follow its name: kNotInstalled, "gave no answer within
  // 10s", kWasKilled + " by signal 9". Empty if it did.
  std::string failure;
  int exit_code = -1;
  std::string out;
  std::string err;
  bool timed_out = false;

  bool succeeded() const { return failure.empty() && exit_code == 0; }
  // `failure`, or else "exited with 1: " and the first line of `err`.
  std::string describe_failure() const;
};

// For a program that runs long, or says much.
struct ChildOptions {
  using TakeLine = std::function<void(std::string_view)>;

  // Each takes the lines of one output as they come, in place of the result. A carriage return ends
  // a line too, and empty ones are left out. If one throws, the program is killed.
  TakeLine take_out;
  TakeLine take_err;
  bool keeps_terminal = false;  // So that it can ask the user something.
  bool outlasts_stop = false;   // For tidying up after a request to stop.
  // For one that passes signals on, as srun does. It gets SIGUSR1 if this process dies, and on a
  // request to stop, with ten seconds to end by itself. Otherwise it is ended with SIGTERM.
  bool winds_down = false;
};

// Runs the program `words[0]`, with no shell, while the scheduler's other tasks go on. It is looked
// for in the absolute entries of the environment's PATH, or else in /usr/bin and /bin. It gets no
// input and no terminal, a umask of 077 and default signals.
//
// Its process group is killed, and not waited for, at the timeout, past 1 MiB on either output, and
// on a request to stop. The last throws Failure::kStopped; all else is in the result. Where lines
// are taken, the timeout counts from the last of them. The program does not outlive this process.
ChildResult run_child(Scheduler& scheduler, const std::vector<std::string>& words,
                      const std::map<std::string, std::string, std::less<>>& environment,
                      std::chrono::milliseconds timeout, const ChildOptions& options = {});

// Whether this process runs in the foreground of a terminal, on which a child could ask something.
bool has_terminal();

}  // namespace stage
