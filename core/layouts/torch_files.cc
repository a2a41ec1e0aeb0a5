// What a script writes with torch.save: NAME-STEP.pt, perhaps with an optimizer-STEP.pt beside it.

#include <algorithm>
#include <map>
#include <utility>

#include "core/layouts/built_in.h"
#include "core/layouts/file_name.h"
#include "core/layouts/names.h"
#include "core/layouts/series.h"

namespace stage {
namespace {

// A folder with more is a dataset, or a collection of models.
constexpr std::size_t kFileSeriesMax = 8;

using Series = std::multimap<std::int64_t, std::string>;

bool names_training_state(std::string_view series) {
  return has_word(series, {"optim", "optimizer", "opt", "scheduler", "scaler", "rng"});
}

bool has_optimizer(const PickleValue& state) {
  return std::ranges::any_of(state.entries(), [](const auto& entry) {
    return has_word(entry.first.text().value_or(""), {"optim", "optimizer", "optimizers", "opt"});
  });
}

bool is_bare_state_dict(const PickleValue& state) {
  const auto entries = state.entries();
  return !entries.empty() && std::ranges::all_of(entries, [](const auto& entry) {
    return entry.second.class_name().starts_with("torch._utils._rebuild");
  });
}

bool names_data(std::string_view series) {
  return has_word(series, {"data", "sample", "samples", "batch", "features", "embeddings",
                           "activations", "logits", "predictions", "preds", "outputs", "results"});
}

// A dataset's files are numbered too, and so are the parts of one model.
bool names_checkpoints(const Entries& folder, const std::string& prefix, const Series& series) {
  if (has_word(prefix, {"part", "shard", "chunk", "layer", "rank", "consolidated", "mp"}))
    return false;
  if (!names_data(prefix) &&
      (is_step_prefix(prefix) || has_word(prefix, {"checkpoint", "ckpt", "model", "weights"})))
    return true;
  if (folder.has("train_params.yaml")) return true;  // Of llama-cookbook.
  for (const std::string& name : {series.begin()->second, series.rbegin()->second}) {
    const std::unique_ptr<Bytes> bytes = folder.view().open(folder.path_of(name));
    const PickleValue state = bytes ? read_torch_pickle(*bytes).root : PickleValue();
    if (has_optimizer(state) || state["state_dict"].exists() || state["model_state_dict"].exists())
      return true;
  }
  return false;
}

// A save that lacks a file which the others have may be unfinished, or may have lost it.
void add_training_state(const Series& files, std::vector<Save>& saves) {
  for (Save& save : saves) {
    if (const auto own = files.find(*save.step); own != files.end()) {
      save.members.push_back(own->second);
    } else {
      const auto next = files.lower_bound(*save.step);
      save.absent_members.push_back(next == files.begin() ? next->second : std::prev(next)->second);
    }
  }
}

class TorchFilesLayout final : public Layout {
 public:
  std::string name() const override { return "torch"; }

  void find(const Entries& folder, Run& run) const override {
    const std::vector<std::string_view> extensions{".pt", ".pth", ".pt.tar", ".pth.tar", ".ckpt"};
    std::map<std::string, Series> weights;
    std::map<std::string, Series> training_state;
    std::vector<std::string> lone;
    for (const std::string& name : folder.names()) {
      const std::optional<FileName> parsed = parse_file_name(name, extensions);
      if (!parsed) continue;
      const bool is_state = names_training_state(parsed->series) &&
                            !has_word(parsed->series, {"model", "checkpoint", "ckpt"});
      if (parsed->step) {
        (is_state ? training_state : weights)[parsed->series].emplace(*parsed->step, name);
      } else if (!is_state && !names_data(parsed->series) &&
                 names_lone_checkpoint(parsed->series)) {
        lone.push_back(name);
      }
    }
    if (weights.size() + training_state.size() > kFileSeriesMax) return;
    for (const auto& [prefix, series] : weights) {
      if (!names_checkpoints(folder, prefix, series)) continue;
      std::vector<Save> saves;
      for (const auto& [step, name] : series) {
        // Files of one step, such as one for each rank, are one save.
        if (saves.empty() || saves.back().step != step) {
          saves.push_back(save_at(folder.path(), name, step));
        } else {
          saves.back().members.push_back(name);
        }
      }
      for (const auto& files : training_state) add_training_state(files.second, saves);
      add_series(std::move(saves), run);
    }
    const bool has_series = !run.saves.empty();
    for (const std::string& name : lone) {
      run.saves.push_back(save_at(folder.path(), name, std::nullopt));
      run.saves.back().is_overwritten_in_place = !has_series;
    }
  }

  void inspect(const Entries& /*folder*/, Inspector& inspector) const override {
    const Entries& beside = inspector.beside();
    const Save& save = inspector.save();
    const PickleValue state = inspector.read_torch(beside, save.name);
    std::vector<std::string> others(save.members.begin() + 1, save.members.end());
    inspector.check_files(beside, others);
    for (const std::string& name : save.absent_members) {
      inspector.doubt(beside, save.name, "has no file like " + name + " beside it");
    }
    Inspection& result = inspector.result();
    result.metrics = metrics_in(save.name);
    for (const char* metric : {"val_loss", "eval_loss", "val_acc", "val_accuracy"}) {
      if (const std::optional<double> value = state[metric].number())
        result.metrics[metric] = *value;
    }
    for (const char* key : {"global_step", "step"}) {
      if (!result.step && save.is_overwritten_in_place) result.step = state[key].integer();
    }
    std::erase_if(others, [](const std::string& name) { return !names_training_state(name); });
    inspector.add_beyond_weights(beside, others);
    result.loadable = true;
    result.resumable = !others.empty() || !is_bare_state_dict(state);
    result.is_never_resumable = !result.resumable;
    if (has_optimizer(state) || (others.empty() && result.resumable)) {
      result.why_inseparable = save.name + " holds the model and the rest together";
    }
  }
};

}  // namespace

std::unique_ptr<Layout> torch_files_layout() { return std::make_unique<TorchFilesLayout>(); }

}  // namespace stage
