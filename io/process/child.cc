#include "io/process/child.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "io/base/error.h"

namespace stage {
namespace {

constexpr std::size_t kOutputMaxBytes = std::size_t{1} << 20;
constexpr std::size_t kQuotedMaxBytes = 200;
constexpr std::chrono::seconds kTimeToWindDown{10};

// Moves the whole lines of `text` to `take`, and with `is_complete` also an unfinished last line.
// Returns whether it moved anything.
bool take_lines(std::string& text, const ChildOptions::TakeLine& take, bool is_complete) {
  if (!take) return false;
  const std::size_t whole = is_complete ? text.size() : text.find_last_of("\r\n") + 1;
  for (std::size_t start = 0; start < whole;) {
    const std::size_t end = std::min(text.find_first_of("\r\n", start), whole);
    if (end > start) take(std::string_view(text).substr(start, end - start));
    start = end + 1;
  }
  text.erase(0, whole);
  return whole > 0;
}

ChildResult collect_result(Scheduler& scheduler, ChildProcess& child,
                           std::chrono::milliseconds timeout, const ChildOptions& options) {
  ChildResult result;
  Instant deadline = Scheduler::now() + timeout;
  const auto add = [&](std::string& text, std::string_view more,
                       const ChildOptions::TakeLine& take) {
    text += more;
    if (take_lines(text, take, false)) deadline = Scheduler::now() + timeout;
  };
  const auto has_too_much = [&] {
    return std::max(result.out.size(), result.err.size()) > kOutputMaxBytes;
  };
  const auto is_done = [&] {
    // The timeout limits the program's silence, so waiting for it is no stall.
    if (options.take_out) scheduler.note_progress();
    return has_too_much() || Scheduler::now() >= deadline;
  };
  const bool has_ended = child.follow(
      {.on_out = [&](std::string_view more) { add(result.out, more, options.take_out); },
       .on_err = [&](std::string_view more) { add(result.err, more, options.take_err); },
       .is_done = is_done,
       .outlasts_stop = options.outlasts_stop});
  if (has_too_much()) {
    result.failure = "printed more than 1 MiB";
  } else if (!has_ended) {
    result.failure =
        fmt::format("gave no answer within {:g}s", std::chrono::duration<double>(timeout).count());
    result.timed_out = true;
  } else {
    take_lines(result.out, options.take_out, true);
    take_lines(result.err, options.take_err, true);
    result.failure = child.failure();
    if (result.failure.empty()) result.exit_code = child.exit_status();
  }
  return result;
}

}  // namespace

std::string ChildResult::describe_failure() const {
  if (!failure.empty()) return failure;
  const std::string line = err.substr(0, std::min(err.find_first_of("\r\n"), kQuotedMaxBytes));
  return fmt::format("exited with {}{}{}", exit_code, line.empty() ? "" : ": ", line);
}

ChildResult run_child(Scheduler& scheduler, const std::vector<std::string>& words,
                      const ChildProcess::Variables& environment, std::chrono::milliseconds timeout,
                      const ChildOptions& options) {
  if (!options.outlasts_stop) scheduler.check_stop();
  ChildProcess::Options process;
  if (options.keeps_terminal) process.signals = ChildProcess::Signals::kFromTerminal;
  if (options.winds_down) process.signals = ChildProcess::Signals::kOwnSessionGraceful;
  ChildProcess child(scheduler, words, environment, process);
  try {
    return collect_result(scheduler, child, timeout, options);
  } catch (const Error& error) {
    if (error.failure() != Failure::kStopped || !options.winds_down) throw;
    child.send_signal(SIGUSR1);
    collect_result(scheduler, child, kTimeToWindDown, {.outlasts_stop = true});
    throw;
  }
}

bool has_terminal() {
  const int terminal = ::open("/dev/tty", O_RDONLY | O_NONBLOCK | O_CLOEXEC);
  if (terminal < 0) return false;
  const bool is_in_front = ::tcgetpgrp(terminal) == ::getpgrp();
  ::close(terminal);
  return is_in_front;
}

}  // namespace stage
