// Megatron-LM: iter_0000100, finished once the tracker beside it has reached its iteration.

#include <algorithm>

#include "core/layouts/built_in.h"
#include "core/layouts/names.h"
#include "core/layouts/pointer.h"
#include "io/path.h"

namespace stage {
namespace {

constexpr const char* kTracker = "latest_checkpointed_iteration.txt";
constexpr const char* kRelease = "release";
constexpr const char* kMarker = "metadata.json";
constexpr const char* kRankFile = "model_optim_rng.pt";
constexpr const char* kOptimizerFile = "distrib_optim.pt";
constexpr std::string_view kPrefix = "iter_";
constexpr std::size_t kIterationDigits = 7;

std::string padded(std::int64_t number, std::size_t digits) {
  const std::string text = std::to_string(number);
  return std::string(digits - std::min(digits, text.size()), '0') + text;
}

std::optional<std::int64_t> iteration_in(const std::string& tracker) {
  return tracker.starts_with(kPrefix) ? number_between(tracker, kPrefix) : whole_number(tracker);
}

std::vector<std::string> rank_folders(const Entries& folder) {
  std::vector<std::string> names = folder.matching("mp_rank_");
  std::erase_if(names, [](const std::string& name) { return name.find('.') != name.npos; });
  return names;
}

// Returns whether it holds an optimizer's state.
bool inspect_rank_folders(const Entries& folder, Inspector& inspector) {
  const std::vector<std::string> ranks = rank_folders(folder);
  const PickleValue state = inspector.read_torch(folder, join(ranks.front(), kRankFile));
  const PickleValue arguments = state["args"];
  const std::int64_t stages = arguments["pipeline_model_parallel_size"].integer().value_or(1);
  const std::int64_t parts = arguments["tensor_model_parallel_size"].integer().value_or(1);
  for (std::int64_t part = 0; part < parts && !inspector.is_broken(); ++part) {
    for (std::int64_t stage = 0; stage < stages && !inspector.is_broken(); ++stage) {
      const std::string name =
          "mp_rank_" + padded(part, 2) + (stages > 1 ? "_" + padded(stage, 3) : "");
      if (!folder.has_matching(name)) inspector.missing(folder, name);
    }
  }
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
  if (!arguments.exists()) inspector.compare_with_neighbor(folder, {"mp_rank_"});
  return has_optimizer && !arguments["no_save_optim"].boolean().value_or(false);
}

class MegatronLayout final : public Layout {
 public:
  std::string name() const override { return "megatron"; }
  bool has_side_files() const override { return true; }

  bool holds_save(const Entries& folder) const override {
    const std::string name = name_of(folder.path());
    if (!name.starts_with(kPrefix) && name != kRelease) return false;
    if (!rank_folders(folder).empty()) return true;
    return has_dcp_files(folder) && (folder.has(kMarker) || folder.has("common.pt") ||
                                     folder.view().facts(join(parent_of(folder.path()), kTracker)));
  }

  bool may_have_begun(const Entries& folder) const override {
    const std::string name = name_of(folder.path());
    return name.starts_with(kPrefix) && name.size() == kPrefix.size() + kIterationDigits &&
           (folder.names().empty() || folder.has("common.pt") || has_dcp_files(folder));
  }

  void find(const Entries& folder, Run& run) const override {
    if (!folder.has(kTracker)) return;
    if (folder.has(kRelease)) run.saves.push_back(save_at(folder.path(), kRelease, 0));
    const std::string tracker = read_pointer(folder.view(), folder.path_of(kTracker)).value_or("");
    if (const std::optional<std::int64_t> iteration = iteration_in(tracker)) {
      run.pointed_at.push_back(std::string(kPrefix) + padded(*iteration, kIterationDigits));
    } else if (tracker == kRelease) {
      run.pointed_at.push_back(tracker);
    } else {
      run.warnings.push_back(folder.path_of(kTracker) +
                             " names no iteration, and Megatron loads through it");
    }
  }

  std::vector<std::string> markers(const Save& save) const override {
    return {join(save.name, kMarker), join(save.name, join("mp_rank_00", kRankFile))};
  }

  void inspect(const Entries& folder, Inspector& inspector) const override {
    const Entries& beside = inspector.beside();
    Inspection& result = inspector.result();
    const bool is_release = inspector.save().name == kRelease;
    const std::int64_t step = result.step.value_or(0);
    result.side_files[kTracker] = is_release ? kRelease : std::to_string(step);
    result.loads_from_folder = true;

    // A tracker that names nothing is being rewritten, after a save: then the files decide.
    const std::optional<std::string> tracker =
        read_pointer(beside.view(), beside.path_of(kTracker));
    const std::optional<std::int64_t> reached =
        tracker == kRelease ? 0 : iteration_in(tracker.value_or(""));
    if (reached && *reached < step)
      return inspector.fault(beside, kTracker, "still names " + *tracker);
    if (reached) inspector.mark_finished();
    const bool has_optimizer = rank_folders(folder).empty()
                                   ? inspect_megatron_shards(folder, inspector)
                                   : inspect_rank_folders(folder, inspector);
    if (!tracker) inspector.doubt(beside, kTracker, "is missing, and Megatron loads through it");
    result.loadable = true;
    result.resumable = has_optimizer && !is_release;
    result.is_never_resumable = !result.resumable;
    if (has_optimizer)
      result.why_inseparable = "its files hold the model and the optimizer together";
  }
};

}  // namespace

bool inspect_megatron_shards(const Entries& folder, Inspector& inspector) {
  inspector.add_layer("megatron");
  inspector.check_files(folder, {kMarker});
  inspector.mark_finished();
  inspector.check_files(folder, folder.matching_any({"common.pt", "integrity.json"}));
  const bool has_optimizer = inspect_dcp(folder, inspector);
  inspector.compare_with_neighbor(folder, {"common.pt"});
  return has_optimizer;
}

std::unique_ptr<Layout> megatron_layout() { return std::make_unique<MegatronLayout>(); }

}  // namespace stage
