// DeepSpeed: a folder for each tag, and a file `latest` beside them. Rank 0 may write that while
// other ranks are still saving, so every file is checked.

#include <fmt/format.h>
#include <algorithm>

#include "core/layouts/checks.h"
#include "core/layouts/names.h"
#include "core/layouts/pointer.h"

namespace stage {
namespace {

constexpr const char* kPointer = "latest";
constexpr const char* kScript = "zero_to_fp32.py";
constexpr const char* kModelSuffix = "_model_states.pt";
constexpr const char* kOptimizerSuffix = "_optim_states.pt";

std::string model_rank(std::int64_t rank) { return fmt::format("mp_rank_{:02}", rank); }

// Under Ulysses sequence parallelism, each data rank writes a single file, whose "mp_rank" is its
// rank in the sequence group. Returns whether the files fit that scheme.
bool has_one_file_per_rank(const Entries& tag, const std::string& prefix, const char* suffix,
                           std::int64_t data_ranks) {
  const std::int64_t files = std::ssize(tag.matching(prefix, suffix));
  const std::int64_t groups = std::ssize(tag.matching(prefix, "_" + model_rank(0) + suffix));
  if (files != data_ranks || groups == 0 || groups == files) return false;
  for (std::int64_t rank = 0; rank < data_ranks; ++rank) {
    if (!tag.has(prefix + std::to_string(rank) + "_" + model_rank(rank % (files / groups)) +
                 suffix))
      return false;
  }
  return true;
}

// Requires a file for each pair of a data-parallel and a model-parallel rank.
void require_all_ranks(const Entries& tag, const DeepSpeedFacts& facts, Inspector& inspector) {
  const PickleValue& state = facts.state;
  const std::int64_t data_ranks = std::max<std::int64_t>(
      state["dp_world_size"].integer().value_or(1),
      std::ssize(tag.matching("zero_pp_rank_", "_" + model_rank(0) + kModelSuffix)));
  const std::int64_t stated_model_ranks = state["mp_world_size"].integer().value_or(1);
  const std::int64_t model_ranks = std::clamp<std::int64_t>(
      std::max<std::int64_t>(stated_model_ranks,
                             std::ssize(tag.matching("mp_rank_", kModelSuffix))),
      1, std::ssize(tag.names()) + 1);
  const auto require_grid = [&](const std::string& prefix, const char* suffix) {
    if (stated_model_ranks == 1 && has_one_file_per_rank(tag, prefix, suffix, data_ranks)) return;
    for (std::int64_t rank = 0; rank < model_ranks; ++rank)
      inspector.require_ranks(tag, prefix, "_" + model_rank(rank) + suffix, data_ranks);
  };
  if (facts.is_zero3) require_grid("zero_pp_rank_", kModelSuffix);
  for (std::int64_t rank = 0; rank < model_ranks && !facts.is_zero3; ++rank) {
    if (!tag.has(model_rank(rank) + kModelSuffix))
      inspector.missing(tag, model_rank(rank) + kModelSuffix);
  }
  const bool is_bf16 = tag.has_matching("bf16_zero_pp_rank_", kOptimizerSuffix);
  const std::string prefix = is_bf16 ? "bf16_zero_pp_rank_" : "zero_pp_rank_";
  const bool has_optimizer_inside =
      state["optimizer"].kind() == PickleKind::kDict || tag.has_matching("expp_rank_");
  if (tag.has_matching(prefix, kOptimizerSuffix) || !has_optimizer_inside)
    require_grid(prefix, kOptimizerSuffix);
}

void inspect_deepspeed_checkpoint(const Entries& own, Inspector& inspector) {
  Inspection& result = inspector.result();
  const Entries& beside = inspector.beside();
  if (beside.facts(kScript)) result.side_members.emplace_back(kScript);
  const DeepSpeedFacts facts = inspect_deepspeed_tag(own, inspector);
  inspector.note_recorded({.step = facts.state["global_steps"].integer()});
  result.resumable = true;
  result.loadable = !facts.is_zero3;
  const std::vector<std::string> optimizer_files = own.matching("", kOptimizerSuffix);
  inspector.add_beyond_weights(own, optimizer_files);
  if (facts.is_zero3) {
    result.why_inseparable = "under ZeRO-3 the *_optim_states.pt files hold the only weights";
  } else if (facts.state["optimizer"].kind() == PickleKind::kDict && optimizer_files.empty()) {
    result.why_inseparable =
        model_rank(0) + kModelSuffix + " holds the model and the optimizer together";
  }
}

}  // namespace

bool is_deepspeed_tag(const Entries& folder) {
  return folder.has_matching("mp_rank_", "_states.pt") ||
         folder.has_matching("zero_pp_rank_", "_states.pt") ||
         folder.has_matching("bf16_zero_pp_rank_", "_states.pt");
}

DeepSpeedFacts inspect_deepspeed_tag(const Entries& tag, Inspector& inspector) {
  inspector.add_layout_name("deepspeed");
  DeepSpeedFacts facts{.is_zero3 = tag.has_matching("zero_pp_rank_", kModelSuffix)};
  facts.state = inspector.read_torch(
      tag, (facts.is_zero3 ? "zero_pp_rank_0_" : "") + model_rank(0) + kModelSuffix);
  const PickleValue zero = facts.state["ds_config"]["zero_optimization"];
  facts.gathers_weights =
      zero["stage3_gather_16bit_weights_on_model_save"].boolean().value_or(false);
  facts.lacks_scheduler = facts.state["lr_scheduler"].kind() == PickleKind::kNone;
  facts.ranks = facts.state["dp_world_size"].integer().value_or(0);

  require_all_ranks(tag, facts, inspector);
  inspector.check_files(tag, tag.matching("", "_states.pt"));
  inspector.expect_like_neighbors(tag, {"layer_*", "expp_rank_*", "offloaded_tensors/*"});
  if (facts.ranks == 0) inspector.expect_like_neighbors(tag, {"*_states.pt"});
  return facts;
}

DeepSpeedFacts inspect_deepspeed(const Entries& folder, const std::string& tag,
                                 Inspector& inspector) {
  const std::optional<std::string> pointer = read_pointer(folder, kPointer);
  if (!pointer) {
    inspector.absent(folder, kPointer);
  } else if (*pointer != tag && (pointer->empty() || !folder.has(*pointer))) {
    inspector.fault(FaultKind::kInconsistent, folder, kPointer, "does not name " + tag);
  }
  inspector.mark_finished();
  return inspect_deepspeed_tag(folder.inner(tag), inspector);
}

LayoutCheck deepspeed_check() {
  return {.inspect = inspect_deepspeed_checkpoint, .checks_marker = true};
}

}  // namespace stage
