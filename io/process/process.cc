#include "io/process/process.h"

#include <fcntl.h>
#include <malloc.h>
#include <sched.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <boost/filesystem/directory.hpp>
#include <chrono>
#include <climits>
#include <csignal>
#include <ctime>

#include "io/base/kernel_text.h"
#include "io/base/limits.h"

namespace stage {
namespace {

constexpr std::size_t kMaxCpus = 8192;
constexpr int kNiceness = 10;  // This gets about a tenth of a CPU that a trainer keeps busy.
// The lowest level of the best-effort class. In the idle class, a copy might never end.
constexpr int kIoPriority = (2 << 13) | 7;
constexpr int kIoPriorityOfThread = 1;

std::atomic<int> stop_signal{0};
std::atomic<bool> has_hangup{false};
std::atomic<bool> catches_first_stop{false};
std::atomic<bool> has_had_first_stop{false};

// The state that this process was started with, as prepare_process() found it.
struct {
  std::optional<mode_t> umask;
  std::optional<rlimit> files;
  sigset_t ignored{};
} inherited;

void note_ignored_signals() {
  for (int signal = 1; signal < NSIG; ++signal) {
    struct sigaction action{};
    ::sigaction(signal, nullptr, &action);
    if (action.sa_handler == SIG_IGN) ::sigaddset(&inherited.ignored, signal);
  }
}

void catch_stop_signals() {
  struct sigaction action{};
  action.sa_handler = note_signal;
  action.sa_flags = SA_RESTART;
  for (const int signal : {SIGTERM, SIGINT, SIGUSR1, SIGXCPU})
    ::sigaction(signal, &action, nullptr);
  struct sigaction hangup{};
  ::sigaction(SIGHUP, nullptr, &hangup);
  if (hangup.sa_handler != SIG_IGN) ::sigaction(SIGHUP, &action, nullptr);  // nohup ignores it.
  // With these two signals ignored, a write fails with EPIPE or EFBIG instead.
  action.sa_handler = SIG_IGN;
  for (const int signal : {SIGPIPE, SIGXFSZ}) ::sigaction(signal, &action, nullptr);
}

// If the soft limit equals the hard limit, the kernel sends SIGKILL with no SIGXCPU before it. So
// the process watches its own CPU time.
bool cpu_limit_is_near() {
  static std::chrono::steady_clock::time_point next_look;
  static bool near = false;
  const auto now = std::chrono::steady_clock::now();
  if (near || now < next_look) return near;
  next_look = now + std::chrono::milliseconds(5);

  const std::optional<std::chrono::seconds> limit = cpu_time_limits().soft;
  if (!limit) return false;
  timespec used{};
  ::clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
  const auto allowed = static_cast<double>(limit->count());
  // The margin leaves time to finish the pieces in flight.
  const double margin = std::clamp(allowed / 10, 0.5, 10.0);
  near = static_cast<double>(used.tv_sec) + static_cast<double>(used.tv_nsec) / 1e9 >=
         allowed - margin;
  return near;
}

std::size_t cpus_by_affinity() {
  std::array<cpu_set_t, kMaxCpus / CPU_SETSIZE> set{};
  if (::sched_getaffinity(0, sizeof(set), set.data()) != 0) return 1;
  return CPU_COUNT_S(sizeof(set), set.data());
}

}  // namespace

std::uint32_t prepare_process() {
  // Otherwise a file of the copy could become descriptor 2, and get our messages written into it.
  for (int fd = 0; fd <= STDERR_FILENO; ++fd) {
    if (::fcntl(fd, F_GETFD) < 0) ::open("/dev/null", O_RDONLY);
  }
  rlimit files{};
  if (::getrlimit(RLIMIT_NOFILE, &files) == 0) {
    inherited.files = files;
    files.rlim_cur = files.rlim_max;
    ::setrlimit(RLIMIT_NOFILE, &files);
  }
  // glibc would reserve 64 MiB of addresses for each worker thread, which soon passes the limit
  // that a login node sets with `ulimit -v`. The workers allocate little, so they can share.
  constexpr int kMaxMallocArenas = 4;
  ::mallopt(M_ARENA_MAX, kMaxMallocArenas);
  note_ignored_signals();
  catch_stop_signals();
  inherited.umask = ::umask(0);
  return *inherited.umask;
}

void undo_prepare_process() {
  if (inherited.umask) ::umask(*inherited.umask);
  if (inherited.files) ::setrlimit(RLIMIT_NOFILE, &*inherited.files);
  for (int signal = 1; signal < NSIG; ++signal) {
    struct sigaction action{};
    action.sa_handler = ::sigismember(&inherited.ignored, signal) == 1 ? SIG_IGN : SIG_DFL;
    ::sigaction(signal, &action, nullptr);
  }
}

// Both priorities belong to a thread, and pass to the threads that it starts.
void lower_priority() {
  const int niceness = std::max(::getpriority(PRIO_PROCESS, 0), kNiceness);
  const auto lower = [niceness](int thread) {
    ::setpriority(PRIO_PROCESS, thread, niceness);
    if (::syscall(SYS_ioprio_get, kIoPriorityOfThread, thread) < kIoPriority) {
      ::syscall(SYS_ioprio_set, kIoPriorityOfThread, thread, kIoPriority);
    }
  };
  lower(0);
  boost::system::error_code error;
  for (boost::filesystem::directory_iterator thread("/proc/self/task", error), end;
       !error && thread != end; thread.increment(error)) {
    lower(std::stoi(thread->path().filename().string()));
  }
}

void note_signal(int signal) {
  if (signal == SIGUSR2 || signal == SIGALRM || signal == SIGURG) return;
  if (signal == SIGXCPU || !catches_first_stop || has_had_first_stop.exchange(true))
    stop_signal = signal;
}

void catch_first_stop() { catches_first_stop = true; }
bool has_first_stop() { return has_had_first_stop; }
bool was_signalled_to_stop() { return stop_signal != 0 && stop_signal != SIGXCPU; }

void catch_hangups() {
  struct sigaction action{};
  action.sa_handler = [](int /*signal*/) { has_hangup = true; };
  action.sa_flags = SA_RESTART;
  ::sigaction(SIGHUP, &action, nullptr);
}

bool take_hangup() { return has_hangup.exchange(false); }

std::optional<std::string> process_stop_reason() {
  switch (stop_signal) {
    case SIGTERM:
      return "got SIGTERM";
    case SIGINT:
      return "got SIGINT";
    case SIGHUP:
      return "got SIGHUP";
    case SIGQUIT:
      return "got SIGQUIT";
    case SIGUSR1:
      return "got SIGUSR1";
    default:
      if (stop_signal != SIGXCPU && !cpu_limit_is_near()) return std::nullopt;
      return "the limit on CPU time (ulimit -t) is nearly used up";
  }
}

CpuTimeLimits cpu_time_limits() {
  rlimit limit{RLIM_INFINITY, RLIM_INFINITY};
  ::getrlimit(RLIMIT_CPU, &limit);
  const auto seconds = [](rlim_t count) {
    return count > INT64_MAX ? std::nullopt : std::optional(std::chrono::seconds(count));
  };
  return {seconds(limit.rlim_cur), seconds(limit.rlim_max)};
}

ResourceLimits process_limits() {
  ResourceLimits limits;
  const auto quota = cgroup_cpus(read_kernel_text);
  limits.cpus = std::min(cpus_by_affinity(), quota.value_or(kMaxCpus));
  rlimit files{};
  if (::getrlimit(RLIMIT_NOFILE, &files) == 0) limits.open_files = files.rlim_cur;
  return limits;
}

std::map<std::string, std::string, std::less<>> process_environment() {
  std::map<std::string, std::string, std::less<>> variables;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    const std::size_t equals = text.find('=');
    if (equals != std::string_view::npos) {
      variables.emplace(text.substr(0, equals), text.substr(equals + 1));
    }
  }
  return variables;
}

std::string working_folder() {
  std::array<char, PATH_MAX> path{};
  return ::getcwd(path.data(), path.size()) != nullptr ? path.data() : "";
}

bool change_working_folder(const std::string& path) { return ::chdir(path.c_str()) == 0; }

std::string program_path() {
  std::array<char, PATH_MAX> path{};
  return ::readlink("/proc/self/exe", path.data(), path.size() - 1) > 0 ? path.data() : "";
}

}  // namespace stage
