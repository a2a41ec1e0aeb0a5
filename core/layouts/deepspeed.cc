// DeepSpeed: a folder for each tag, and a file `latest` beside them. Rank 0 may write that while
// other ranks are still saving, so every file is checked.

#include <algorithm>
#include <utility>

#include "core/layouts/built_in.h"
#include "core/layouts/names.h"
#include "core/layouts/pointer.h"
#include "core/layouts/series.h"
#include "io/path.h"

namespace stage {
namespace {

constexpr const char* kPointer = "latest";
constexpr const char* kScript = "zero_to_fp32.py";
constexpr std::string_view kTagPrefix = "global_step";
constexpr const char* kModelSuffix = "_model_states.pt";
constexpr const char* kOptimizerSuffix = "_optim_states.pt";

std::string model_rank(std::int64_t rank) {
  return std::string(rank < 10 ? "mp_rank_0" : "mp_rank_") + std::to_string(rank);
}

// "zero_pp_rank_" or "bf16_zero_pp_rank_", as the files that are there have it.
std::string zero_prefix(const Entries& tag, const char* suffix) {
  return tag.has_matching("bf16_zero_pp_rank_", suffix) ? "bf16_zero_pp_rank_" : "zero_pp_rank_";
}

void require_all_ranks(const Entries& tag, const DeepSpeedFacts& facts, Inspector& inspector) {
  const PickleValue& state = facts.state;
  const std::int64_t data_ranks = std::max<std::int64_t>(
      state["dp_world_size"].integer().value_or(1),
      std::ssize(tag.matching("zero_pp_rank_", "_" + model_rank(0) + kModelSuffix)));
  const std::int64_t model_ranks =
      std::max<std::int64_t>(state["mp_world_size"].integer().value_or(1),
                             std::ssize(tag.matching("mp_rank_", kModelSuffix)));
  const bool has_optimizer_inside =
      state["optimizer"].kind() == PickleKind::kDict || tag.has_matching("expp_rank_");
  const bool has_zero_files =
      tag.has_matching(zero_prefix(tag, kOptimizerSuffix), kOptimizerSuffix);
  for (std::int64_t rank = 0; rank < model_ranks && !inspector.is_broken(); ++rank) {
    const std::string part = model_rank(rank);
    if (facts.is_zero3) {
      inspector.require_ranks(tag, "zero_pp_rank_", "_" + part + kModelSuffix, data_ranks);
    } else if (!tag.has(part + kModelSuffix)) {
      return inspector.missing(tag, part + kModelSuffix);
    }
    if (has_zero_files || !has_optimizer_inside) {
      inspector.require_ranks(tag, zero_prefix(tag, kOptimizerSuffix),
                              "_" + part + kOptimizerSuffix, data_ranks);
    }
  }
}

DeepSpeedFacts inspect_tag(const Entries& tag, Inspector& inspector) {
  DeepSpeedFacts facts{.is_zero3 = tag.has_matching("zero_pp_rank_", kModelSuffix)};
  facts.state = inspector.read_torch(
      tag, (facts.is_zero3 ? "zero_pp_rank_0_" : "") + model_rank(0) + kModelSuffix);
  if (inspector.is_broken()) return facts;
  const PickleValue zero = facts.state["ds_config"]["zero_optimization"];
  facts.gathers_weights =
      zero["stage3_gather_16bit_weights_on_model_save"].boolean().value_or(false);
  facts.lacks_scheduler = facts.state["lr_scheduler"].kind() == PickleKind::kNone;
  facts.ranks = facts.state["dp_world_size"].integer().value_or(0);

  require_all_ranks(tag, facts, inspector);
  inspector.check_files(tag, tag.matching("", "_states.pt"));
  inspector.compare_with_neighbor(tag, {"layer_", "expp_rank_", "offloaded_tensors"});
  if (facts.ranks == 0) inspector.compare_with_neighbor(tag, {"mp_rank_", "zero_", "bf16_zero_"});
  return facts;
}

// Whether `latest` has reached this tag. Nothing if it does not tell.
std::optional<bool> is_reached(const std::string& tag, const std::string& pointer) {
  if (pointer == tag) return true;
  const std::optional<NumberedName> own = split_number(tag);
  const std::optional<NumberedName> latest = split_number(pointer);
  if (!own || !latest || own->prefix != latest->prefix) return std::nullopt;
  return own->number <= latest->number;
}

class DeepSpeedLayout final : public Layout {
 public:
  std::string name() const override { return "deepspeed"; }
  bool has_side_files() const override { return true; }

  bool holds_save(const Entries& folder) const override {
    return !folder.matching_any({"mp_rank_", "zero_pp_rank_", "bf16_zero_pp_rank_"}, "_states.pt")
                .empty();
  }

  bool may_have_begun(const Entries& folder) const override {
    return number_between(name_of(folder.path()), kTagPrefix) &&
           (folder.names().empty() || folder.has_matching("layer_", "_states.pt"));
  }

  bool takes_bare_numbers() const override { return true; }

  // A tag may be any word, so the pointer shows what this run's are like.
  void find(const Entries& folder, Run& run) const override {
    if (!folder.has(kPointer)) return;
    const std::string tag = read_pointer(folder.view(), folder.path_of(kPointer)).value_or("");
    if (tag.empty()) return;
    const std::optional<NumberedName> numbered = split_number(tag);
    const bool is_known = std::ranges::any_of(
        run.saves, [&](const Save& save) { return is_reached(save.name, tag).has_value(); });
    if (!is_known && folder.has(tag) && holds_save(folder.inner(tag))) {
      std::vector<Save> series;
      for (const std::string& name : folder.matching(numbered ? numbered->prefix : tag)) {
        const auto step = numbered ? number_between(name, numbered->prefix) : std::nullopt;
        if (step || name == tag) series.push_back(save_at(folder.path(), name, step));
      }
      if (numbered) {
        add_series(std::move(series), run);
      } else {
        run.saves.push_back(series.front());
      }
    }
    if (!run.saves.empty() || tag.starts_with(kTagPrefix) || folder.has(kScript))
      run.pointed_at.push_back(tag);
  }

  std::vector<std::string> markers(const Save& save) const override {
    return {join(save.name, model_rank(0) + kModelSuffix),
            join(save.name, "zero_pp_rank_0_" + model_rank(0) + kModelSuffix)};
  }

  void inspect(const Entries& folder, Inspector& inspector) const override {
    const Entries& beside = inspector.beside();
    const std::string& tag = inspector.save().name;
    Inspection& result = inspector.result();
    result.side_files[kPointer] = tag;  // DeepSpeed writes no newline.
    if (beside.view().facts(beside.path_of(kScript))) result.side_members.emplace_back(kScript);
    result.loads_from_folder = true;

    const std::string pointer = read_pointer(beside.view(), beside.path_of(kPointer)).value_or("");
    const std::optional<bool> reached = is_reached(tag, pointer);
    if (reached == true) inspector.mark_finished();
    const DeepSpeedFacts facts = inspect_tag(folder, inspector);
    if (reached == false) inspector.fault(beside, kPointer, "still names " + pointer);
    if (!result.step) result.step = facts.state["global_steps"].integer();
    result.resumable = true;
    result.loadable = !facts.is_zero3;
    const std::vector<std::string> optimizer_files = folder.matching("", kOptimizerSuffix);
    inspector.add_beyond_weights(folder, optimizer_files);
    if (facts.is_zero3) {
      result.why_inseparable = "under ZeRO-3 the *_optim_states.pt files hold the only weights";
    } else if (optimizer_files.empty()) {
      result.why_inseparable =
          model_rank(0) + kModelSuffix + " holds the model and the optimizer together";
    }
  }
};

}  // namespace

DeepSpeedFacts inspect_deepspeed(const Entries& folder, const std::string& tag,
                                 Inspector& inspector) {
  inspector.add_layer("deepspeed");
  const std::optional<std::string> pointer = read_pointer(folder.view(), folder.path_of(kPointer));
  if (!pointer) {
    inspector.missing(folder, kPointer);
  } else if (*pointer != tag) {
    inspector.fault(folder, kPointer, "does not name " + tag);
  }
  inspector.mark_finished();
  return inspect_tag(folder.inner(tag), inspector);
}

std::unique_ptr<Layout> deepspeed_layout() { return std::make_unique<DeepSpeedLayout>(); }

}  // namespace stage
