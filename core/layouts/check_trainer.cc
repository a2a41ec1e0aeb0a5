// The Trainer of Hugging Face Transformers: checkpoint-STEP, with trainer_state.json written last.

#include <algorithm>
#include <nlohmann/json.hpp>

#include <cmath>
#include "core/layouts/checks.h"
#include "core/layouts/contents.h"
#include "core/layouts/names.h"

namespace stage {
namespace {

using Json = nlohmann::json;

constexpr const char* kTrainerState = "trainer_state.json";
constexpr const char* kArguments = "training_args.bin";

bool measures_model(const std::string& key) {
  return key.starts_with("eval_") && !key.ends_with("_runtime") && !key.ends_with("_per_second") &&
         !key.ends_with("_time");
}

// The log of a long run has millions of rows, so only the rows of this step are kept. While the
// step is still unknown, the rows that have a metric are kept.
JsonElementFilter rows_of_step(std::optional<std::int64_t> step) {
  return [step](const Json& state, const std::string& /*key*/, const Json& row) {
    const Json wanted = step ? Json(*step) : json_field(state, "global_step");
    if (!wanted.is_null()) return json_field(row, "step") == wanted;
    for (const auto& measured : row.items()) {
      if (measures_model(measured.key())) return true;
    }
    return false;
  };
}

// By default the Trainer logs 0 in place of a loss that is NaN. The gradient's norm then tells.
bool shows_nan_loss(const Json& row) {
  const auto is_nan = [&](const char* key) {
    const Json& value = json_field(row, key);
    return value.is_number() && !std::isfinite(value.get<double>());
  };
  return is_nan("loss") || (json_field(row, "loss") == 0 && is_nan("grad_norm"));
}

void read_state(const Json& state, Inspector& inspector) {
  Inspection& result = inspector.result();
  inspector.note_recorded({.step = json_integer(state, "global_step")});
  const std::string best = base_name(json_text(state, "best_model_checkpoint"));
  if (!best.empty()) result.best = best;
  for (const Json& row : json_field(state, "log_history")) {
    if (!result.position.step || json_field(row, "step") != *result.position.step) continue;
    if (shows_nan_loss(row)) result.nan_loss = "loss";
    for (const auto& [key, value] : row.items()) {
      if (value.is_number() && measures_model(key)) result.metrics[key] = value.get<double>();
    }
  }
}

void read_metric(const PickleValue& arguments, Inspection& result) {
  const std::optional<std::string> metric = arguments["metric_for_best_model"].text();
  if (!metric) return;
  result.metric = metric->starts_with("eval_") ? *metric : "eval_" + *metric;
  const std::optional<bool> is_greater_better = arguments["greater_is_better"].boolean();
  result.mode = mode_by_name(result.metric);
  if (is_greater_better) result.mode = *is_greater_better ? MetricMode::kMax : MetricMode::kMin;
}

void inspect_weights(const Entries& folder, Inspector& inspector) {
  inspector.result().loadable = true;
  const std::vector<std::string> adapters = adapters_in(folder);
  for (const std::string& adapter : adapters) inspect_adapter(folder.inner(adapter), inspector);
  if (adapters.empty() && !folder.has("config.json")) {
    // A plain torch.nn.Module has no config.json, but then it has neither of these two files.
    if (folder.has("generation_config.json") || folder.has_matching("", ".index.json"))
      inspector.absent(folder, "config.json");
    inspector.expect_like_neighbors(folder, {"config.json", "*.safetensors", "*model*.bin"});
  }
  if (has_model_weights(folder)) {
    inspect_model_weights(folder, inspector);
  } else if (adapters.empty()) {
    // A subclass may save the weights in a form of its own.
    const bool has_others = inspect_other_weights({"global_step", "pytorch_model_fsdp"}, inspector);
    if (!has_others) inspector.absent(folder, "model.safetensors");
    if (has_others && folder.has("config.json"))
      inspector.expect_like_neighbors(folder, {"*.safetensors", "*model*.bin"});
  }
  inspect_model_settings(folder, inspector);
}

bool has_weights(const Entries& folder) {
  return has_model_weights(folder) || !adapters_in(folder).empty();
}

// ZeRO-3 may leave no weights, or an adapter without tensors, and still resume from its own files.
// So the weights are first checked by a separate Inspector, whose faults can be discarded.
void inspect_zero3_weights(const Entries& folder, bool gathers_weights, Inspector& inspector) {
  Inspector trial(folder.view(), inspector.checkpoint());
  inspect_weights(folder, trial);
  const Inspection weights = trial.conclude();
  const bool are_placeholders =
      std::ranges::count(weights.faults, FaultKind::kInconsistent, &Fault::kind) > 0;
  if (!are_placeholders && (gathers_weights || has_weights(folder)))
    return inspect_weights(folder, inspector);
  if (!weights.layout.empty()) inspector.add_layout_name(weights.layout);
  inspector.result().why_inseparable =
      weights.why() + "; the files of ZeRO-3 hold the only weights";
}

void inspect_with_deepspeed(const Entries& folder, std::int64_t& ranks, Inspector& inspector) {
  const std::vector<std::string> tags = folder.matching("global_step");
  std::string tag = "global_step" + std::to_string(inspector.result().position.step.value_or(0));
  // DeepSpeed counts its steps by itself.
  if (!folder.has(tag) && !tags.empty()) tag = tags.front();
  DeepSpeedFacts facts;
  inspector.in_part(FileRole::kOptimizer,
                    [&] { facts = inspect_deepspeed(folder, tag, inspector); });
  ranks = std::max(ranks, facts.ranks);
  if (facts.lacks_scheduler) inspector.expect(folder, "scheduler.pt");
  if (facts.is_zero3) {
    inspect_zero3_weights(folder, facts.gathers_weights, inspector);
  } else {
    inspect_weights(folder, inspector);
  }
  inspector.add_beyond_weights(folder, folder.expand_all({"global_step*", "latest*", "zero_to_*"}));
}

void inspect_random_states(const Entries& folder, std::int64_t ranks, Inspector& inspector) {
  if (ranks > 1 || folder.has_matching("rng_state_", ".pth")) {
    inspector.require_ranks(folder, "rng_state_", ".pth", std::max<std::int64_t>(ranks, 2));
  } else {
    inspector.expect(folder, "rng_state.pth");
  }
}

// Checks FSDP's files as training state, because the Trainer saves the weights for inference beside
// them. Returns whether FSDP's weights are in shards.
bool inspect_fsdp_state(const Entries& folder, Inspector& inspector) {
  bool is_sharded = false;
  inspector.in_part(FileRole::kOptimizer, [&] { is_sharded = inspect_fsdp(folder, inspector); });
  return is_sharded;
}

// Every file is required, since the Trainer would silently resume with a fresh optimizer.
void inspect_weights_and_state(const Entries& folder, std::int64_t ranks, Inspector& inspector) {
  const bool has_deepspeed = folder.has("latest") || folder.has_matching("global_step");
  if (has_deepspeed) {
    inspect_with_deepspeed(folder, ranks, inspector);
  } else if (!folder.has_matching("pytorch_model_fsdp") && !folder.has("optimizer.bin") &&
             !folder.has("optimizer_0")) {
    inspect_weights(folder, inspector);
    // People publish a model with some of its training state, under any name.
    if (!inspector.checkpoint().is_numbered()) inspector.excuse_absent_files();
    inspector.expect(folder, "optimizer.pt");
  } else if (inspect_fsdp_state(folder, inspector) && !has_weights(folder)) {
    inspector.result().why_inseparable =
        "its only weights are the shards of FSDP, which load only into a training job";
  } else {
    inspect_weights(folder, inspector);
    inspector.add_beyond_weights(folder, folder.matching("pytorch_model_fsdp"));
  }
  if (!has_deepspeed) inspector.expect(folder, "scheduler.pt");
  inspect_random_states(folder, ranks, inspector);

  const auto files =
      folder.expand_all({"optimizer*.pt", "scheduler*.pt", "scaler*.pt", "rng_state*.pth"});
  inspector.check_files(folder, files);
  inspector.add_beyond_weights(folder, files);
  inspector.result().resumable = true;
}

void inspect_trainer(const Entries& own, Inspector& inspector) {
  const FoundCheckpoint& checkpoint = inspector.checkpoint();
  // Sharded FSDP skips the step that saves the model and the arguments.
  const bool is_sharded = own.has("pytorch_model_fsdp_0") && !has_model_weights(own);
  // The Trainer writes its arguments before the optimizer. An optimizer without them is therefore
  // another trainer's checkpoint, or what the purge has left, or a published model.
  const bool is_foreign = !own.has(kArguments) && !is_sharded && own.has("optimizer.pt");
  if (!own.has(kTrainerState) && (is_foreign || !checkpoint.is_numbered())) {
    inspector.doubt_absence(own, kTrainerState);
  } else if (const auto state =
                 inspector.read_json(own, kTrainerState, rows_of_step(checkpoint.key.step))) {
    read_state(*state, inspector);
  }
  inspector.mark_finished();

  const PickleValue arguments =
      own.has(kArguments) ? inspector.read_torch(own, kArguments) : PickleValue();
  read_metric(arguments, inspector.result());
  if (!own.has(kArguments) && !is_sharded) {
    if (own.has(kTrainerState) && checkpoint.is_numbered()) {
      inspector.absent(own, kArguments);
    } else {
      inspector.doubt_absence(own, kArguments);
    }
  }
  if (arguments["save_only_model"].boolean().value_or(false)) {
    inspect_weights(own, inspector);
    inspector.result().is_never_resumable = true;
  } else {
    const PickleValue ranks = arguments["distributed_state"]["num_processes"];
    inspect_weights_and_state(own, ranks.integer().value_or(0), inspector);
  }
}

}  // namespace

LayoutCheck trainer_check() { return {.inspect = inspect_trainer, .checks_marker = true}; }

}  // namespace stage
