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

// Taking a file over from a task costs about as much as copying a smaller one.
constexpr std::uint64_t kSmallestSharedBytes = 256 << 10;

// The files that tasks can copy, and what is left of each.
struct Work {
  std::vector<const Entry*> files;
  std::vector<Chore> chores;
  std::uint64_t bytes = 0;
};

Work work_left(Source& source, Draft& draft) {
  Work work;
  for (const Entry* file : draft.spec().wanted) {
    if (!file->is_file() || file->size() < kSmallestSharedBytes ||
        source.spec().added_files.contains(file->path))
      continue;
    // Only this process knows where the frames of a packed file have got to.
    const bool is_packed = draft.spec().form_of(*file).is_packed();
    if (is_packed && draft.writer().is_begun(*file)) continue;
    Chore chore{.is_divisible = !is_packed && source.listing().expected_sum(file->path).empty()};
    for (std::uint64_t index = 0; index < piece_count(file->size()); ++index) {
      if (draft.writer().has_piece(*file, index)) continue;
      ++chore.pieces;
      chore.bytes += piece_size(file->size(), index);
    }
    if (chore.pieces == 0) continue;
    work.files.push_back(file);
    work.chores.push_back(chore);
    work.bytes += chore.bytes;
  }
  return work;
}

// Makes each file that the share is the first to have a part of.
WorkOrder order_for(const Share& share, const Work& work, Source& source, DraftWriter& writer) {
  WorkOrder order{.root = source.spec().root};
  for (const Portion& portion : share) {
    const Entry& file = *work.files[portion.chore];
    WorkOrder::File& ordered = order.files.emplace_back(WorkOrder::File{
        file, writer.placement_of(file).value(), source.listing().expected_sum(file.path)});
    for (std::uint64_t index = 0, lacking = 0; index < piece_count(file.size()); ++index) {
      const bool lacks = !writer.has_piece(file, index);
      ordered.pieces.push_back(lacks && lacking >= portion.first &&
                               lacking < portion.first + portion.count);
      lacking += lacks ? 1 : 0;
    }
    if (portion.first == 0 && portion.count < piece_count(file.size()) && !writer.is_begun(file))
      writer.make_file(file);
  }
  return order;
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
  if (tier == nullptr || tier->name != "local") return;
  throw Error(Failure::kUsage, "other nodes cannot see " + path + ", which is in the tier local",
              "leave out --nodes");
}

Shift work_a_shift(Context& context, std::size_t nodes, Source& source, Draft& draft) {
  const Work work = work_left(source, draft);
  const std::vector<Share> shares = share_out(work.chores, nodes);
  if (shares.size() < 2) return {};
  source.listing().wait_out_tick();
  const Folder& folder = draft.open_to_other_writers();
  for_each_index(context.scheduler, shares.size(), context.depth(), [&](std::size_t task) {
    order_for(shares[task], work, source, draft.writer()).write(folder, task);
  });

  Shift shift{.writers = shares.size()};
  std::string failure;  // The first that a task told of. Another shift would meet it again.
  const Progress progress(context.reporter, fmt::format("copying on {} nodes", shares.size()),
                          work.bytes);
  const auto take_out = [&](std::size_t /*task*/, std::string_view line) {
    const std::uint64_t bytes = reported_bytes(line);
    draft.writer().count_room_of_others(bytes);
    shift.bytes_written += bytes;
    progress.add(bytes);
  };
  const auto take_err = [&](std::size_t task, std::string_view line) {
    const std::string message = fmt::format("task {}: {}", task, line);
    context.reporter.detail(message);
    if (failure.empty() && line.starts_with("stage: error: ")) failure = message;
  };
  const StepEnd end =
      run_step(context, {.nodes = shares.size(),
                         .arguments = task_arguments(context.settings, folder, shares.size()),
                         .silence = context.settings.stall_after,
                         .take_out = take_out,
                         .take_err = take_err});
  if (end.all_have_ended) sign_off_writers(folder);
  if (end.trouble.empty()) return shift;
  context.scheduler.check_stop();  // At a job's time limit, the tasks get the signal too.
  context.reporter.warn("a task did not finish (" + (failure.empty() ? end.trouble : failure) +
                        "); redoing its share");
  shift.lost_a_writer = failure.empty() && shift.bytes_written > 0;
  return shift;
}

}  // namespace

NodeTasks node_tasks_on_nodes(Context& context, std::size_t nodes) {
  const std::optional<std::size_t> granted = nodes_of_job(context.caller);
  if (!granted) {
    throw Error(Failure::kUsage, "--nodes needs a Slurm job",
                "run this in a job's script, or add --via slurm");
  }
  if (nodes > *granted) {
    throw Error(
        Failure::kUsage,
        fmt::format("--nodes is {}, and this job has {}", nodes, count_of(*granted, "node")),
        "ask for fewer, or add --via slurm for a job of its own");
  }
  return [&context, nodes](Source& source, Draft& draft, Destination& destination) {
    check_is_shared(context, source.spec().root);
    check_is_shared(context, destination.path());
    return work_a_shift(context, nodes, source, draft);
  };
}

}  // namespace stage
