#include "cli/via.h"

#include "cli/print.h"
#include "core/base/text.h"
#include "core/base/whole_number.h"
#include "core/nodes/node_tasks.h"
#include "core/remotes/mover_copy.h"
#include "core/remotes/place.h"
#include "core/slurm/slurm.h"
#include "core/via/host.h"
#include "core/via/job.h"

namespace stage {
namespace {

std::size_t nodes_asked_for(const Arguments& arguments) {
  const std::string text = arguments.value("--nodes").value_or("1");
  const std::optional<std::uint64_t> nodes = whole_number(text);
  if (nodes.value_or(0) > 0) return *nodes;
  throw Error(Failure::kUsage, "--nodes cannot be " + quote(text),
              "give a number of nodes, such as $SLURM_JOB_NUM_NODES");
}

// The first of a transfer's source and destinations that is on a remote.
std::optional<std::string> remote_location(const Invocation& invocation) {
  const Arguments& arguments = invocation.arguments;
  std::vector<std::string> locations = arguments.values("--to");
  locations.push_back(labelled_source(arguments));
  locations.push_back(arguments.value("DEST").value_or(""));
  for (const std::string& location : locations) {
    if (locate_remote_where(invocation.context, location, "", "")) return location;
  }
  return std::nullopt;
}

void check_nodes_can_share(const Invocation& invocation) {
  if (const std::optional<std::string> location = remote_location(invocation)) {
    throw Error(Failure::kUsage, "--nodes copies only between the tiers of this cluster",
                "leave it out to reach " + *location);
  }
}

void run_through_slurm(const Command& command, const Invocation& invocation) {
  Context& context = invocation.context;
  const JobRequest request{command.name, invocation.words, invocation.arguments.values("--after"),
                           nodes_asked_for(invocation.arguments)};
  if (request.nodes > 1) check_nodes_can_share(invocation);
  const std::vector<std::string> options = sbatch_options(context, request);
  if (context.dry_run) {
    context.reporter.note("would submit a job with " + join_list(options, " "));
    return command.run(invocation);
  }
  if (invocation.arguments.has("--wait")) {
    invocation.exit_code = run_as_job(context, request, invocation.out, invocation.err);
    return;
  }
  const SubmittedJob job = submit_job(context, request);
  context.reporter.note("submitted job " + job.id + "; its output goes to " + job.log);
  if (invocation.wants_json()) {
    print_json(invocation.out, {{"job", job.id}, {"log", job.log}});
  } else {
    invocation.out.write(job.id + "\n");
  }
}

// `stage` cannot run there, so whatever such a host does is driven from here.
void run_through_mover(const Command& command, const Invocation& invocation, const Remote& mover) {
  if (command.name != "pull" && command.name != "promote" && command.name != "copy") {
    throw Error(Failure::kUsage,
                "cannot run " + command.name + " on " + mover.name + ": it has no shell",
                "use --via slurm");
  }
  if (const std::optional<std::string> location = remote_location(invocation)) {
    throw Error(Failure::kUsage,
                mover.name + " has no shell, and copies only between tiers of this cluster",
                "leave out --via to reach " + *location + " from here");
  }
  command.run(invocation);
}

}  // namespace

std::vector<Option> via_options(const Command& command) {
  if (command.via == Command::Via::kNone) return {};
  const Option via{"--via", Option::kValue, "HOST|slurm", "Run on that host, or as a Slurm job"};
  if (command.via == Command::Via::kItsOwn) return {via};
  return {via,
          {"--after", Option::kValues, "JOBID", "With --via slurm: once that job has ended"},
          {"--wait", Option::kSwitch, "", "With --via slurm: give the job's output and exit code"}};
}

TransferOptions transfer_options(const Invocation& invocation) {
  Context& context = invocation.context;
  const Arguments& arguments = invocation.arguments;
  TransferOptions options{.verify = arguments.has("--verify"), .packing = arguments.packing()};
  const std::optional<std::string> via = arguments.value("--via");
  const bool is_job = via && is_via_slurm(*via);
  if (via && !is_job) {
    const Remote host = find_host(context.settings, *via);
    if (!host.shell) options.carrier = carry_by_mover(context, host);
  }
  // The dry run of a job is outside it.
  if (const std::size_t nodes = nodes_asked_for(arguments);
      nodes > 1 && !(is_job && context.dry_run)) {
    check_nodes_can_share(invocation);
    options.node_tasks = node_tasks_on_nodes(context, nodes);
  }
  return options;
}

void run_where_asked(const Command& command, const Invocation& invocation) {
  const std::optional<std::string> via = invocation.arguments.value("--via");
  const bool is_job = via && is_via_slurm(*via);
  for (const std::string flag : {"--after", "--wait"}) {
    if (is_job || !invocation.arguments.has(flag)) continue;
    throw Error(Failure::kUsage, flag + " is for a command that runs as a job", "add --via slurm");
  }
  if (!via || command.via != Command::Via::kSends) return command.run(invocation);
  if (is_job) return run_through_slurm(command, invocation);
  if (nodes_asked_for(invocation.arguments) > 1)
    throw Error(Failure::kUsage, "--nodes is for a Slurm job, and not for " + *via,
                "use --via slurm");
  const Remote host = find_host(invocation.context.settings, *via);
  if (!host.shell) return run_through_mover(command, invocation, host);
  invocation.exit_code =
      run_on_host(invocation.context, host, invocation.words, invocation.out, invocation.err);
}

}  // namespace stage
