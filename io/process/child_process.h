#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include "io/engine/scheduler.h"
#include "io/process/signals.h"

namespace stage {

// Two of the texts that ChildProcess::failure() starts with.
inline constexpr std::string_view kNotInstalled = "is not installed";
inline constexpr std::string_view kWasKilled = "was killed";

// The exit status that a shell reports for a program that it cannot run, and the number that it
// adds to the signal that killed a program.
inline constexpr int kCannotRun = 127;
inline constexpr int kSignalBase = 128;

// Starts another program, signals it and waits for it, while the scheduler's other tasks go on.
// Nothing else in stage starts a process. For a tool that just runs to its end, see run_child().
class ChildProcess {
 public:
  using Variables = std::map<std::string, std::string, std::less<>>;

  enum class Streams : std::uint8_t {
    kOutputPipes,  // follow() reads both outputs. The input is empty.
    kAllPipes,     // follow() also writes the input that send_input() has queued.
    kInherited,    // The child shares the standard streams of this process.
  };

  // Which signals reach the child, and what becomes of it if this process dies.
  enum class Signals : std::uint8_t {
    // The child has a session of its own, and is killed if this process dies.
    kOwnSession,
    // The same, but the child gets SIGUSR1 if this process dies. This is for a program that passes
    // signals on to processes elsewhere, as srun does.
    kOwnSessionGraceful,
    // The child keeps the terminal, so that it can ask the user a question, and gets the signals of
    // the terminal's keys. It is killed if this process dies.
    kFromTerminal,
    // The child keeps the terminal but ignores its signals, so that the caller of follow() can
    // decide what a signal means. The child survives this process.
    kIgnoreTerminal,
    // The child is the user's own command, and starts as it would without stage: it is found by our
    // own PATH, and has the umask, limits and ignored signals that the user gave us. Signals that
    // are sent to us go to the child, and do not ask us to stop. There is one such child at a time,
    // and it must start before lower_priority() is called.
    kForward,
  };

  struct Options {
    Streams streams = Streams::kOutputPipes;
    Signals signals = Signals::kOwnSession;
    std::uint32_t umask = 077;  // Not used with Signals::kForward.

    // For a child whose input, output and signals all pass through this process.
    static Options relayed(std::uint32_t mask) {
      return {Streams::kAllPipes, Signals::kIgnoreTerminal, mask};
    }
  };

  // The callbacks of follow().
  struct Listener {
    std::function<void(std::string_view)> on_out;
    std::function<void(std::string_view)> on_err;
    // Optional. It gets the signals that would otherwise stop this process. With it, follow()
    // blocks the thread, and so uses almost no CPU time while it waits. No other task runs
    // meanwhile.
    std::function<void(int)> on_signal;
    // Optional. It is called several times a second, and follow() returns once it says true.
    std::function<bool()> is_done;
    bool outlasts_stop = false;  // Whether to go on waiting after a request to stop.
  };

  // Begins to start the program `words[0]`, with no shell. The program is looked for in the
  // absolute entries of the PATH in `environment`, or without a PATH in /usr/bin and /bin. A child
  // that cannot be started counts as ended, and failure() gives the reason.
  ChildProcess(Scheduler& scheduler, std::vector<std::string> words, const Variables& environment,
               const Options& options);
  ~ChildProcess();  // Calls terminate(), and does not wait for the child.
  ChildProcess(const ChildProcess&) = delete;
  ChildProcess& operator=(const ChildProcess&) = delete;

  void send_input(std::string_view text) { unsent_ += text; }
  void send_signal(int signal) const;
  // Ends the child if it still runs. With Signals::kOwnSession, its whole process group gets
  // SIGKILL. Any other child gets SIGTERM, so that it can tidy up.
  void terminate() const;

  // With Signals::kForward, the constructor has waited for the start. This function throws an Error
  // with the errno if the start failed.
  void check_started() const;

  // Waits for the end of a child that has no pipes.
  void wait();

  // Serves the pipes until the child has ended, and then returns true. Returns false if the
  // listener is done first. A request to stop throws Failure::kStopped, unless the listener
  // outlasts it or has `on_signal`.
  bool follow(const Listener& listener);

  // For a child that has ended: why it did not run to its own exit, in words that can follow its
  // name, such as "was killed by signal 9". Empty if it exited by itself.
  std::string failure() const;
  // For a child that has ended: what a shell would report. That is its exit code, or kSignalBase
  // plus the signal that killed it, or kCannotRun.
  int exit_status() const;

 private:
  class Launcher;

  void write_input();
  // Passes on what has arrived on one output, without waiting. Returns whether anything had.
  bool read_output(int stream, const std::function<void(std::string_view)>& take) const;

  Scheduler& scheduler_;
  std::shared_ptr<Launcher> launcher_;
  std::optional<SignalTrap> forwarding_;  // It ends before `launcher_` can reap the child.
  std::thread thread_;
  std::string unsent_;
};

// Appends `more` to `tail`, and drops the start of `tail` if it grows past `max_bytes`.
void append_to_tail(std::string& tail, std::string_view more, std::size_t max_bytes);

}  // namespace stage
