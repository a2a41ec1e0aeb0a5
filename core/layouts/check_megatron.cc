// Megatron-LM: a folder such as iter_0000100, which is finished once the pointer file beside it
// (Megatron's "tracker") has reached its iteration.

#include <fmt/format.h>
#include <algorithm>

#include "core/layouts/checks.h"

namespace stage {
namespace {

constexpr const char* kRelease = "release";
constexpr const char* kMarker = "metadata.json";
constexpr const char* kRankFile = "model_optim_rng.pt";
constexpr const char* kOptimizerFile = "distrib_optim.pt";

std::vector<std::string> rank_folders(const Entries& folder) {
  std::vector<std::string> names = folder.matching("mp_rank_");
  std::erase_if(names, [](const std::string& name) { return name.find('.') != name.npos; });
  return names;
}

// A rank's folder is mp_rank_TENSOR, with _PIPELINE and _EXPERT added if there are several.
void require_rank_folders(const Entries& folder, const PickleValue& arguments,
                          Inspector& inspector) {
  const auto size_of = [&](const char* key) {
    return std::max<std::int64_t>(arguments[key].integer().value_or(1), 1);
  };
  const std::int64_t parts = size_of("tensor_model_parallel_size");
  const std::int64_t stages = size_of("pipeline_model_parallel_size");
  // Experts share their ranks with tensor parallelism, so not every combination has a folder.
  const std::int64_t experts = size_of("expert_model_parallel_size");
  for (std::int64_t stage = 0; stage < stages; ++stage) {
    const std::string middle = stages > 1 ? fmt::format("_{:03}", stage) : "";
    for (std::int64_t part = 0; part < parts; ++part) {
      const std::string name = fmt::format("mp_rank_{:02}{}", part, middle);
      if (!folder.has_matching(name)) return inspector.missing(folder, name);
    }
    for (std::int64_t expert = 0; experts > 1 && expert < experts; ++expert) {
      const std::string end = fmt::format("{}_{:03}", middle, expert);
      if (!folder.has_matching("mp_rank_", end))
        return inspector.missing(folder, "mp_rank_00" + end);
    }
  }
}

// Checks the format with a folder for each rank. Returns whether it holds an optimizer's state.
bool inspect_rank_folders(const Entries& folder, Inspector& inspector) {
  const std::vector<std::string> ranks = rank_folders(folder);
  const PickleValue state = inspector.read_torch(folder, join(ranks.front(), kRankFile));
  const PickleValue arguments = state["args"];
  require_rank_folders(folder, arguments, inspector);
  const bool has_optimizer = state["optimizer"].exists() || !state["model"].exists();
  const bool has_optimizer_files =
      (has_optimizer && arguments["use_distributed_optimizer"].boolean().value_or(false)) ||
      folder.inner(ranks.front()).has(kOptimizerFile) ||
      folder.inner(ranks.back()).has(kOptimizerFile);
  std::vector<std::string> files;
  for (const std::string& rank : ranks) {
    files.push_back(join(rank, kRankFile));
    if (has_optimizer_files) files.push_back(join(rank, kOptimizerFile));
  }
  inspector.check_files(folder, files);
  if (!arguments.exists()) inspector.expect_like_neighbors(folder, {"mp_rank_*"});
  return has_optimizer && !arguments["no_save_optim"].boolean().value_or(false);
}

// Megatron-Bridge loads by latest_train_state.pt, which it writes before the tracker. If that file
// is the newer of the two, a loader in this folder does not go where the tracker points.
bool has_later_train_state(const Entries& folder, const std::string& tracker) {
  const std::optional<FileFacts> state = folder.facts("latest_train_state.pt");
  const std::optional<FileFacts> pointer = folder.facts(tracker);
  return state && pointer && state->modified > pointer->modified;
}

void inspect_megatron(const Entries& own, Inspector& inspector) {
  Inspection& result = inspector.result();
  const FoundCheckpoint& checkpoint = inspector.checkpoint();
  const bool is_release = checkpoint.name == kRelease;
  if (is_release) result.position.step = 0;
  if (has_later_train_state(inspector.beside(), checkpoint.layout->pointer))
    result.is_pointed_at = false;
  // Only the format torch_dist has a marker. For the others, only the tracker shows the end.
  const bool has_marker = own.has(kMarker) || own.has("common.pt");
  if (!has_marker && !result.was_finished && own.has(".metadata"))
    inspector.fault(FaultKind::kUnusual, inspector.beside(), checkpoint.layout->pointer,
                    "does not name this checkpoint");
  if (has_marker) inspector.check_files(own, {kMarker});
  const bool has_optimizer = rank_folders(own).empty() ? inspect_megatron_shards(own, inspector)
                                                       : inspect_rank_folders(own, inspector);
  result.loadable = true;
  result.resumable = has_optimizer && !is_release;
  result.is_never_resumable = !result.resumable;
  if (has_optimizer) result.why_inseparable = "its files hold the model and the optimizer together";
}

}  // namespace

bool inspect_megatron_shards(const Entries& folder, Inspector& inspector) {
  if (!inspector.result().layout.starts_with("megatron")) inspector.add_layout_name("megatron");
  if (folder.has(kMarker)) inspector.mark_finished();
  inspector.check_files(folder, folder.expand_all({"common.pt*", "integrity.json*"}));
  return inspect_dcp(folder, inspector);
}

LayoutCheck megatron_check() { return {.inspect = inspect_megatron, .checks_marker = true}; }

}  // namespace stage
