#include "io/process.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <climits>
#include <csignal>
#include <ctime>
#include <sstream>

#include "io/kernel_text.h"
#include "io/path.h"

namespace stage {
namespace {

constexpr std::size_t kMaxCpus = 8192;

std::atomic<int> stop_signal{0};

void note_signal(int signal) { stop_signal = signal; }

void catch_stop_signals() {
  struct sigaction action{};
  action.sa_handler = note_signal;
  action.sa_flags = SA_RESTART;
  for (const int signal : {SIGTERM, SIGINT, SIGUSR1, SIGXCPU})
    ::sigaction(signal, &action, nullptr);
  struct sigaction hangup{};
  ::sigaction(SIGHUP, nullptr, &hangup);
  if (hangup.sa_handler != SIG_IGN) ::sigaction(SIGHUP, &action, nullptr);  // Else under nohup.
  // These become the errors EPIPE and EFBIG.
  action.sa_handler = SIG_IGN;
  for (const int signal : {SIGPIPE, SIGXFSZ}) ::sigaction(signal, &action, nullptr);
}

// Where the soft limit is the hard one, the kernel gives no warning before SIGKILL.
bool cpu_limit_is_near() {
  static std::chrono::steady_clock::time_point next_look;
  static bool near = false;
  const auto now = std::chrono::steady_clock::now();
  if (near || now < next_look) return near;
  next_look = now + std::chrono::milliseconds(5);

  rlimit limit{};
  timespec used{};
  if (::getrlimit(RLIMIT_CPU, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY) return false;
  ::clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
  const auto allowed = static_cast<double>(limit.rlim_cur);
  const double margin = std::clamp(allowed / 10, 0.5, 10.0);  // To finish the pieces in flight.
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
    files.rlim_cur = files.rlim_max;
    ::setrlimit(RLIMIT_NOFILE, &files);
  }
  catch_stop_signals();
  return ::umask(0);
}

std::optional<std::string> process_stop_reason() {
  switch (stop_signal) {
    case SIGTERM:
      return "got SIGTERM";
    case SIGINT:
      return "got SIGINT";
    case SIGHUP:
      return "got SIGHUP";
    case SIGUSR1:
      return "got SIGUSR1";
    default:
      if (stop_signal != SIGXCPU && !cpu_limit_is_near()) return std::nullopt;
      return "the limit on CPU time (ulimit -t) is nearly used up";
  }
}

std::optional<std::size_t> cgroup_cpus(const std::string& membership,
                                       const std::function<std::string(const std::string&)>& read) {
  std::optional<std::size_t> least;
  std::istringstream lines(membership);
  for (std::string id, controllers, group; std::getline(lines, id, ':') &&
                                           std::getline(lines, controllers, ':') &&
                                           std::getline(lines, group);) {
    const bool is_v2 = controllers.empty();
    if (!is_v2 && ("," + controllers + ",").find(",cpu,") == std::string::npos) continue;
    const std::string top = join("/sys/fs/cgroup", controllers);
    for (std::string folder = group == "/" ? top : top + group; is_within(folder, top);
         folder = parent_of(folder)) {
      std::istringstream quota_and_period(is_v2 ? read(folder + "/cpu.max")
                                                : read(folder + "/cpu.cfs_quota_us") + " " +
                                                      read(folder + "/cpu.cfs_period_us"));
      std::int64_t quota = 0;
      std::int64_t period = 0;
      if (!(quota_and_period >> quota >> period) || quota <= 0 || period <= 0) continue;
      least = std::min<std::size_t>(least.value_or(kMaxCpus), (quota + period - 1) / period);
    }
  }
  return least;
}

Allowance process_allowance() {
  Allowance allowance;
  const auto quota = cgroup_cpus(read_kernel_text("/proc/self/cgroup"), read_kernel_text);
  allowance.cpus = std::min(cpus_by_affinity(), quota.value_or(kMaxCpus));
  rlimit files{};
  if (::getrlimit(RLIMIT_NOFILE, &files) == 0) allowance.open_files = files.rlim_cur;
  return allowance;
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

std::string program_path() {
  std::array<char, PATH_MAX> path{};
  return ::readlink("/proc/self/exe", path.data(), path.size() - 1) > 0 ? path.data() : "";
}

}  // namespace stage
