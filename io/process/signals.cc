#include "io/process/signals.h"

#include <fcntl.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <optional>
#include <thread>
#include <vector>

#include "io/base/error.h"
#include "io/process/process.h"

namespace stage {
namespace {

std::atomic<std::uint32_t> queued_signals{0};  // Bit N stands for signal N.
std::atomic<pid_t> forwarding_target{0};
std::atomic<Instant> forwarding_deadline{Instant::max()};

void on_trapped_signal(int signal, siginfo_t* origin, void* /*context*/) {
  const int saved_errno = errno;
  const bool is_from_kernel = origin->si_code > 0;
  const pid_t target = forwarding_target;
  // The kernel's SIGXCPU is about our own CPU time, and not the child's.
  if (Scheduler::now() > forwarding_deadline.load() || (is_from_kernel && signal == SIGXCPU)) {
    note_signal(signal);
  } else if (target == 0) {
    queued_signals |= 1U << signal;
  } else if (!is_from_kernel || signal == SIGHUP || ::getpgid(target) != ::getpgrp()) {
    // The signal of a key goes to our whole process group. The child has therefore had it already,
    // unless it has left the group, as timeout(1) does.
    ::kill(target, signal);
  }
  errno = saved_errno;
}

std::optional<char> read_byte(int fd) {
  char byte = 0;
  for (;;) {
    const ssize_t size = ::read(fd, &byte, 1);
    if (size == 1) return byte;
    if (size == 0 || errno != EINTR) return std::nullopt;
  }
}

}  // namespace

SignalTrap::SignalTrap(Purpose purpose) {
  STAGE_CHECK(forwarding_target == 0);
  forwarding_deadline = Instant::max();
  std::vector signals{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
  if (purpose == Purpose::kForward) signals.insert(signals.end(), {SIGALRM, SIGURG, SIGXCPU});
  struct sigaction action{};
  action.sa_sigaction = on_trapped_signal;
  action.sa_flags = SA_RESTART | SA_SIGINFO;
  for (const int signal : signals) {
    ::sigaction(signal, nullptr, &earlier_[signal]);
    const bool stays_ignored = earlier_[signal].sa_handler == SIG_IGN &&
                               (purpose == Purpose::kIntercept || signal == SIGHUP);
    if (!stays_ignored) ::sigaction(signal, &action, nullptr);
  }
}

SignalTrap::~SignalTrap() {
  for (const auto& [signal, action] : earlier_) ::sigaction(signal, &action, nullptr);
  forwarding_target = 0;
  take_queued([](int signal) { ::kill(::getpid(), signal); });
}

void SignalTrap::take_queued(const std::function<void(int)>& take) {
  const std::uint32_t queued = queued_signals.exchange(0);
  for (const auto& [signal, action] : earlier_) {
    if ((queued & (1U << signal)) != 0) take(signal);
  }
}

void SignalTrap::forward_to(int id) {
  forwarding_target = id;
  take_queued([id](int signal) { ::kill(id, signal); });
}

void SignalTrap::forward_until(Instant deadline) { forwarding_deadline = deadline; }

std::string receive_signals_on_input(std::size_t max_line_bytes) {
  const int input = ::fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
  const int nothing = ::open("/dev/null", O_RDONLY | O_CLOEXEC);
  ::dup2(nothing, STDIN_FILENO);
  ::close(nothing);

  std::string line;
  for (std::optional<char> byte; (byte = read_byte(input)) != '\n'; line += *byte) {
    if (!byte || line.size() == max_line_bytes) {
      throw Error(Failure::kUsage, "the command that --via sent did not arrive in full",
                  "check that your shell's start-up files on that host do not read standard input");
    }
  }
  std::thread([input] {
    while (const std::optional<char> signal = read_byte(input)) ::kill(::getpid(), *signal);
    ::kill(::getpid(), SIGTERM);
  }).detach();
  return line;
}

}  // namespace stage
