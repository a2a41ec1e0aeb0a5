#pragma once

#include <csignal>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <string>

#include "io/engine/scheduler.h"

// Passing signals on to another process, and taking them from another process.
namespace stage {

// While it lives, catches the signals that would stop this process, on behalf of a child. It queues
// them until they are taken or forwarded. There is one trap at a time.
class SignalTrap {
 public:
  enum class Purpose : std::uint8_t {
    kIntercept,  // Catches SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1 and SIGUSR2, unless ignored.
    kForward,    // Also catches SIGALRM, SIGURG and SIGXCPU. Only an ignored SIGHUP stays ignored.
  };

  explicit SignalTrap(Purpose purpose);
  ~SignalTrap();  // Restores the earlier handlers, and raises the signals that are still queued.
  SignalTrap(const SignalTrap&) = delete;
  SignalTrap& operator=(const SignalTrap&) = delete;

  void take_queued(const std::function<void(int)>& take);

  // Sends the queued signals to the process `id`, and each later signal as soon as it comes.
  void forward_to(int id);
  // After `deadline`, a signal is again a request to stop this process.
  void forward_until(Instant deadline);

 private:
  std::map<int, struct sigaction> earlier_;  // The handlers that were replaced, by signal.
};

// For a process that ssh has started. Without a terminal, ssh carries no signals, and does not end
// a command whose caller has gone. The caller therefore sends its signals on standard input.
//
// Returns the first line of standard input. From then on, each byte that arrives is raised as the
// signal of that number, and the end of the input as SIGTERM. Children get an empty input.
std::string receive_signals_on_input(std::size_t max_line_bytes);

}  // namespace stage
