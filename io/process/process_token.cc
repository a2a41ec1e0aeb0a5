#include "io/process/process_token.h"

#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <climits>
#include <csignal>
#include <optional>
#include <sstream>

#include "io/base/hash.h"
#include "io/base/kernel_text.h"

namespace stage {
namespace {

// The fields of a process token.
struct ProcessId {
  std::uint64_t host = 0;
  std::uint64_t boot = 0;
  std::uint64_t pid_namespace = 0;
  pid_t pid = 0;
  std::uint64_t started = 0;  // The start time tells it from a later process with the same pid.
};

// What /proc says about a process.
struct ProcessState {
  bool is_zombie = false;
  std::uint64_t started = 0;
};

std::optional<ProcessState> state_of(pid_t pid) {
  constexpr int kFieldsBetweenStateAndStart = 18;  // See proc(5).
  const std::string text = read_kernel_text(fmt::format("/proc/{}/stat", pid));
  std::istringstream fields(text.substr(text.rfind(')') + 1));
  std::string state;
  std::string skipped;
  std::uint64_t started = 0;
  fields >> state;
  for (int i = 0; i < kFieldsBetweenStateAndStart; ++i) fields >> skipped;
  if (!(fields >> started)) return std::nullopt;
  return ProcessState{state == "Z", started};
}

const ProcessId& self() {
  static const ProcessId kSelf = [] {
    const std::string boot = read_kernel_text("/proc/sys/kernel/random/boot_id");
    struct stat pid_namespace{};
    ::stat("/proc/self/ns/pid", &pid_namespace);
    // Neither identifies a host alone: workstations can share a host name, and nodes that boot from
    // one image share a machine id.
    return ProcessId{.host = hash(host_name() + read_kernel_text("/etc/machine-id")).low,
                     .boot = boot.empty() ? 0 : hash(boot).low,
                     .pid_namespace = pid_namespace.st_ino,
                     .pid = ::getpid(),
                     .started = state_of(::getpid()).value_or(ProcessState{}).started};
  }();
  return kSelf;
}

}  // namespace

std::string host_name() {
  std::array<char, HOST_NAME_MAX + 1> name{};
  ::gethostname(name.data(), name.size() - 1);
  return name.data();
}

const std::string& process_token() {
  static const std::string kToken =
      fmt::format("{:x}-{:x}-{:x}-{:x}-{:x}", self().host, self().boot, self().pid_namespace,
                  self().pid, self().started);
  return kToken;
}

bool is_proved_dead(const std::string& token) {
  ProcessId other;
  std::istringstream fields(token);
  char dash = 0;
  fields >> std::hex >> other.host >> dash >> other.boot >> dash >> other.pid_namespace >> dash >>
      other.pid >> dash >> other.started;
  if (!fields || other.pid <= 0 || other.host != self().host) return false;
  if (other.boot == 0 || self().boot == 0) return false;
  if (other.boot != self().boot) return true;
  if (other.pid_namespace != self().pid_namespace) return false;
  if (::kill(other.pid, 0) != 0 && errno == ESRCH) return true;
  // /proc may hide the processes of other users, so an absent entry proves nothing.
  const std::optional<ProcessState> state = state_of(other.pid);
  return state && (state->is_zombie || state->started != other.started);
}

std::string unique_suffix() {
  static std::uint64_t calls = 0;
  return fmt::format("{:016x}", hash(fmt::format("{} {}", process_token(), ++calls)).low);
}

}  // namespace stage
