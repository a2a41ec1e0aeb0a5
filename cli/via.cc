#include "cli/via.h"

#include "cli/print.h"
#include "core/settings/text.h"
#include "daemon/via/host.h"
#include "daemon/via/job.h"
#include "core/remotes/mover_copy.h"
#include "core/remotes/place.h"

namespace stage {
namespace {

void run_through_slurm(const Command& command, const Invocation& invocation) {
  Context& context = invocation.context;
  const JobRequest request{command.name, invocation.words, invocation.arguments.values("--after")};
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
  std::vector<std::string> locations = invocation.arguments.values("--to");
  locations.push_back(command.name == "copy" ? invocation.arguments.required("SOURCE")
                                             : labelled_source(invocation.arguments));
  locations.push_back(invocation.arguments.value("DEST").value_or(""));
  for (const std::string& location : locations) {
    if (!locate_remote_where(invocation.context, location, "", "")) continue;
    throw Error(Failure::kUsage,
                mover.name + " has no shell, and copies only between tiers of this cluster",
                "leave out --via to reach " + location + " from here");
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

Carrier carrier_for(const Invocation& invocation) {
  const std::optional<std::string> via = invocation.arguments.value("--via");
  if (!via || lower_case(*via) == "slurm") return {};
  const Remote host = find_host(invocation.context.settings, *via);
  return host.shell ? Carrier() : carry_by_mover(invocation.context, host);
}

void run_where_asked(const Command& command, const Invocation& invocation) {
  const std::optional<std::string> via = invocation.arguments.value("--via");
  const bool is_job = via && lower_case(*via) == "slurm";
  for (const std::string flag : {"--after", "--wait"}) {
    if (is_job || !invocation.arguments.has(flag)) continue;
    throw Error(Failure::kUsage, flag + " is for a command that runs as a job", "add --via slurm");
  }
  if (!via || command.via != Command::Via::kSends) return command.run(invocation);
  if (is_job) return run_through_slurm(command, invocation);
  const Remote host = find_host(invocation.context.settings, *via);
  if (!host.shell) return run_through_mover(command, invocation, host);
  invocation.exit_code =
      run_on_host(invocation.context, host, invocation.words, invocation.out, invocation.err);
}

}  // namespace stage
