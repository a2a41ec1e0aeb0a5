#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "io/fs/tuning.h"

namespace stage {

// Readies this process for its work. Opens descriptors 0 to 2 if they are closed, raises the limit
// on open files, catches the signals that ask for a stop, and clears the umask, so that a file is
// created with its final mode in one step. Returns the umask that the user had.
std::uint32_t prepare_process();

// For a child that is about to become the user's program: puts back the umask, the limit and the
// ignored signals that prepare_process() found. Makes system calls only.
void undo_prepare_process();

// Lowers the CPU and disk priority of all threads, in favor of the user's other work. This cannot
// be undone.
void lower_priority();

// Records a request to stop, if that is what `signal` means. It is safe in a signal handler.
void note_signal(int signal);

// From now on, SIGHUP is not a request to stop. take_hangup() returns whether a SIGHUP has come
// since it was last called.
void catch_hangups();
bool take_hangup();

// From now on the first signal that would ask for a stop only sets has_first_stop().
void catch_first_stop();
bool has_first_stop();

// Whether a signal has asked for a stop. A stop at the limit on CPU time does not count.
bool was_signalled_to_stop();

// Returns why this process should stop, if it should: it got a signal, or its CPU time is running
// out. The call is cheap enough to make for every piece.
std::optional<std::string> process_stop_reason();

// The limits that `ulimit -St` and `ulimit -Ht` show. A field is unset if there is no such limit.
struct CpuTimeLimits {
  std::optional<std::chrono::seconds> soft;
  std::optional<std::chrono::seconds> hard;
};
CpuTimeLimits cpu_time_limits();

// How many CPUs and open files this process may use, by its affinity, its cgroup and its limits.
ResourceLimits process_limits();

std::map<std::string, std::string, std::less<>> process_environment();

// Returns the empty string if the working folder has been removed.
std::string working_folder();
// Returns false if `path` cannot be entered.
bool change_working_folder(const std::string& path);

// The resolved path of the running program. It is empty where /proc is not mounted.
std::string program_path();

}  // namespace stage
