#include "io/process/child.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <memory>
#include <sstream>
#include <system_error>
#include <thread>

#include "io/base/error.h"
#include "io/engine/tasks.h"

namespace stage {
namespace {

using std::chrono::milliseconds;
using Variables = std::map<std::string, std::string, std::less<>>;

constexpr std::size_t kOutputMaxBytes = std::size_t{1} << 20;
constexpr std::size_t kQuotedMaxBytes = 200;
constexpr std::chrono::seconds kTimeToWindDown{10};
constexpr milliseconds kPauseMax{20};
constexpr milliseconds kPauseWhileTalking{5};

[[noreturn]] void throw_errno() { throw std::system_error(errno, std::generic_category()); }

class Pipe {
 public:
  Pipe() {
    if (::pipe2(ends_.data(), O_CLOEXEC) != 0) throw_errno();
    ::fcntl(ends_[0], F_SETFL, O_NONBLOCK);
  }
  ~Pipe() {
    for (const int end : ends_) ::close(end);
  }
  Pipe(const Pipe&) = delete;
  Pipe& operator=(const Pipe&) = delete;

  int write_end() const { return ends_[1]; }

  // Appends what has arrived, without waiting. Stops once `text` is too long.
  void drain_into(std::string& text) const {
    std::array<char, 4096> block{};
    while (text.size() <= kOutputMaxBytes) {
      const ssize_t size = ::read(ends_[0], block.data(), block.size());
      if (size <= 0) return;
      text.append(block.data(), size);
    }
  }

 private:
  std::array<int, 2> ends_{};
};

std::vector<char*> pointers_to(std::vector<std::string>& texts) {
  std::vector<char*> pointers;
  for (std::string& text : texts) pointers.push_back(text.data());
  pointers.push_back(nullptr);
  return pointers;
}

// Finding and starting a program can hang on a sick file system, just as running it can. So all of
// that happens on a thread of its own, which shares this object with a task that may give up on it.
class Child {
 public:
  Child(std::vector<std::string> words, const Variables& environment, const ChildOptions& options)
      : words_(std::move(words)),
        keeps_terminal_(options.keeps_terminal),
        winds_down_(options.winds_down) {
    for (const auto& [name, value] : environment) {
      variables_.push_back(name + "=" + value);
      if (name == "PATH" && !value.empty()) search_path_ = value;
    }
    word_pointers_ = pointers_to(words_);
    variable_pointers_ = pointers_to(variables_);
  }

  // Reaped only now, so that the id cannot pass to another process while abandon() may use it.
  ~Child() {
    if (id_ > 0) ::waitpid(id_, nullptr, WNOHANG);
  }
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;

  // The thread's body.
  void run() {
    sigset_t all;
    ::sigfillset(&all);
    ::pthread_sigmask(SIG_SETMASK, &all, nullptr);  // No handler of ours may run in the child.
    program_ = find_program();
    if (!program_.empty()) start();
    if (id_ > 0 && ::waitid(P_PID, id_, &end_, WEXITED | WNOWAIT) != 0) error_ = errno;
    has_ended_ = true;
  }

  bool has_ended() const { return has_ended_; }

  void collect_output(ChildResult& result) const {
    out_.drain_into(result.out);
    err_.drain_into(result.err);
  }

  // Requires: has_ended().
  void collect_end(ChildResult& result) const {
    if (program_.empty()) {
      result.failure = std::string(kNotInstalled);
    } else if (error_ != 0) {
      result.failure = "could not be run: " + std::generic_category().message(error_);
    } else if (end_.si_code != CLD_EXITED) {
      result.failure = fmt::format("{} by signal {}", kWasKilled, end_.si_status);
    } else {
      result.exit_code = end_.si_status;
    }
  }

  void send(int signal) const {
    if (id_ > 0 && !has_ended_) ::kill(keeps_terminal_ || winds_down_ ? id_.load() : -id_, signal);
  }

  // One that has the terminal gets the chance to set it right.
  void abandon() {
    is_abandoned_ = true;
    send(keeps_terminal_ || winds_down_ ? SIGTERM : SIGKILL);
  }

 private:
  std::string find_program() const {
    const auto is_program = [](const std::string& path) {
      struct stat status{};
      return ::stat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode) &&
             ::access(path.c_str(), X_OK) == 0;
    };
    const std::string& name = words_.front();
    if (name.starts_with('/')) return is_program(name) ? name : "";
    std::istringstream folders(search_path_);
    for (std::string folder; std::getline(folders, folder, ':');) {
      if (folder.starts_with('/') && is_program(folder + "/" + name)) return folder + "/" + name;
    }
    return {};
  }

  // fork() can corrupt direct I/O that is in flight, and posix_spawn() cannot set a umask.
  void start() {
    const pid_t id = ::vfork();     // NOLINT(bugprone-unsafe-functions)
    if (id == 0) become_program();  // NOLINT(clang-analyzer-unix.Vfork)
    if (id < 0) error_ = errno;
    id_ = id;
  }

  // Runs in the child, in our memory: system calls only.
  [[noreturn]] void become_program() {
    if (!keeps_terminal_) ::setsid();
    ::prctl(PR_SET_PDEATHSIG, winds_down_ ? SIGUSR1 : SIGKILL);
    id_ = ::getpid();
    if (is_abandoned_) ::_exit(1);
    ::umask(077);
    struct sigaction by_default{};
    by_default.sa_handler = SIG_DFL;
    for (int signal = 1; signal < NSIG; ++signal) ::sigaction(signal, &by_default, nullptr);
    sigset_t none;
    ::sigemptyset(&none);
    ::pthread_sigmask(SIG_SETMASK, &none, nullptr);
    if (::dup2(::open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO) >= 0 &&
        ::dup2(out_.write_end(), STDOUT_FILENO) >= 0 &&
        ::dup2(err_.write_end(), STDERR_FILENO) >= 0) {
      ::execve(program_.c_str(), word_pointers_.data(), variable_pointers_.data());
    }
    error_ = errno;
    ::_exit(127);
  }

  std::vector<std::string> words_;
  const bool keeps_terminal_;
  const bool winds_down_;
  std::vector<std::string> variables_;
  std::vector<char*> word_pointers_;
  std::vector<char*> variable_pointers_;
  std::string search_path_ = "/usr/bin:/bin";
  Pipe out_;
  Pipe err_;

  std::atomic<pid_t> id_{0};
  std::atomic<bool> is_abandoned_{false};
  std::atomic<bool> has_ended_{false};  // Publishes the three below.
  std::string program_;
  int error_ = 0;
  siginfo_t end_{};
};

// Whoever started us may have left SIGCHLD ignored, and then the kernel drops exit codes.
void keep_exit_codes() {
  struct sigaction action{};
  ::sigaction(SIGCHLD, nullptr, &action);
  if (action.sa_handler != SIG_IGN) return;
  action.sa_handler = SIG_DFL;
  ::sigaction(SIGCHLD, &action, nullptr);
}

// Hands on the whole lines in `text`, and with `to_the_end` the rest. Returns whether there were
// any.
bool hand_on_lines(std::string& text, const ChildOptions::TakeLine& take, bool to_the_end) {
  if (!take) return false;
  const std::size_t whole = to_the_end ? text.size() : text.find_last_of("\r\n") + 1;
  for (std::size_t start = 0; start < whole;) {
    const std::size_t end = std::min(text.find_first_of("\r\n", start), whole);
    if (end > start) take(std::string_view(text).substr(start, end - start));
    start = end + 1;
  }
  text.erase(0, whole);
  return whole > 0;
}

ChildResult follow(Scheduler& scheduler, const Child& child, milliseconds timeout,
                   const ChildOptions& options) {
  Instant deadline = Scheduler::now() + timeout;
  ChildResult result;
  for (milliseconds pause{1};; pause = std::min(pause + milliseconds(1), kPauseMax)) {
    const bool has_ended = child.has_ended();  // Asked first, so that no output is missed.
    child.collect_output(result);
    const bool may_have_more = std::max(result.out.size(), result.err.size()) > kOutputMaxBytes;
    const bool is_the_end = has_ended && !may_have_more;
    const bool took_out = hand_on_lines(result.out, options.take_out, is_the_end);
    if (hand_on_lines(result.err, options.take_err, is_the_end) || took_out) {
      deadline = Scheduler::now() + timeout;
      pause = std::min(pause, kPauseWhileTalking);
    }
    if (std::max(result.out.size(), result.err.size()) > kOutputMaxBytes) {
      result.failure = "printed more than 1 MiB";
      return result;
    }
    if (is_the_end) {
      child.collect_end(result);
      return result;
    }
    if (Scheduler::now() >= deadline) {
      result.failure = fmt::format("gave no answer within {:g}s",
                                   std::chrono::duration<double>(timeout).count());
      result.timed_out = true;
      return result;
    }
    if (options.take_out) scheduler.note_progress();  // The timeout is what bounds its silence.
    if (options.outlasts_stop) {
      Condition(scheduler).wait(Scheduler::now() + pause);
    } else {
      scheduler.sleep_for(pause);
    }
  }
}

}  // namespace

std::string ChildResult::describe_failure() const {
  if (!failure.empty()) return failure;
  const std::string line = err.substr(0, std::min(err.find('\n'), kQuotedMaxBytes));
  return fmt::format("exited with {}{}{}", exit_code, line.empty() ? "" : ": ", line);
}

ChildResult run_child(Scheduler& scheduler, const std::vector<std::string>& words,
                      const Variables& environment, milliseconds timeout,
                      const ChildOptions& options) {
  STAGE_CHECK(!words.empty());
  if (!options.outlasts_stop) scheduler.check_stop();
  keep_exit_codes();
  std::shared_ptr<Child> child;
  try {
    child = std::make_shared<Child>(words, environment, options);
    std::thread([child] { child->run(); }).detach();
  } catch (const std::system_error& error) {
    return {.failure = "could not be run: " + error.code().message()};
  }
  const auto abandon = [](Child* running) { running->abandon(); };
  const std::unique_ptr<Child, decltype(abandon)> on_leaving(child.get(), abandon);
  try {
    return follow(scheduler, *child, timeout, options);
  } catch (const Error& error) {
    if (error.failure() != Failure::kStopped || !options.winds_down) throw;
    child->send(SIGUSR1);
    follow(scheduler, *child, kTimeToWindDown, {.outlasts_stop = true});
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
