#include "io/process/foreground.h"

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <chrono>
#include <csignal>

#include "io/base/error.h"
#include "io/process/process.h"

namespace stage {
namespace {

constexpr std::array kForwarded{SIGHUP,  SIGINT,  SIGQUIT, SIGTERM, SIGUSR1,
                                SIGUSR2, SIGALRM, SIGURG,  SIGXCPU};
constexpr std::chrono::seconds kStragglers{1};

std::atomic<pid_t> child_id{0};
std::atomic<int> early_signal{0};  // It came before there was a child.
std::atomic<Instant> forward_until{Instant::max()};

void forward(int signal, siginfo_t* origin, void* /*context*/) {
  const int saved_errno = errno;
  const bool is_from_kernel = origin->si_code > 0;
  if (Scheduler::now() > forward_until.load() || (is_from_kernel && signal == SIGXCPU)) {
    note_signal(signal);
  } else if (child_id == 0) {
    early_signal = signal;
  } else if (!is_from_kernel || signal == SIGHUP || ::getpgid(child_id) != ::getpgrp()) {
    // A key's signal goes to our whole group, which a child such as timeout(1) leaves.
    ::kill(child_id, signal);
  }
  errno = saved_errno;
}

std::vector<char*> null_terminated(std::vector<std::string>& texts) {
  std::vector<char*> list(texts.size() + 1, nullptr);
  for (std::size_t index = 0; index < texts.size(); ++index) list[index] = texts[index].data();
  return list;
}

// Returns the child's id, or minus the errno. fork() can corrupt direct I/O that is in flight, and
// posix_spawn() sets neither a umask nor a limit.
pid_t launch(char* const* words, char* const* variables, int input) {
  sigset_t all;
  sigset_t mask;
  ::sigfillset(&all);
  ::pthread_sigmask(SIG_SETMASK, &all, &mask);  // No handler of ours may run in the child.
  volatile int error = 0;
  const pid_t id = ::vfork();  // NOLINT(bugprone-unsafe-functions)
  if (id == 0) {
    // NOLINTBEGIN(clang-analyzer-unix.Vfork): system calls only.
    undo_prepare_process();
    ::pthread_sigmask(SIG_SETMASK, &mask, nullptr);
    if (::dup2(input, STDIN_FILENO) >= 0) ::execvpe(words[0], words, variables);
    error = errno;
    ::_exit(127);
    // NOLINTEND(clang-analyzer-unix.Vfork)
  }
  if (id < 0) error = errno;
  ::pthread_sigmask(SIG_SETMASK, &mask, nullptr);
  if (id > 0 && error != 0) ::waitpid(id, nullptr, 0);
  return error != 0 ? -error : id;
}

}  // namespace

class ForegroundChild::Forwarding {
 public:
  Forwarding() {
    STAGE_CHECK(child_id == 0);
    forward_until = Instant::max();
    struct sigaction action{};
    action.sa_handler = SIG_DFL;
    ::sigaction(SIGCHLD, &action, nullptr);  // While it is ignored, the kernel drops exit codes.
    action.sa_sigaction = forward;
    action.sa_flags = SA_RESTART | SA_SIGINFO;
    for (std::size_t index = 0; index < kForwarded.size(); ++index) {
      ::sigaction(kForwarded.at(index), nullptr, &before_.at(index));
      const bool is_under_nohup =
          kForwarded.at(index) == SIGHUP && before_.at(index).sa_handler == SIG_IGN;
      if (!is_under_nohup) ::sigaction(kForwarded.at(index), &action, nullptr);
    }
  }

  ~Forwarding() {
    for (std::size_t index = 0; index < kForwarded.size(); ++index) {
      ::sigaction(kForwarded.at(index), &before_.at(index), nullptr);
    }
    child_id = 0;
    early_signal = 0;
  }
  Forwarding(const Forwarding&) = delete;
  Forwarding& operator=(const Forwarding&) = delete;

 private:
  std::array<struct sigaction, kForwarded.size()> before_{};
};

ForegroundChild::ForegroundChild(Scheduler& scheduler, std::vector<std::string> words,
                                 const std::map<std::string, std::string, std::less<>>& environment,
                                 Input input)
    : scheduler_(scheduler), forwarding_(std::make_unique<Forwarding>()) {
  STAGE_CHECK(!words.empty());
  scheduler.check_stop();
  std::vector<std::string> variables;
  variables.reserve(environment.size());
  for (const auto& [name, value] : environment) variables.push_back(name + "=" + value);

  std::array<int, 2> ends{STDIN_FILENO, -1};
  if (input == Input::kLifeline && ::pipe2(ends.data(), O_CLOEXEC) != 0) {
    throw Error::from_errno(errno, "make a pipe for", words.front());
  }
  id_ = launch(null_terminated(words).data(), null_terminated(variables).data(), ends[0]);
  lifeline_ = ends[1];
  if (lifeline_ >= 0) ::close(ends[0]);
  if (id_ < 0) {
    if (lifeline_ >= 0) ::close(lifeline_);
    const Error cause = Error::from_errno(-id_, "run", words.front());
    throw Error(cause.failure(), cause.what(), "check its name, its permissions and $PATH", -id_);
  }
  child_id = id_;
  if (const int signal = early_signal.exchange(0)) ::kill(id_, signal);
}

// It is reaped only now, so that its id cannot pass to another process while signals go there.
ForegroundChild::~ForegroundChild() {
  forwarding_.reset();
  if (lifeline_ >= 0) ::close(lifeline_);
  if (::waitpid(id_, nullptr, WNOHANG) == 0) ::kill(id_, SIGTERM);
}

int ForegroundChild::wait() {
  siginfo_t end{};
  scheduler_.compute([&] {
    while (::waitid(P_PID, id_, &end, WEXITED | WNOWAIT) != 0) STAGE_CHECK(errno == EINTR);
  });
  forward_until = Scheduler::now() + kStragglers;
  return end.si_code == CLD_EXITED ? end.si_status : 128 + end.si_status;
}

}  // namespace stage
