// Lightning: a .ckpt for each save, named by a template, with its step and scores in its pickle.

#include <algorithm>
#include <bit>
#include <cstring>

#include "core/formats/zip.h"
#include "core/layouts/built_in.h"
#include "core/layouts/names.h"
#include "core/settings/text.h"
#include "io/path.h"

namespace stage {
namespace {

constexpr std::string_view kSuffix = ".ckpt";
constexpr const char* kMeta = "meta.pt";
constexpr const char* kDeepSpeedTag = "checkpoint";
constexpr std::size_t kScoreMaxBytes = 4096;

bool is_last(const std::string& name) {
  return name == "last.ckpt" || number_between(name, "last-v", kSuffix);
}

bool has_lightning_name(const std::string& name) {
  const std::map<std::string, double> fields = fields_in(name);
  return fields.contains("epoch") || fields.contains("step") || name.starts_with("hpc_ckpt_");
}

template <typename Float>
std::optional<double> float_at(const std::string& storage, std::int64_t index) {
  static_assert(std::endian::native == std::endian::little);
  if (index < 0 || static_cast<std::size_t>(index) >= storage.size() / sizeof(Float))
    return std::nullopt;
  Float value = 0;
  std::memcpy(&value, storage.data() + index * sizeof value, sizeof value);
  return value;
}

// A score is a tensor of one number, which lies beside the pickle.
std::optional<double> score_of(const PickleValue& score, const View& view,
                               const std::string& file) {
  if (score.number()) return score.number();
  const PickleValue storage = score.args().item(0).args().item(0);
  const std::optional<std::string> key = storage.item(2).text();
  const std::unique_ptr<Bytes> bytes = key ? view.open(file) : nullptr;
  if (!bytes) return std::nullopt;
  for (const ZipMember& member : read_zip(*bytes).members) {
    if (!member.name.ends_with("/data/" + *key)) continue;
    const std::string content = read_zip_member(*bytes, member, kScoreMaxBytes).value_or("");
    const std::int64_t index = score.args().item(1).integer().value_or(0);
    const std::string type = storage.item(1).class_name();
    if (type == "torch.FloatStorage") return float_at<float>(content, index);
    if (type == "torch.DoubleStorage") return float_at<double>(content, index);
  }
  return std::nullopt;
}

// The key of a ModelCheckpoint's state spells out its arguments.
void read_callback(const std::string& key, const PickleValue& callback, const std::string& file,
                   Inspector& inspector) {
  const std::optional<std::string> metric = callback["monitor"].text();
  if (!metric) return;
  Inspection& result = inspector.result();
  for (const auto& [path, score] : callback["best_k_models"].entries()) {
    if (base_name(path.text().value_or("")) != inspector.save().name) continue;
    if (const auto value = score_of(score, inspector.beside().view(), file))
      result.metrics[*metric] = *value;
  }
  if (!result.metric.empty()) return;
  result.metric = *metric;
  if (key.find("'mode': 'min'") != key.npos) result.mode = MetricMode::kMin;
  if (key.find("'mode': 'max'") != key.npos) result.mode = MetricMode::kMax;
  const std::string best = base_name(callback["best_model_path"].text().value_or(""));
  if (!best.empty()) result.best = best;
}

// `file` is the zip that holds `state`, or empty.
void read_pickled_state(const PickleValue& state, const std::string& file, Inspector& inspector) {
  Inspection& result = inspector.result();
  if (!result.step) result.step = state["global_step"].integer();
  for (const auto& [key, callback] : state["callbacks"].entries()) {
    read_callback(key.text().value_or(""), callback, file, inspector);
  }
}

class LightningLayout final : public Layout {
 public:
  std::string name() const override { return "lightning"; }

  void find(const Entries& folder, Run& run) const override {
    const std::vector<std::string> names = folder.matching("", kSuffix);
    if (names.empty()) return;
    const bool is_named_so =
        std::ranges::any_of(names, is_last) || std::ranges::any_of(names, has_lightning_name);
    if (!is_named_so && !is_signed(folder, names.front()) && !is_signed(folder, names.back()))
      return;
    std::vector<std::string> lasts;
    for (const std::string& name : names) {
      run.saves.push_back(save_at(folder.path(), name, step_field_in(name)));
      if (is_last(name)) lasts.push_back(name);
    }
    run.saves.back().is_overwritten_in_place =
        names.size() == 1 && !has_lightning_name(names.front());
    run.pointed_at.insert(run.pointed_at.end(), lasts.begin(), lasts.end());
    if (lasts.size() > 1) run.ambiguity = join_list(lasts, " and ") + " come from different runs";
  }

  std::vector<std::string> run_folders(const Entries& folder) const override {
    if (name_of(folder.path()) == "lightning_logs") return folder.matching("version_");
    return {"lightning_logs"};
  }

  void inspect(const Entries& folder, Inspector& inspector) const override {
    inspect_lightning(folder, inspector);
  }

 private:
  // Published models carry the signature too, but not the state of the loops.
  static bool is_signed(const Entries& folder, const std::string& name) {
    const std::unique_ptr<Bytes> bytes = folder.view().open(folder.path_of(name));
    if (!bytes) return folder.inner(name).has(kMeta);
    const PickleValue state = read_torch_pickle(*bytes).root;
    return state["pytorch-lightning_version"].exists() && state["loops"].exists();
  }
};

}  // namespace

void inspect_lightning(const Entries& path, Inspector& inspector) {
  const std::string& name = inspector.save().name;
  Inspection& result = inspector.result();
  result.metrics = metrics_in(name);
  result.loadable = true;
  if (!inspector.beside().has_folder(name)) {
    const PickleValue state = inspector.read_torch(inspector.beside(), name);
    read_pickled_state(state, path.path(), inspector);
    result.resumable = state["optimizer_states"].exists() || !state["state_dict"].exists();
  } else if (path.has(kDeepSpeedTag) || path.has("latest")) {
    const DeepSpeedFacts facts = inspect_deepspeed(path, kDeepSpeedTag, inspector);
    read_pickled_state(facts.state, "", inspector);
    result.loadable = !facts.is_zero3;
    result.resumable = true;
  } else if (!path.names().empty() && !path.has(kMeta) && !has_dcp_files(path)) {
    inspector.doubt(inspector.beside(), name, "is a folder, and not one that Lightning writes");
  } else {
    read_pickled_state(inspector.read_torch(path, kMeta), path.path_of(kMeta), inspector);
    inspector.mark_finished();
    result.resumable = inspect_dcp(path, inspector);
  }
  result.is_never_resumable = !result.resumable;
  if (result.resumable)
    result.why_inseparable = name + " holds the model and the optimizer together";
}

std::unique_ptr<Layout> lightning_layout() { return std::make_unique<LightningLayout>(); }

}  // namespace stage
