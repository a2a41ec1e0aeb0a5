#include "core/commands/pull_and_warm.h"

#include "core/commands/pull_nodes.h"
#include "core/commands/warm.h"

namespace stage {

namespace {

Outcome pull_where_needed(Context& context, const PullRequest& request, bool warms,
                          std::span<const std::string> words) {
  const std::optional<std::string> folder = pull_folder(context, request);
  const Tier* tier = folder ? context.tier_of(*folder) : nullptr;
  const bool is_local = tier != nullptr && tier->is_per_node();
  if (!is_local && !warms) return pull(context, request);

  if (!folder)
    throw Error(Failure::kUsage, "--warm cannot load files into the memory of a remote host",
                "leave out --warm");
  if (is_local && request.options.node_tasks) {
    throw Error(Failure::kUsage,
                "a pull to the tier " + tier->name + " already goes to every node of the job",
                "leave out --nodes");
  }
  const std::size_t nodes = nodes_to_reach(context);
  Outcome outcome =
      is_local && nodes > 0 ? pull_on_every_node(context, nodes, words) : pull(context, request);
  if (!warms) return outcome;
  // A copy holds only the files that the filter takes, so only a source in place needs filtering.
  const Filter filter = outcome.item == outcome.source ? request.filter : Filter();
  if (nodes > 0) {
    outcome.bytes_warmed = warm_every_node(context, nodes, outcome.item, filter);
  } else {
    warm(context, outcome.item, filter, outcome.bytes_warmed);
  }
  return outcome;
}

}  // namespace

Outcome pull_and_warm(Context& context, const PullRequest& request, bool warms,
                      std::span<const std::string> words) {
  Outcome outcome = pull_where_needed(context, request, warms, words);
  note_job_input(context, {outcome.path, outcome.source, request.source, outcome.id});
  return outcome;
}

}  // namespace stage
