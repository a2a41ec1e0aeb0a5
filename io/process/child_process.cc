#include "io/process/child_process.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <future>
#include <sstream>
#include <system_error>
#include <utility>

#include "io/base/error.h"
#include "io/engine/tasks.h"
#include "io/process/process.h"

namespace stage {
namespace {

using std::chrono::milliseconds;

// The scheduler cannot wait for a pipe, so follow() looks at the pipes after pauses that grow.
constexpr milliseconds kPauseStep{1};
constexpr milliseconds kPauseAfterOutput{5};
constexpr milliseconds kPauseInSilence{20};
constexpr int kBlockingPollMs = 250;
constexpr std::size_t kLargestPipeBytes = 1 << 20;

// A signal for the whole job may end the child before it reaches us. For this long after the
// child's end, a signal therefore still counts as meant for the child.
constexpr std::chrono::seconds kForwardingAfterEnd{1};

std::vector<char*> null_terminated(std::vector<std::string>& texts) {
  std::vector<char*> pointers;
  for (std::string& text : texts) pointers.push_back(text.data());
  pointers.push_back(nullptr);
  return pointers;
}

// Returns the program's path, or the empty string if it is not installed.
std::string find_program(const std::string& name, const std::string& search_path) {
  const auto is_program = [](const std::string& path) {
    struct stat status{};
    return ::stat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode) &&
           ::access(path.c_str(), X_OK) == 0;
  };
  if (name.starts_with('/')) return is_program(name) ? name : "";
  std::istringstream folders(search_path);
  for (std::string folder; std::getline(folders, folder, ':');) {
    if (folder.starts_with('/') && is_program(folder + "/" + name)) return folder + "/" + name;
  }
  return {};
}

// Our parent may have left SIGCHLD ignored, and the kernel then drops the exit codes of children.
void keep_exit_codes() {
  struct sigaction action{};
  ::sigaction(SIGCHLD, nullptr, &action);
  if (action.sa_handler != SIG_IGN) return;
  action.sa_handler = SIG_DFL;
  ::sigaction(SIGCHLD, &action, nullptr);
}

}  // namespace

// Finds the program, starts it and waits for its end. Each of these steps can hang on a sick file
// system, so they run on a thread of their own. That thread shares this object with the
// ChildProcess, which may be destroyed first.
class ChildProcess::Launcher {
 public:
  Launcher(std::vector<std::string> words, const Variables& environment, const Options& options)
      : words_(std::move(words)), options_(options) {
    STAGE_CHECK(!words_.empty());
    for (const auto& [name, value] : environment) {
      variables_.push_back(name + "=" + value);
      if (name == "PATH" && !value.empty()) search_path_ = value;
    }
  }

  // The child is reaped only now, so that its id cannot pass to another process while we use it.
  ~Launcher() {
    if (id > 0) ::waitpid(id, nullptr, WNOHANG);
    for (const int fd : our_ends) ::close(fd);
    for (const int fd : their_ends_) ::close(fd);
  }
  Launcher(const Launcher&) = delete;
  Launcher& operator=(const Launcher&) = delete;

  const std::string& name() const { return words_.front(); }
  bool has(Signals signals) const { return options_.signals == signals; }

  // Throws std::system_error.
  void open_pipes() {
    if (options_.streams == Streams::kInherited) return;
    const int first = options_.streams == Streams::kAllPipes ? STDIN_FILENO : STDOUT_FILENO;
    for (int stream = first; stream <= STDERR_FILENO; ++stream) {
      std::array<int, 2> ends{};
      if (::pipe2(ends.data(), O_CLOEXEC) != 0)
        throw std::system_error(errno, std::generic_category());
      if (stream == STDIN_FILENO) std::swap(ends[0], ends[1]);
      our_ends.at(stream) = ends[0];
      their_ends_.at(stream) = ends[1];
      ::fcntl(ends[0], F_SETFL, O_NONBLOCK);
    }
  }

  // The body of the thread.
  void run() {
    sigset_t all;
    ::sigfillset(&all);
    ::pthread_sigmask(SIG_SETMASK, &all, &mask_);  // No handler of ours may run in the child.
    program_ = has(Signals::kForward) ? name() : find_program(name(), search_path_);
    is_missing = program_.empty();
    if (is_missing) error = ENOENT;
    if (!is_missing) start(null_terminated(words_).data(), null_terminated(variables_).data());
    started.set_value();
    if (id > 0 && ::waitid(P_PID, id, &end, WEXITED | WNOWAIT) != 0) error = errno;
    has_ended = true;
    ::close(std::exchange(their_ends_[STDOUT_FILENO], -1));  // This wakes a follow() in poll().
  }

  std::array<int, 3> our_ends{-1, -1, -1};  // The pipes, by the child's descriptor.
  std::atomic<pid_t> id{0};
  std::atomic<bool> is_cancelled{false};  // If set, a child that has not started yet never will.
  std::promise<void> started;             // It is set whether or not the start succeeded.
  std::atomic<int> error{0};              // The errno of a failed start.
  std::atomic<bool> has_ended{false};     // The two fields below may be read once this is set.
  bool is_missing = false;
  siginfo_t end{};

 private:
  // fork() can corrupt direct I/O that is in flight, and posix_spawn() cannot set a umask.
  void start(char* const* words, char* const* variables) {
    const pid_t child = ::vfork();                     // NOLINT(bugprone-unsafe-functions)
    if (child == 0) become_program(words, variables);  // NOLINT(clang-analyzer-unix.Vfork)
    if (child < 0) error = errno;
    id = child;
  }

  // This function and the two below run in the child, which still shares our memory. They may only
  // make system calls.
  [[noreturn]] void become_program(char* const* words, char* const* variables) {
    if (has(Signals::kOwnSession) || has(Signals::kOwnSessionGraceful)) ::setsid();
    if (has(Signals::kOwnSession) || has(Signals::kFromTerminal))
      ::prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (has(Signals::kOwnSessionGraceful)) ::prctl(PR_SET_PDEATHSIG, SIGUSR1);
    id = ::getpid();
    if (is_cancelled) ::_exit(kSignalBase + SIGTERM);
    has(Signals::kForward) ? undo_prepare_process() : reset_umask_and_signals();
    ::pthread_sigmask(SIG_SETMASK, &mask_, nullptr);
    if (connect_streams())
      (has(Signals::kForward) ? ::execvpe : ::execve)(program_.c_str(), words, variables);
    error = errno;
    ::_exit(kCannotRun);
  }

  void reset_umask_and_signals() {
    ::umask(options_.umask);
    ::sigemptyset(&mask_);
    struct sigaction action{};
    action.sa_handler = SIG_DFL;
    for (int signal = 1; signal < NSIG; ++signal) ::sigaction(signal, &action, nullptr);
    if (!has(Signals::kIgnoreTerminal)) return;
    action.sa_handler = SIG_IGN;
    for (const int signal : {SIGHUP, SIGINT, SIGQUIT, SIGUSR1, SIGUSR2})
      ::sigaction(signal, &action, nullptr);
  }

  bool connect_streams() const {
    if (options_.streams == Streams::kInherited) return true;
    const auto [in, out, err] = their_ends_;
    return ::dup2(in >= 0 ? in : ::open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO) >= 0 &&
           ::dup2(out, STDOUT_FILENO) >= 0 && ::dup2(err, STDERR_FILENO) >= 0;
  }

  std::vector<std::string> words_;
  const Options options_;
  std::vector<std::string> variables_;
  std::string search_path_ = "/usr/bin:/bin";
  std::string program_;
  std::array<int, 3> their_ends_{-1, -1, -1};
  sigset_t mask_{};  // The signals that are blocked when the program starts.
};

ChildProcess::ChildProcess(Scheduler& scheduler, std::vector<std::string> words,
                           const Variables& environment, const Options& options)
    : scheduler_(scheduler),
      launcher_(std::make_shared<Launcher>(std::move(words), environment, options)) {
  if (options.signals == Signals::kForward) {
    forwarding_.emplace(SignalTrap::Purpose::kForward);
    scheduler.check_stop();  // A signal that came before the trap would never reach the child.
  }
  keep_exit_codes();
  try {
    launcher_->open_pipes();
    thread_ = std::thread([launcher = launcher_] { launcher->run(); });
  } catch (const std::system_error& error) {
    launcher_->error = error.code().value();
    launcher_->started.set_value();
    launcher_->has_ended = true;
  }
  if (!forwarding_) return;
  launcher_->started.get_future().wait();
  if (launcher_->error == 0) forwarding_->forward_to(launcher_->id);
}

ChildProcess::~ChildProcess() {
  terminate();
  if (thread_.joinable()) thread_.detach();
}

void ChildProcess::send_signal(int signal) const {
  const pid_t id = launcher_->id;
  if (id > 0 && !launcher_->has_ended)
    ::kill(launcher_->has(Signals::kOwnSession) ? -id : id, signal);
}

void ChildProcess::terminate() const {
  launcher_->is_cancelled = true;
  send_signal(launcher_->has(Signals::kOwnSession) ? SIGKILL : SIGTERM);
}

void ChildProcess::check_started() const {
  const int code = launcher_->error;
  if (code == 0) return;
  const Error cause = Error::from_errno(code, "run", launcher_->name());
  throw Error(cause.failure(), cause.what(), "check the program's name, its permissions and $PATH",
              code);
}

void ChildProcess::wait() {
  if (thread_.joinable()) scheduler_.compute([this] { thread_.join(); });
  if (forwarding_) forwarding_->forward_until(Scheduler::now() + kForwardingAfterEnd);
}

// The end of the output says nothing: the pipes may outlast the child, for example in the hands of
// ssh's shared connection. So this waits for the end of the process.
bool ChildProcess::follow(const Listener& listener) {
  std::optional<SignalTrap> trap;
  if (listener.on_signal) trap.emplace(SignalTrap::Purpose::kIntercept);
  for (milliseconds pause{0};;) {
    const bool has_ended = launcher_->has_ended;  // Read this first, so that no output is missed.
    if (trap) trap->take_queued(listener.on_signal);
    write_input();
    const bool has_err = read_output(STDERR_FILENO, listener.on_err);
    const bool has_out = read_output(STDOUT_FILENO, listener.on_out);
    if (has_ended) return true;
    if (listener.is_done && listener.is_done()) return false;

    pause = std::min(pause + kPauseStep, has_out || has_err ? kPauseAfterOutput : kPauseInSilence);
    if (trap) {
      const auto [in, out, err] = launcher_->our_ends;
      std::array<pollfd, 3> pipes{
          {{unsent_.empty() ? -1 : in, POLLOUT, 0}, {out, POLLIN, 0}, {err, POLLIN, 0}}};
      ::poll(pipes.data(), pipes.size(), kBlockingPollMs);
    } else if (listener.outlasts_stop) {
      Condition(scheduler_).wait(Scheduler::now() + pause);
    } else {
      scheduler_.sleep_for(pause);
    }
  }
}

std::string ChildProcess::failure() const {
  if (launcher_->is_missing) return std::string(kNotInstalled);
  if (launcher_->error != 0)
    return "could not be run: " + std::generic_category().message(launcher_->error);
  if (launcher_->end.si_code == CLD_EXITED) return {};
  return fmt::format("{} by signal {}", kWasKilled, launcher_->end.si_status);
}

int ChildProcess::exit_status() const {
  if (launcher_->error != 0) return kCannotRun;
  return launcher_->end.si_status + (launcher_->end.si_code == CLD_EXITED ? 0 : kSignalBase);
}

// The launcher holds the pipe's other end open, so a write fails only while the pipe is full.
void ChildProcess::write_input() {
  if (unsent_.empty()) return;
  const ssize_t size = ::write(launcher_->our_ends[STDIN_FILENO], unsent_.data(), unsent_.size());
  if (size > 0) unsent_.erase(0, size);
}

// One call reads at most what a pipe can hold. That is enough for all that an ended child wrote.
bool ChildProcess::read_output(int stream,
                               const std::function<void(std::string_view)>& take) const {
  std::array<char, 16 << 10> block;
  std::size_t bytes = 0;
  while (bytes < kLargestPipeBytes) {
    const ssize_t size = ::read(launcher_->our_ends.at(stream), block.data(), block.size());
    if (size <= 0) break;
    take(std::string_view(block.data(), size));
    bytes += size;
  }
  return bytes > 0;
}

void append_to_tail(std::string& tail, std::string_view more, std::size_t max_bytes) {
  tail += more;
  if (tail.size() > max_bytes) tail.erase(0, tail.size() - max_bytes);
}

}  // namespace stage
