#include "core/commands/pull_nodes.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "core/base/escape.h"
#include "core/base/exit_code.h"
#include "core/base/text.h"
#include "core/commands/node_outcome.h"
#include "core/items/version_name.h"
#include "core/nodes/task_reports.h"
#include "core/slurm/launch.h"
#include "core/slurm/srun.h"
#include "core/via/remote_command.h"
#include "io/base/path.h"
#include "io/fs/text_file.h"
#include "io/process/process_token.h"

namespace stage {
namespace {

// A task may wait in silence for another job's copy. This limit can be long, because the task's own
// waits have limits, and so has the job.
constexpr std::chrono::hours kPullSilenceLimit{24};
constexpr std::size_t kNodeFileMaxBytes = std::size_t{16} << 20;

void warn_if_other_pbs_nodes(Context& context) {
  const std::string path = context.caller.variable("PBS_NODEFILE");
  const std::optional<File> file =
      path.starts_with('/') ? context.disk.find_file(path, Links::kFollow) : std::nullopt;
  if (!file) return;
  const std::vector<std::string> lines = split(read_whole(*file, kNodeFileMaxBytes), "\n");
  if (std::set(lines.begin(), lines.end()).size() < 2) return;
  context.reporter.warn("this command reaches only the node " + host_name() +
                        "; to reach all the job's nodes, start it once on each with mpiexec");
}

// Runs `stage WORDS` on each node, and passes the tasks' messages on as our own. If tasks fail,
// throws the first error that one of them printed.
void run_on_each(Context& context, std::size_t nodes, std::span<const std::string> words,
                 Duration silence, const JobStep::TakeLine& take_out) {
  std::string failure;
  std::string remedy;
  const auto take_err = [&](std::size_t task, std::string_view line) {
    const auto after = [&](std::string_view start) -> std::optional<std::string> {
      if (!line.starts_with(start)) return std::nullopt;
      return fmt::format("on node {} of the job: {}", task, line.substr(start.size()));
    };
    constexpr std::string_view kNext = "stage: next: ";
    if (const std::optional<std::string> error = after("stage: error: ")) {
      if (failure.empty()) failure = *error;
    } else if (line.starts_with(kNext)) {
      if (remedy.empty()) remedy = line.substr(kNext.size());
    } else if (const std::optional<std::string> warning = after("stage: warning: ")) {
      context.reporter.warn(*warning);
    } else {
      const std::string message = after("stage: ").value_or(std::string(line));
      task == 0 ? context.reporter.note(message) : context.reporter.detail(message);
    }
  };
  RemoteCommand command = RemoteCommand::of(context.caller, words);
  // The step asks for no memory of its own, so Slurm would not tell the tasks of the job's grant.
  for (const char* name : kJobMemoryVariables)
    command.variables[name] = context.caller.variable(name);
  const StepResult end = run_step(context, {.nodes = nodes,
                                            .arguments = {kRemoteCommandFlag, command.encode()},
                                            .silence = silence,
                                            .take_out = take_out,
                                            .take_err = take_err});
  if (end.failure.empty()) return;
  context.scheduler.check_stop();
  if (!failure.empty()) throw Error(failure_of(end.exit_code), failure, remedy);
  throw Error(
      Failure::kIo, "could not reach every node of the job: " + end.failure,
      "run the command again to resume; if it keeps failing, start the pull with srun yourself");
}

// Runs the pull in `words` on each node, with the hidden `flag` added.
std::vector<NodeOutcome> pull_on_each(Context& context, std::size_t nodes,
                                      std::span<const std::string> words, const std::string& flag) {
  std::vector<std::string> with_flag(words.begin(), words.end());
  with_flag.insert(std::ranges::find(with_flag, "--"), flag);
  std::vector<std::string> outputs(nodes);
  run_on_each(context, nodes, with_flag, kPullSilenceLimit,
              [&](std::size_t task, std::string_view line) { outputs[task] += line; });
  std::vector<NodeOutcome> outcomes;
  std::ranges::transform(outputs, std::back_inserter(outcomes), NodeOutcome::decode);
  // If one node has no room and uses the source, as --or-source allows, all nodes must use it.
  for (const NodeOutcome& one : outcomes) {
    if (one.outcome.item == one.outcome.source) return {one};
  }
  return outcomes;
}

// Returns the first node whose path or content differs from the first node's, or null.
const NodeOutcome* find_mismatch(const std::vector<NodeOutcome>& all) {
  const auto differs = std::ranges::find_if(all, [&](const NodeOutcome& one) {
    return one.outcome.path != all[0].outcome.path || one.id != all[0].id;
  });
  return differs == all.end() ? nullptr : &*differs;
}

}  // namespace

std::size_t nodes_to_reach(Context& context) {
  if (context.dry_run || is_a_rank(context.caller)) return 0;
  const SlurmJob job = SlurmJob::of(context.caller);
  if (!job.nodes) warn_if_other_pbs_nodes(context);
  if (job.is_heterogeneous) {
    context.reporter.warn(
        "this command reaches only the first group of a heterogeneous job; for the others, start "
        "it with srun --het-group");
  }
  return job.nodes == 1 && job.is_on_own_node ? 0 : job.nodes.value_or(0);
}

Outcome pull_on_every_node(Context& context, std::size_t nodes,
                           std::span<const std::string> words) {
  std::vector<NodeOutcome> all = pull_on_each(context, nodes, words, kOnNodeFlag);
  if (find_mismatch(all) != nullptr) {
    // An earlier job has left other content under the name on some node. Try a name that includes
    // the content's id, under which no node can have other content.
    const std::string name =
        name_without_version(name_of(all[0].outcome.item)) + "-" + all[0].id.substr(0, 12);
    context.reporter.note("the nodes hold different versions; pulling as " + name);
    all = pull_on_each(context, nodes, words, fmt::format("{}={}", kOnNodeAsFlag, name));
  }
  if (const NodeOutcome* other = find_mismatch(all)) {
    const bool has_changed = other->id != all[0].id;
    throw Error(has_changed ? Failure::kDamaged : Failure::kUsage,
                fmt::format("the nodes got different copies: {} has {}, and {} has {}{}",
                            all[0].node, all[0].outcome.path, other->node,
                            has_changed ? "other content at " : "", other->outcome.path),
                has_changed
                    ? "wait until the source has stopped changing, then run the command again"
                    : "give the tier the same path on every node");
  }
  Outcome outcome = std::ranges::max(all, {}, [](const NodeOutcome& one) {
                      return one.outcome.bytes_copied;
                    }).outcome;
  outcome.nodes = all.size();
  outcome.bytes_read = outcome.bytes_copied;
  return outcome;
}

std::uint64_t warm_every_node(Context& context, std::size_t nodes, const std::string& path,
                              const Filter& filter) {
  std::vector<std::string> words{kWarmTaskCommand, path, "--engine", context.settings.engine};
  for (const std::string& glob : filter.include) words.push_back("--include=" + glob);
  for (const std::string& glob : filter.exclude) words.push_back("--exclude=" + glob);
  if (const std::optional<std::uint64_t> rate = context.settings.bwlimit_bytes_per_second)
    words.push_back(fmt::format("--bwlimit={}B", *rate));
  std::vector<std::uint64_t> bytes(nodes);
  context.update_records("warm " + path, [&] {
    run_on_each(
        context, nodes, words, context.settings.stall_after,
        [&](std::size_t task, std::string_view line) { bytes[task] += reported_bytes(line); });
  });
  return std::ranges::min(bytes);
}

std::string pull_as_task(Context& context, const PullRequest& request) {
  const Outcome outcome = pull(context, request);
  const std::optional<Item> item =
      outcome.item == outcome.source ? std::nullopt : Item::find(context, outcome.item);
  return NodeOutcome{outcome, host_name(), item ? item->header().id.hex() : ""}.encode();
}

}  // namespace stage
