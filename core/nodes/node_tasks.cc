#include "core/nodes/node_tasks.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/base/escape.h"
#include "core/nodes/copy_task.h"
#include "core/nodes/task_reports.h"
#include "core/nodes/work_order.h"
#include "core/slurm/launch.h"
#include "core/slurm/srun.h"
#include "core/transfer/synced_work.h"
#include "policies/shares.h"

namespace stage {
namespace {

// Taking a file over from a task costs about as much as copying a file of this size.
constexpr std::uint64_t kSmallestSharedBytes = 256 << 10;

// The files that tasks can copy, and what is left to copy of each.
struct RemainingFiles {
  std::vector<const Entry*> files;
  std::vector<PendingFile> pending_files;  // One for each of `files`.
  std::uint64_t bytes = 0;
};

RemainingFiles remaining_files(Source& source, Draft& draft) {
  RemainingFiles left;
  for (const Entry* file : draft.spec().wanted) {
    if (!file->is_file() || file->size() < kSmallestSharedBytes ||
        source.listing().is_derived(*file))
      continue;
    // Only this process knows at which offset the next frame of a begun packed file goes.
    const bool is_packed = draft.spec().form_of(*file).is_packed();
    if (is_packed && draft.writer().is_begun(*file)) continue;
    PendingFile pending{.is_divisible =
                            !is_packed && source.listing().expected_sum(file->path).empty()};
    for (std::uint64_t index = 0; index < piece_count(file->size()); ++index) {
      if (draft.writer().has_piece(*file, index)) continue;
      ++pending.pieces;
      pending.bytes += piece_size(file->size(), index);
    }
    if (pending.pieces == 0) continue;
    left.files.push_back(file);
    left.pending_files.push_back(pending);
    left.bytes += pending.bytes;
  }
  return left;
}

// Turns a share into a task's assignment. A file that is divided among tasks must exist before they
// start, so the share that has its first pieces also creates it here.
WorkOrder assignment_for(const Share& share, const RemainingFiles& left, Source& source,
                         DraftWriter& writer) {
  WorkOrder assignment{.root = source.spec().root};
  for (const PieceRange& portion : share) {
    const Entry& file = *left.files[portion.pending];
    WorkOrder::File& assigned = assignment.files.emplace_back(WorkOrder::File{
        file, writer.placement_of(file).value(), source.listing().expected_sum(file.path)});
    for (std::uint64_t index = 0, lacking = 0; index < piece_count(file.size()); ++index) {
      const bool lacks = !writer.has_piece(file, index);
      assigned.pieces.push_back(lacks && lacking >= portion.first &&
                                lacking < portion.first + portion.count);
      lacking += lacks ? 1 : 0;
    }
    if (portion.first == 0 && portion.count < piece_count(file.size()) && !writer.is_begun(file))
      writer.make_file(file);
  }
  return assignment;
}

std::vector<std::string> task_arguments(const Settings& settings, const Folder& draft,
                                        std::size_t tasks) {
  std::vector<std::string> words{kCopyTaskCommand, "--quiet", "--engine", settings.engine};
  if (settings.jobs) words.push_back(fmt::format("--jobs={}", *settings.jobs));
  const std::optional<std::uint64_t> rate = settings.bwlimit_bytes_per_second;
  words.push_back(rate ? fmt::format("--bwlimit={}B", std::max<std::uint64_t>(*rate / tasks, 1))
                       : "--bwlimit=none");
  words.push_back(draft.path());
  return words;
}

void check_is_shared(Context& context, const std::string& path) {
  const Tier* tier = context.tier_of(path);
  if (tier == nullptr || !tier->is_per_node()) return;
  throw Error(Failure::kUsage,
              "other nodes cannot see " + path + ", which is in the tier " + tier->name,
              "leave out --nodes");
}

// Starts the tasks once, and waits for them.
TaskRound run_copy_tasks(Context& context, std::size_t nodes, Source& source, Draft& draft) {
  const RemainingFiles left = remaining_files(source, draft);
  const std::vector<Share> shares = share_out(left.pending_files, nodes);
  if (shares.size() < 2) return {};
  source.listing().wait_out_tick();  // The tasks read the source for themselves.
  const Folder& folder = draft.open_to_other_writers();
  for_each_index(context.scheduler, shares.size(), context.depth(), [&](std::size_t task) {
    assignment_for(shares[task], left, source, draft.writer()).write(folder, task);
  });

  TaskRound result{.writers = shares.size()};
  std::string failure;  // The first error that a task printed. A second try would meet it again.
  const Progress progress(context.reporter, fmt::format("copying on {} nodes", shares.size()),
                          left.bytes);
  const auto take_out = [&](std::size_t /*task*/, std::string_view line) {
    const std::uint64_t bytes = reported_bytes(line);
    draft.writer().count_room_of_others(bytes);
    result.bytes_written += bytes;
    progress.add(bytes);
  };
  const auto take_err = [&](std::size_t task, std::string_view line) {
    const std::string message = fmt::format("task {}: {}", task, line);
    context.reporter.detail(message);
    if (failure.empty() && line.starts_with("stage: error: ")) failure = message;
  };
  const StepResult end =
      run_step(context, {.nodes = shares.size(),
                         .arguments = task_arguments(context.settings, folder, shares.size()),
                         .silence = context.settings.stall_after,
                         .take_out = take_out,
                         .take_err = take_err});
  if (end.all_have_ended) sign_off_writers(folder);
  if (end.failure.empty()) return result;
  context.scheduler.check_stop();  // At a job's time limit, the tasks get the signal too.
  context.reporter.warn("a node did not finish its part of the copy (" +
                        (failure.empty() ? end.failure : failure) + "); copying that part again");
  result.lost_a_writer = failure.empty() && result.bytes_written > 0;
  return result;
}

}  // namespace

NodeTasks copy_on_nodes(Context& context, std::size_t nodes) {
  const std::optional<std::size_t> granted = SlurmJob::of(context.caller).nodes;
  if (!granted) {
    throw Error(Failure::kUsage, "--nodes needs a Slurm job",
                "run the command in a job script, or add --via slurm");
  }
  if (nodes > *granted) {
    throw Error(
        Failure::kUsage,
        fmt::format("--nodes is {}, but this job has only {}", nodes, count_of(*granted, "node")),
        "ask for fewer nodes, or add --via slurm to run the copy as its own job");
  }
  return [&context, nodes](Source& source, Draft& draft, Destination& destination) {
    check_is_shared(context, source.spec().root);
    check_is_shared(context, destination.path());
    return run_copy_tasks(context, nodes, source, draft);
  };
}

}  // namespace stage
