#include "io/process/relay.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <utility>

#include "io/base/error.h"

namespace stage {
namespace {

constexpr std::array kRelayed{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
constexpr int kPollMs = 250;
constexpr int kPollAtEndMs = 2;
constexpr std::size_t kRelayBlockBytes = 64 << 10;
constexpr int kBlocksAfterEnd = 16;  // What the largest pipe holds.

std::atomic<std::uint32_t> caught_signals{0};

// Catches signals while it lives.
class Catcher {
 public:
  Catcher() {
    struct sigaction action{};
    action.sa_handler = [](int signal) { caught_signals |= 1U << signal; };
    action.sa_flags = SA_RESTART;
    for (const int signal : kRelayed) {
      ::sigaction(signal, nullptr, &before_[signal]);
      if (before_[signal].sa_handler != SIG_IGN) ::sigaction(signal, &action, nullptr);
    }
  }

  // What came too late to be passed on is this process's own again.
  ~Catcher() {
    for (const auto& [signal, action] : before_) ::sigaction(signal, &action, nullptr);
    pass_to([](int signal) { ::kill(::getpid(), signal); });
  }
  Catcher(const Catcher&) = delete;
  Catcher& operator=(const Catcher&) = delete;

  static void pass_to(const std::function<void(int)>& take) {
    const std::uint32_t caught = caught_signals.exchange(0);
    for (const int signal : kRelayed) {
      if ((caught & (1U << signal)) != 0) take(signal);
    }
  }

 private:
  std::map<int, struct sigaction> before_;
};

// Returns an errno, or 0.
int spawn(pid_t& id, std::vector<std::string> words, std::vector<std::string> variables,
          const std::array<int, 3>& streams) {
  std::vector<char*> lists;
  for (std::vector<std::string>* texts : {&words, &variables}) {
    for (std::string& text : *texts) lists.push_back(text.data());
    lists.push_back(nullptr);
  }
  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  for (int fd = 0; fd <= STDERR_FILENO; ++fd) {
    ::posix_spawn_file_actions_adddup2(&actions, streams.at(fd), fd);
  }
  sigset_t by_default;
  ::sigfillset(&by_default);
  posix_spawnattr_t attributes;
  ::posix_spawnattr_init(&attributes);
  ::posix_spawnattr_setsigdefault(&attributes, &by_default);
  ::posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGDEF);
  const int error =
      ::posix_spawn(&id, lists[0], &actions, &attributes, lists.data(), &lists[words.size() + 1]);
  ::posix_spawnattr_destroy(&attributes);
  ::posix_spawn_file_actions_destroy(&actions);
  return error;
}

}  // namespace

Relay::Relay(const std::vector<std::string>& words,
             const std::map<std::string, std::string, std::less<>>& environment,
             std::uint32_t umask) {
  // posix_spawn() can neither set a umask nor have a signal ignored.
  std::vector<std::string> all{
      "/bin/sh", "-c",
      fmt::format(R"(umask {:03o}; trap '' HUP INT QUIT USR1 USR2; exec "$@")", umask), "sh"};
  all.insert(all.end(), words.begin(), words.end());
  std::vector<std::string> variables;
  for (const auto& [name, value] : environment) variables.push_back(name + "=" + value);

  std::array<int, 3> theirs{-1, -1, -1};
  int error = 0;
  for (int fd = 0; fd <= STDERR_FILENO; ++fd) {
    std::array<int, 2> ends{-1, -1};
    if (::pipe2(ends.data(), O_CLOEXEC) != 0) error = errno;
    pipes_.at(fd) = ends.at(fd == STDIN_FILENO ? 1 : 0);
    theirs.at(fd) = ends.at(fd == STDIN_FILENO ? 0 : 1);
    ::fcntl(pipes_.at(fd), F_SETFL, O_NONBLOCK);
  }
  struct sigaction by_default{};
  ::sigaction(SIGCHLD, &by_default, nullptr);  // While it is ignored, the kernel drops exit codes.
  if (error == 0) error = spawn(id_, std::move(all), std::move(variables), theirs);
  for (const int end : theirs) ::close(end);
  if (error == 0) return;
  close_pipes();
  throw Error::from_errno(error, "run", words.front());
}

Relay::~Relay() {
  close_pipes();
  terminate();
  if (!exit_code_) ::waitpid(id_, nullptr, WNOHANG);
}

void Relay::terminate() const {
  if (!exit_code_) ::kill(id_, SIGTERM);
}

std::optional<int> Relay::follow(const Listener& listener) {
  const Catcher catcher;
  // The pipes may outlast the child, in the hands of ssh's shared connection.
  while (!exit_code_) {
    if (listener.has_heard_enough && listener.has_heard_enough()) return std::nullopt;
    std::array<pollfd, 3> ready{{{unsent_.empty() ? -1 : pipes_[STDIN_FILENO], POLLOUT, 0},
                                 {pipes_[STDOUT_FILENO], POLLIN, 0},
                                 {pipes_[STDERR_FILENO], POLLIN, 0}}};
    ::poll(ready.data(), ready.size(), pipes_[STDOUT_FILENO] < 0 ? kPollAtEndMs : kPollMs);
    Catcher::pass_to(listener.on_signal);
    write_some();
    read_some(STDERR_FILENO, listener.on_err);
    read_some(STDOUT_FILENO, listener.on_out);
    if (int status = 0; ::waitpid(id_, &status, WNOHANG) == id_) {
      exit_code_ = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
    }
  }
  for (int block = 0; block < kBlocksAfterEnd; ++block) {
    if (!read_some(STDERR_FILENO, listener.on_err) && !read_some(STDOUT_FILENO, listener.on_out)) {
      break;
    }
  }
  Catcher::pass_to(listener.on_signal);
  return exit_code_;
}

void Relay::close_pipes() {
  for (int& end : pipes_) ::close(std::exchange(end, -1));
}

void Relay::write_some() {
  if (unsent_.empty()) return;
  const ssize_t size = ::write(pipes_[STDIN_FILENO], unsent_.data(), unsent_.size());
  if (size >= 0) {
    unsent_.erase(0, size);
  } else if (errno != EAGAIN && errno != EINTR) {
    unsent_.clear();  // It reads no more, and its end will tell why.
  }
}

bool Relay::read_some(int stream, const std::function<void(std::string_view)>& take) {
  int& end = pipes_.at(stream);
  if (end < 0) return false;
  std::string block(kRelayBlockBytes, '\0');
  const ssize_t size = ::read(end, block.data(), block.size());
  if (size == 0) ::close(std::exchange(end, -1));
  if (size > 0) take(std::string_view(block).substr(0, size));
  return size > 0;
}

void append_to_tail(std::string& tail, std::string_view more, std::size_t max_bytes) {
  tail += more;
  if (tail.size() > max_bytes) tail.erase(0, tail.size() - max_bytes);
}

}  // namespace stage
