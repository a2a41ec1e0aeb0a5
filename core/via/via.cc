#include "core/via/via.h"

#include "core/base/text.h"
#include "core/nodes/node_tasks.h"
#include "core/remotes/mover_copy.h"
#include "core/remotes/place.h"
#include "core/via/host.h"
#include "core/via/job.h"
#include "io/base/error.h"

namespace stage {
namespace {

std::optional<std::string> first_remote_location(Context& context, const ViaRequest& request) {
  for (const std::string& location : request.locations) {
    if (locate_remote_where(context, location, "", "")) return location;
  }
  return std::nullopt;
}

void check_nodes_can_share(Context& context, const ViaRequest& request) {
  if (const std::optional<std::string> location = first_remote_location(context, request)) {
    throw Error(Failure::kUsage, "--nodes copies only between the tiers of this cluster",
                "leave out --nodes to reach " + *location);
  }
}

// `stage` cannot run on a host with no shell, so such a host can only copy files.
void check_mover_can_help(Context& context, const ViaRequest& request, const Remote& mover) {
  const std::string& command = request.command;
  if (command != "pull" && command != "promote" && command != "copy") {
    throw Error(Failure::kUsage,
                "cannot run " + command + " on " + mover.name + ": it has no shell",
                "use --via slurm");
  }
  if (const std::optional<std::string> location = first_remote_location(context, request)) {
    throw Error(Failure::kUsage,
                mover.name + " has no shell, and copies only between tiers of this cluster",
                "leave out --via to reach " + *location + " from here");
  }
}

}  // namespace

bool is_via_slurm(const std::string& via) { return lower_case(via) == "slurm"; }

ViaResult send_command(Context& context, const ViaRequest& request, Output& out, Output& err) {
  if (is_via_slurm(request.via)) {
    if (request.nodes > 1) check_nodes_can_share(context, request);
    return run_as_job(context, request, out, err);
  }
  if (request.nodes > 1) {
    throw Error(Failure::kUsage,
                "--nodes needs a Slurm job, so it cannot be used with --via " + request.via,
                "use --via slurm");
  }
  const Remote host = find_host(context.settings, request.via);
  if (host.shell) return {.exit_code = run_on_host(context, host, request.words, out, err)};
  check_mover_can_help(context, request, host);
  return {};
}

void delegate_copying(Context& context, const ViaRequest& request, TransferOptions& options) {
  const bool is_job = is_via_slurm(request.via);
  if (!request.via.empty() && !is_job) {
    const Remote host = find_host(context.settings, request.via);
    if (!host.shell) options.carrier = carry_by_mover(context, host);
  }
  // The dry run of a job runs outside the job, where there are no nodes.
  if (request.nodes == 1 || (is_job && context.dry_run)) return;
  check_nodes_can_share(context, request);
  options.node_tasks = copy_on_nodes(context, request.nodes);
}

}  // namespace stage
