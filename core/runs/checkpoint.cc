#include "core/runs/checkpoint.h"

#include <utility>

#include "io/path.h"

namespace stage {

Inspection inspect_item(Item& item, Reading reading) {
  const CheckpointFacts& facts = *item.header().checkpoint;
  Inspection inspection{.layout = facts.layout,
                        .state = CheckpointState::kDamaged,
                        .was_finished = item.header().damage.empty(),
                        .step = facts.position.step,
                        .saved = facts.position.saved};
  if (!item.header().damage.empty()) {
    inspection.why = "it was copied by force: " + item.header().damage;
  } else if (!item.is_readable()) {
    inspection.why = "its manifest cannot be read";
  } else if (const Differences differences = item.inspect(reading); !differences.agree()) {
    inspection.why = differences.describe();
  } else {
    inspection.state = CheckpointState::kComplete;
    inspection.loadable = facts.loadable;
    inspection.resumable = facts.resumable;
    inspection.is_never_resumable = facts.is_never_resumable;
    inspection.metric = facts.metric;
    inspection.metrics = facts.metrics;
    inspection.mode = facts.mode;
    if (!facts.best.empty()) inspection.best = facts.best;
    if (!facts.base_model.empty()) inspection.base_model = facts.base_model;
  }
  return inspection;
}

Checkpoint checkpoint_of(Item item, bool is_copy) {
  const CheckpointFacts facts = *item.header().checkpoint;
  return {.name = facts.name,
          .path = join(item.path(), facts.path),
          .position = facts.position,
          .item = std::move(item),
          .is_copy = is_copy};
}

void record_later_save(Context& context, const std::string& item, const std::string& run,
                       Time saved) {
  context.keep_books("record the save time of " + item, [&] {
    Item copy = Item::open(context, item);
    ManifestHeader header = copy.header();
    if (!copy.is_mine() || !header.checkpoint || header.checkpoint->run != run ||
        header.checkpoint->position.saved >= saved) {
      return;
    }
    header.checkpoint->position.saved = saved;
    const Contents& contents = copy.contents();
    copy.replace_state_file(kManifestFile,
                            [&](const File& file) { write_manifest(file, header, contents); });
  });
}

std::string fault_of(const Inspection& inspection) {
  if (inspection.state == CheckpointState::kComplete) return {};
  return std::string(to_string(inspection.state)) + ": " + inspection.why;
}

void warn_of_passing_over(Context& context, const Checkpoint& checkpoint, const std::string& why) {
  context.reporter.warn("passing over " + checkpoint.path + " (" + why + ")");
}

std::optional<std::pair<std::string, double>> headline_metric(const Inspection& inspection) {
  for (const std::string& name :
       {inspection.metric, std::string("eval_loss"), std::string("val_loss")}) {
    if (const auto found = inspection.metrics.find(name); found != inspection.metrics.end())
      return *found;
    if (!inspection.metric.empty()) return std::nullopt;
  }
  if (inspection.metrics.size() == 1) return *inspection.metrics.begin();
  return std::nullopt;
}

}  // namespace stage
