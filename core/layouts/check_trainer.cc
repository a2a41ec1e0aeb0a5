// The Trainer of Hugging Face Transformers: checkpoint-STEP, with trainer_state.json written last.

#include <algorithm>
#include <nlohmann/json.hpp>

#include "core/layouts/built_in.h"
#include "core/layouts/contents.h"
#include "core/layouts/names.h"

namespace stage {
namespace {

using Json = nlohmann::json;

constexpr const char* kTrainerState = "trainer_state.json";
constexpr const char* kArguments = "training_args.bin";

const Json& member(const Json& object, const char* key) {
  static const Json kNull;
  const auto found = object.find(key);
  return found == object.end() ? kNull : *found;
}

bool measures_model(const std::string& key) {
  return key.starts_with("eval_") && !key.ends_with("_runtime") && !key.ends_with("_per_second") &&
         !key.ends_with("_time");
}

// The log of a long run has millions of rows, of which only those of this step are needed.
JsonElementFilter rows_of_step(std::optional<std::int64_t> step) {
  return [step](const Json& state, const std::string& /*key*/, const Json& row) {
    const Json wanted = step ? Json(*step) : member(state, "global_step");
    if (!wanted.is_null()) return member(row, "step") == wanted;
    for (const auto& measured : row.items()) {
      if (measures_model(measured.key())) return true;
    }
    return false;
  };
}

void read_state(const Json& state, Inspection& result) {
  const Json& step = member(state, "global_step");
  if (step.is_number_integer()) result.recorded.step = step.get<std::int64_t>();
  if (!result.position.step) result.position.step = result.recorded.step;
  const Json& best = member(state, "best_model_checkpoint");
  if (best.is_string() && !base_name(best.get<std::string>()).empty()) {
    result.best = base_name(best.get<std::string>());
  }
  for (const Json& row : member(state, "log_history")) {
    if (!result.position.step || member(row, "step") != *result.position.step) continue;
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
    // A plain torch.nn.Module has no config.json, but then it has none of these either.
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
void inspect_zero3_weights(const Entries& folder, bool gathers_weights, Inspector& inspector) {
  Inspector trial(folder.view(), inspector.save());
  inspect_weights(folder, trial);
  const Inspection weights = trial.conclude();
  const bool are_placeholders =
      std::ranges::count(weights.faults, FaultKind::kInconsistent, &Fault::kind) > 0;
  if (!are_placeholders && (gathers_weights || has_weights(folder)))
    return inspect_weights(folder, inspector);
  if (!weights.layout.empty()) inspector.add_layer(weights.layout);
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
  if (facts.lacks_scheduler && !folder.has("scheduler.pt")) {
    inspector.absent(folder, "scheduler.pt");
  }
  if (facts.is_zero3) {
    inspect_zero3_weights(folder, facts.gathers_weights, inspector);
  } else {
    inspect_weights(folder, inspector);
  }
  inspector.add_beyond_weights(folder, folder.matching_any({"global_step", "latest", "zero_to_"}));
}

void inspect_random_states(const Entries& folder, std::int64_t ranks, Inspector& inspector) {
  if (ranks > 1 || folder.has_matching("rng_state_", ".pth")) {
    inspector.require_ranks(folder, "rng_state_", ".pth", std::max<std::int64_t>(ranks, 2));
  } else if (!folder.has("rng_state.pth")) {
    inspector.absent(folder, "rng_state.pth");
  }
}

// The Trainer saves the weights that are loaded for inference beside those of FSDP.
bool inspect_fsdp_state(const Entries& folder, Inspector& inspector) {
  bool is_sharded = false;
  inspector.in_part(FileRole::kOptimizer, [&] { is_sharded = inspect_fsdp(folder, inspector); });
  return is_sharded;
}

// Without its optimizer the Trainer resumes all the same, with a fresh one. So each file counts.
void inspect_weights_and_state(const Entries& folder, std::int64_t ranks, Inspector& inspector) {
  const bool has_deepspeed = folder.has("latest") || folder.has_matching("global_step");
  if (has_deepspeed) {
    inspect_with_deepspeed(folder, ranks, inspector);
  } else if (!has_fsdp_files(folder)) {
    inspect_weights(folder, inspector);
    // People publish a model with some of its training state, under any name.
    if (!inspector.save().is_numbered()) inspector.excuse_absent_files();
    if (!folder.has("optimizer.pt")) inspector.absent(folder, "optimizer.pt");
  } else if (inspect_fsdp_state(folder, inspector) && !has_weights(folder)) {
    inspector.result().why_inseparable =
        "its only weights are the shards of FSDP, which load only into a training job";
  } else {
    inspect_weights(folder, inspector);
    inspector.add_beyond_weights(folder, folder.matching("pytorch_model_fsdp"));
  }
  if (!has_deepspeed && !folder.has("scheduler.pt")) inspector.absent(folder, "scheduler.pt");
  inspect_random_states(folder, ranks, inspector);

  std::vector<std::string> files = folder.matching_any({"optimizer", "scheduler", "scaler"}, ".pt");
  for (const std::string& name : folder.matching("rng_state", ".pth")) files.push_back(name);
  inspector.check_files(folder, files);
  inspector.add_beyond_weights(folder, files);
  inspector.result().resumable = true;
}

}  // namespace

void inspect_trainer(const Entries& own, Inspector& inspector) {
  const Save& save = inspector.save();
  // Sharded FSDP skips the step that saves the model and the arguments.
  const bool is_sharded = own.has("pytorch_model_fsdp_0") && !has_model_weights(own);
  // The Trainer writes its arguments before the optimizer. So this is another trainer's save, or
  // what the purge has left of one, or a published model.
  const bool is_foreign = !own.has(kArguments) && !is_sharded && own.has("optimizer.pt");
  if (!own.has(kTrainerState) && (is_foreign || !save.is_numbered())) {
    inspector.fault(FaultKind::kUnusual, own, kTrainerState, "is missing");
  } else if (const auto state =
                 inspector.read_json(own, kTrainerState, rows_of_step(save.key.step))) {
    read_state(*state, inspector.result());
  }
  inspector.mark_finished();

  const PickleValue arguments =
      own.has(kArguments) ? inspector.read_torch(own, kArguments) : PickleValue();
  read_metric(arguments, inspector.result());
  if (!own.has(kArguments) && !is_sharded) {
    if (own.has(kTrainerState) && save.is_numbered()) {
      inspector.absent(own, kArguments);
    } else {
      inspector.fault(FaultKind::kUnusual, own, kArguments, "is missing");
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

}  // namespace stage
