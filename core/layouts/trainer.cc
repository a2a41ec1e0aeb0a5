// The Trainer of Hugging Face Transformers: checkpoint-STEP, with trainer_state.json written last.

#include <algorithm>
#include <nlohmann/json.hpp>

#include "core/layouts/built_in.h"
#include "core/layouts/names.h"
#include "io/path.h"

namespace stage {
namespace {

using Json = nlohmann::json;

constexpr const char* kTrainerState = "trainer_state.json";
constexpr const char* kArguments = "training_args.bin";
constexpr const char* kIncomplete = "checkpoint-is-incomplete.txt";  // Of a save on SIGTERM.
constexpr std::string_view kStagingPrefix = "tmp-checkpoint-";

bool has_training_state(const Entries& folder) {
  return folder.has("optimizer.pt") || folder.has("scheduler.pt") ||
         folder.has_matching("rng_state", ".pth");
}

bool has_usual_name(const Entries& folder) {
  return number_between(name_of(folder.path()), "checkpoint-").has_value();
}

const Json& member(const Json& object, const char* key) {
  static const Json kNull;
  const auto found = object.find(key);
  return found == object.end() ? kNull : *found;
}

bool measures_model(const std::string& key) {
  return key.starts_with("eval_") && !key.ends_with("_runtime") && !key.ends_with("_per_second") &&
         !key.ends_with("_time");
}

void read_state(const Json& state, Inspection& result) {
  const Json& step = member(state, "global_step");
  if (!result.step && step.is_number_integer()) result.step = step.get<std::int64_t>();
  const Json& best = member(state, "best_model_checkpoint");
  if (best.is_string() && !base_name(best.get<std::string>()).empty()) {
    result.best = base_name(best.get<std::string>());
  }
  for (const Json& row : member(state, "log_history")) {
    if (!row.is_object() || !result.step || member(row, "step") != *result.step) continue;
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
  const std::vector<std::string> adapters = adapters_in(folder);
  for (const std::string& adapter : adapters) inspect_adapter(folder.inner(adapter), inspector);
  if (adapters.empty() || has_model_weights(folder)) inspect_model_weights(folder, inspector);
  // A plain torch.nn.Module has no config.json, but then it has none of these either.
  if (adapters.empty() && !folder.has("config.json")) {
    if (folder.has("generation_config.json") || folder.has_matching("", ".index.json"))
      inspector.missing(folder, "config.json");
    inspector.compare_with_neighbor(folder, {"config.json"});
  }
  inspect_model_settings(folder, inspector);
  inspector.result().loadable = true;
}

bool has_weights(const Entries& folder) {
  return has_model_weights(folder) || !adapters_in(folder).empty();
}

// ZeRO-3 may leave no weights, or an adapter without tensors, and still resume from its own files.
void inspect_zero3_weights(const Entries& folder, bool gathers_weights, Inspector& inspector) {
  Inspector trial(folder.view(), inspector.save());
  inspect_weights(folder, trial);
  const Inspection weights = trial.conclude();
  if (!weights.why.ends_with(kHoldsNoTensors) && (gathers_weights || has_weights(folder))) {
    return inspect_weights(folder, inspector);
  }
  if (!weights.layout.empty()) inspector.add_layer(weights.layout);
  inspector.result().why_inseparable = weights.why + "; the files of ZeRO-3 hold the only weights";
}

void inspect_with_deepspeed(const Entries& folder, std::int64_t& ranks, Inspector& inspector) {
  const std::vector<std::string> tags = folder.matching("global_step");
  std::string tag = "global_step" + std::to_string(inspector.result().step.value_or(0));
  // DeepSpeed counts its steps by itself.
  if (!folder.has(tag) && !tags.empty()) tag = tags.front();
  const DeepSpeedFacts facts = inspect_deepspeed(folder, tag, inspector);
  ranks = std::max(ranks, facts.ranks);
  if (facts.lacks_scheduler && !folder.has("scheduler.pt")) {
    inspector.missing(folder, "scheduler.pt");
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
    if (ranks == 0) inspector.compare_with_neighbor(folder, {"rng_state_"});
  } else if (!folder.has("rng_state.pth")) {
    inspector.missing(folder, "rng_state.pth");
  }
}

// Without its optimizer the Trainer resumes all the same, with a fresh one. So each file counts.
void inspect_weights_and_state(const Entries& folder, std::int64_t ranks, Inspector& inspector) {
  const bool has_deepspeed = folder.has("latest") || folder.has_matching("global_step");
  if (has_deepspeed) {
    inspect_with_deepspeed(folder, ranks, inspector);
  } else if (!has_fsdp_files(folder)) {
    inspect_weights(folder, inspector);
    // People publish a model with some of its training state, under any name.
    if (!inspector.save().step) inspector.excuse_missing_files();
    if (!folder.has("optimizer.pt")) inspector.missing(folder, "optimizer.pt");
  } else if (inspect_fsdp(folder, inspector) && !has_weights(folder)) {
    inspector.result().why_inseparable =
        "its only weights are the shards of FSDP, which load only into a training job";
  } else {
    inspect_weights(folder, inspector);
    inspector.add_beyond_weights(folder, folder.matching("pytorch_model_fsdp"));
  }
  if (!has_deepspeed && !folder.has("scheduler.pt")) inspector.missing(folder, "scheduler.pt");
  inspect_random_states(folder, ranks, inspector);

  std::vector<std::string> files = folder.matching_any({"optimizer", "scheduler", "scaler"}, ".pt");
  for (const std::string& name : folder.matching("rng_state", ".pth")) files.push_back(name);
  inspector.check_files(folder, files);
  inspector.add_beyond_weights(folder, files);
  inspector.result().resumable = true;
}

// Each save writes the arguments next after the weights, which people also convert in place. In a
// copy without times, the files that came before the arguments account for the delay.
void check_state_follows_arguments(const Entries& folder, Inspector& inspector) {
  const View& view = folder.view();
  const std::optional<FileFacts> state = view.facts(folder.path_of(kTrainerState));
  const std::optional<FileFacts> arguments = view.facts(folder.path_of(kArguments));
  if (!state || !arguments || arguments->modified <= state->modified) return;
  std::vector<std::string> names = folder.names();
  for (const std::string& name : folder.names()) {
    for (const std::string& inner : view.names(folder.path_of(name))) {
      names.push_back(join(name, inner));
    }
  }
  std::vector<std::string> earlier;
  view.for_each(names.size(), [&](std::size_t i) {
    const std::optional<FileFacts> facts = view.facts(folder.path_of(names[i]));
    if (facts && facts->modified <= arguments->modified) earlier.push_back(names[i]);
  });
  inspector.check_marker_is_last(folder, kTrainerState, earlier);
}

class TrainerLayout final : public Layout {
 public:
  std::string name() const override { return "trainer"; }

  // A final model has the state and the arguments beside it too, but nothing to resume from.
  bool holds_save(const Entries& folder) const override {
    const bool has_own_files = folder.has(kTrainerState) || folder.has(kArguments);
    if (has_usual_name(folder)) return has_own_files || folder.has_matching("rng_state", ".pth");
    return has_own_files && has_training_state(folder);
  }

  bool may_have_begun(const Entries& folder) const override {
    if (!has_usual_name(folder)) return false;
    return folder.names().empty() || has_model_weights(folder) || has_fsdp_files(folder) ||
           !folder
                .matching_any({".tmp", "adapter_", "config.json", "generation_config.json",
                               "README.md", kIncomplete})
                .empty();
  }

  void find(const Entries& folder, Run& run) const override {
    for (const std::string& name : folder.matching(kStagingPrefix)) {
      run.saves.push_back(save_at(folder.path(), name, number_between(name, kStagingPrefix)));
    }
  }

  std::vector<std::string> markers(const Save& save) const override {
    return {join(save.name, kTrainerState)};
  }

  void inspect(const Entries& folder, Inspector& inspector) const override {
    const Save& save = inspector.save();
    if (save.name.starts_with(kStagingPrefix)) {
      return inspector.fault(inspector.beside(), save.name, "has not been given its final name");
    }
    if (folder.has(kIncomplete)) return inspector.fault(folder, kIncomplete, "is still there");
    if (!save.step && !folder.has(kTrainerState)) {
      inspector.doubt(folder, kTrainerState, "is missing");
    } else if (const std::optional<Json> state = inspector.read_json(folder, kTrainerState)) {
      read_state(*state, inspector.result());
    }
    if (inspector.is_broken()) return;
    inspector.mark_finished();

    const PickleValue arguments =
        folder.has(kArguments) ? inspector.read_torch(folder, kArguments) : PickleValue();
    read_metric(arguments, inspector.result());
    // Sharded FSDP skips the step that saves the model and the arguments.
    const bool is_sharded = folder.has("pytorch_model_fsdp_0") && !has_model_weights(folder);
    if (!folder.has(kArguments) && !is_sharded) {
      // Under another name it may be a published model, which need not have them.
      if (save.step) inspector.missing(folder, kArguments);
      inspector.doubt(folder, kArguments, "is missing");
    }
    if (arguments["save_only_model"].boolean().value_or(false)) {
      inspect_weights(folder, inspector);
      inspector.result().is_never_resumable = true;
    } else {
      const PickleValue ranks = arguments["distributed_state"]["num_processes"];
      inspect_weights_and_state(folder, ranks.integer().value_or(0), inspector);
    }
    if (save.step) check_state_follows_arguments(folder, inspector);
  }
};

}  // namespace

std::unique_ptr<Layout> trainer_layout() { return std::make_unique<TrainerLayout>(); }

}  // namespace stage
