#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/tiers/context.h"
#include "core/transfer/transfer.h"
#include "io/base/output.h"

namespace stage {

// A command, and where its flags --via and --nodes ask for its work to be done.
struct ViaRequest {
  std::string command;                 // The command's name.
  std::span<const std::string> words;  // The whole command line.
  std::string via;                     // "slurm", a host, or empty.
  std::vector<std::string> after;      // The jobs that must have ended first, in whatever way.
  bool waits = false;                  // Whether to wait for the job, and pass on its output.
  std::size_t nodes = 1;
  std::vector<std::string> locations;  // The destinations and the source of a transfer.
};

// A job that runs on without this process.
struct SubmittedJob {
  std::string id;
  std::string log;  // The path of the file that gets its output and messages.
};

// What came of send_command(). If neither field is set, the command must run in this process.
struct ViaResult {
  std::optional<int> exit_code;  // The command has run elsewhere, and ended with this code.
  std::optional<SubmittedJob> job;
};

// Whether the value of --via asks for a job, and not for a host.
bool is_via_slurm(const std::string& via);

// Runs the command on the host of --via, or submits it as a job. The dry run of a job is left to
// this process, and so is a transfer by a data mover that has no shell.
ViaResult send_command(Context& context, const ViaRequest& request, Output& out, Output& err);

// For a transfer that runs in this process: sets `options` so that a data mover with no shell or
// the job's other nodes do the copying, if the request asks for that.
void delegate_copying(Context& context, const ViaRequest& request, TransferOptions& options);

}  // namespace stage
