#include "cli/via.h"

#include "cli/print.h"
#include "core/base/text.h"
#include "core/base/whole_number.h"
#include "core/via/via.h"

namespace stage {
namespace {

ViaRequest via_request(const Invocation& invocation) {
  const Arguments& arguments = invocation.arguments;
  const std::string nodes = arguments.value("--nodes").value_or("1");
  ViaRequest request{.words = invocation.words,
                     .via = arguments.value("--via").value_or(""),
                     .after = arguments.values("--after"),
                     .waits = arguments.has("--wait"),
                     .nodes = whole_number(nodes).value_or(0),
                     .locations = arguments.values("--to")};
  if (request.nodes == 0) {
    throw Error(Failure::kUsage, "--nodes cannot be " + quote(nodes),
                "give a number of nodes, such as $SLURM_JOB_NUM_NODES");
  }
  if (arguments.has("SOURCE")) request.locations.push_back(labelled_source(arguments));
  if (arguments.has("DEST")) request.locations.push_back(arguments.required("DEST"));
  return request;
}

}  // namespace

std::vector<Option> via_options(const Command& command) {
  if (command.via == Command::Via::kNone) return {};
  const Option via{"--via", Option::kValue, "HOST|slurm",
                   "Run the command on this host, or as a Slurm job"};
  if (command.via == Command::Via::kItsOwn) return {via};
  return {via,
          {"--after", Option::kValues, "JOBID", "With --via slurm: start once this job has ended"},
          {"--wait", Option::kSwitch, "",
           "With --via slurm: wait for the job, and pass on its output and exit code"}};
}

bool run_elsewhere(const Command& command, const Invocation& invocation) {
  const std::optional<std::string> via = invocation.arguments.value("--via");
  for (const std::string flag : {"--after", "--wait"}) {
    if (!invocation.arguments.has(flag) || is_via_slurm(via.value_or(""))) continue;
    throw Error(Failure::kUsage, flag + " is for a command that runs as a job", "add --via slurm");
  }
  if (!via || command.via != Command::Via::kSends) return false;
  ViaRequest request = via_request(invocation);
  request.command = command.name;
  const auto [exit_code, job] =
      send_command(invocation.context, request, invocation.out, invocation.err);
  invocation.exit_code = exit_code.value_or(0);
  if (!job) return exit_code.has_value();
  invocation.context.reporter.note("submitted job " + job->id + "; its output goes to " + job->log);
  if (invocation.wants_json()) {
    print_json(invocation.out, {{"job", job->id}, {"log", job->log}});
  } else {
    invocation.out.write(job->id + "\n");
  }
  return true;
}

TransferOptions transfer_options(const Invocation& invocation) {
  const Arguments& arguments = invocation.arguments;
  TransferOptions options{.verify = arguments.has("--verify"),
                          .packing = arguments.packing(),
                          .bundles = arguments.bundles()};
  if (arguments.has("--via") || arguments.has("--nodes"))
    delegate_copying(invocation.context, via_request(invocation), options);
  return options;
}

}  // namespace stage
