#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "io/fs/tuning.h"

namespace stage {

// Readies this process for its work: makes sure of descriptors 0 to 2, raises the limit on open
// files, catches the signals that ask for a stop, and clears the umask, so that a file is created
// with its final mode in one step. Returns the umask that the user had.
std::uint32_t prepare_process();

// For a child that is about to become the user's program: puts back the umask, the limit and the
// ignored signals that prepare_process() found. Makes system calls only.
void undo_prepare_process();

// Gives way to the user's other work, for the CPU and the disks. There is no way back.
void lower_priority();

// Takes `signal` as a request to stop, if it is one. Safe in a signal handler.
void note_signal(int signal);

// From now on SIGHUP asks for no stop. take_hangup() tells whether one came since its last call.
void catch_hangups();
bool take_hangup();

// From now on the first signal that would ask for a stop only sets has_first_stop().
void catch_first_stop();
bool has_first_stop();

// Whether a stop was asked for, and is not just forced by the limit on CPU time.
bool was_signalled_to_stop();

// Why the process should stop: SIGTERM, SIGINT, SIGHUP, SIGUSR1, or its CPU time running out.
// Cheap enough to ask for every piece.
std::optional<std::string> process_stop_reason();

// As `ulimit -St` and `ulimit -Ht` give them. Each is unset if there is none.
struct CpuTimeLimits {
  std::optional<std::chrono::seconds> soft;
  std::optional<std::chrono::seconds> hard;
};
CpuTimeLimits cpu_time_limits();

// By CPU affinity, the cgroup's CPU quota, and the limit on open files.
Allowance process_allowance();

std::map<std::string, std::string, std::less<>> process_environment();

// Empty if it has been removed.
std::string working_folder();

// Of the running program, resolved. Empty where /proc is not mounted.
std::string program_path();

}  // namespace stage
