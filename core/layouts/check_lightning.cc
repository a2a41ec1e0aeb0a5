// Lightning: a .ckpt for each checkpoint, with the step and the scores in its pickle.

#include <bit>
#include <cstring>

#include "core/formats/zip.h"
#include "core/layouts/checks.h"
#include "core/layouts/names.h"

namespace stage {
namespace {

constexpr const char* kMeta = "meta.pt";
constexpr const char* kDeepSpeedTag = "checkpoint";
constexpr std::size_t kScoreMaxBytes = 4096;

template <typename Float>
std::optional<double> float_at(const std::string& storage, std::int64_t index) {
  static_assert(std::endian::native == std::endian::little);
  if (index < 0 || static_cast<std::size_t>(index) >= storage.size() / sizeof(Float))
    return std::nullopt;
  Float value = 0;
  std::memcpy(&value, storage.data() + index * sizeof value, sizeof value);
  return value;
}

// A score is a number, or a tensor of one number whose storage is a member of the zip `file`.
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

// Reads the metric from the state of a ModelCheckpoint, whose `key` spells out its arguments.
void read_callback(const std::string& key, const PickleValue& callback, const std::string& file,
                   Inspector& inspector) {
  const std::optional<std::string> metric = callback["monitor"].text();
  if (!metric) return;
  Inspection& result = inspector.result();
  for (const auto& [path, score] : callback["best_k_models"].entries()) {
    if (base_name(path.text().value_or("")) != inspector.checkpoint().name) continue;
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
  inspector.note_recorded({state["epoch"].integer(), state["global_step"].integer()});
  for (const auto& [key, callback] : state["callbacks"].entries()) {
    read_callback(key.text().value_or(""), callback, file, inspector);
  }
}

}  // namespace

void inspect_lightning(const Entries& own, Inspector& inspector) {
  const std::string& name = inspector.checkpoint().name;
  Inspection& result = inspector.result();
  result.metrics = metrics_in(name);
  result.loadable = true;
  if (!inspector.beside().has_folder(name)) {
    const PickleValue state = inspector.read_torch(inspector.beside(), name);
    read_pickled_state(state, own.path(), inspector);
    result.resumable = state["optimizer_states"].exists() || !state["state_dict"].exists();
  } else if (own.has(kDeepSpeedTag) || own.has("latest")) {
    const DeepSpeedFacts facts = inspect_deepspeed(own, kDeepSpeedTag, inspector);
    read_pickled_state(facts.state, "", inspector);
    result.loadable = !facts.is_zero3;
    result.resumable = true;
  } else if (!own.names().empty() && !own.has(kMeta) && !has_dcp_files(own)) {
    inspector.fault(FaultKind::kNotUnderstood, inspector.beside(), name,
                    "is a folder, and not one that Lightning writes");
  } else {
    read_pickled_state(inspector.read_torch(own, kMeta), own.path_of(kMeta), inspector);
    inspector.mark_finished();
    result.resumable = inspect_dcp(own, inspector);
  }
  result.is_never_resumable = !result.resumable;
  if (result.resumable)
    result.why_inseparable = name + " holds the model and the optimizer together";
}

LayoutCheck lightning_check() { return {.inspect = inspect_lightning, .reads_step = true}; }

}  // namespace stage
