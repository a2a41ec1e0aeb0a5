// Linked into every program of a sanitized build. The options are built in because tests, cron, ssh
// and Slurm each start the program with an environment of their own.

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <string_view>

// A report goes to a file, so that it is seen though a test ignores the process's exit code.
#define STAGE_COMMON_OPTIONS                                         \
  "log_path=" STAGE_REPORTS_DIR                                      \
  "/report:log_exe_name=1:exitcode=99:handle_abort=1:handle_sigill=" \
  "1"

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming): the runtimes' names.
extern "C" {

// To give memory back, the allocator would read the clock, which libfaketime cannot answer there.
const char* __asan_default_options() {
  return STAGE_COMMON_OPTIONS
      ":check_initialization_order=1:quarantine_size_mb=64:allocator_release_to_os_interval_ms=-1";
}
const char* __ubsan_default_options() { return STAGE_COMMON_OPTIONS ":print_stacktrace=1"; }
const char* __tsan_default_options() { return STAGE_COMMON_OPTIONS ":atexit_sleep_ms=0"; }

// The search for leaks traces the process's threads, which it cannot while strace does.
int __lsan_is_turned_off() {
  std::array<char, 1024> status{};
  const int fd = ::open("/proc/self/status", O_RDONLY | O_CLOEXEC);
  const bool is_known = ::read(fd, status.data(), status.size() - 1) > 0;
  ::close(fd);
  return is_known &&
                 std::string_view(status.data()).find("TracerPid:\t0\n") != std::string_view::npos
             ? 0
             : 1;
}

[[gnu::weak]] void __llvm_profile_set_filename(const char* pattern);
}
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)

namespace {

// As it exits, a process adds its branch counts to those of its user and program.
[[gnu::constructor]] void choose_file_for_counts() {
  if (__llvm_profile_set_filename == nullptr || std::getenv("LLVM_PROFILE_FILE") != nullptr) return;
  const bool is_test = std::string_view(program_invocation_short_name) == "stage_tests";
  std::array<char, sizeof STAGE_REPORTS_DIR + 64> pattern{};
  (void)std::snprintf(pattern.data(), pattern.size(), "%s/%s-%u-%%8m.profraw", STAGE_REPORTS_DIR,
                      is_test ? "tests" : "stage", ::geteuid());
  __llvm_profile_set_filename(pattern.data());
  ::unsetenv("__LLVM_PROFILE_RT_INIT_ONCE");  // Which that has set, and children must not see.
}

}  // namespace
