#pragma once

#include <chrono>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "io/engine/scheduler.h"
#include "io/process/child_process.h"

namespace stage {

// How a program ended, and what it printed.
struct ChildResult {
  // Why the program did not run to its own exit, in words that can follow its name: kNotInstalled,
  // "gave no answer within 10s", or kWasKilled + " by signal 9". Empty if it exited by itself.
  std::string failure;
  int exit_code = -1;
  std::string out;
  std::string err;
  bool timed_out = false;

  bool succeeded() const { return failure.empty() && exit_code == 0; }
  // Returns `failure`, or else "exited with 1: " and the first line of `err`.
  std::string describe_failure() const;
};

// The options of run_child().
struct ChildOptions {
  using TakeLine = std::function<void(std::string_view)>;

  // Each of these optional callbacks gets the lines of one output as they come, and the result then
  // does not hold them. A carriage return also ends a line, and empty lines are left out. If a
  // callback throws, the program is terminated.
  TakeLine take_out;
  TakeLine take_err;
  bool keeps_terminal = false;  // The program may ask the user a question.
  bool outlasts_stop = false;   // The program runs even after a request to stop, to tidy up.
  // The program passes signals on, as srun does. On a request to stop it gets SIGUSR1, and ten
  // seconds to end by itself.
  bool winds_down = false;
};

// Runs the program `words[0]` to its end as a ChildProcess, with no input and a umask of 077. The
// program does not outlive this process.
//
// It is terminated, and not waited for, at the timeout, past 1 MiB on either output, and on a
// request to stop. Only the request to stop throws; every other failure is in the result. If lines
// are taken as they come, the timeout counts from the latest line.
ChildResult run_child(Scheduler& scheduler, const std::vector<std::string>& words,
                      const ChildProcess::Variables& environment, std::chrono::milliseconds timeout,
                      const ChildOptions& options = {});

// Whether this process runs in the foreground of a terminal, on which a child could ask a question.
bool has_terminal();

}  // namespace stage
