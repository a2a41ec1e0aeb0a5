#include "core/runs/checkpoint.h"

#include <algorithm>
#include <utility>

#include "core/items/known_files.h"
#include "core/runs/save_usage.h"
#include "io/base/path.h"
#include "io/fs/links.h"
#include "policies/name_keys.h"
#include "policies/name_numbers.h"
#include "policies/name_words.h"

namespace stage {
namespace {

NameKeys keys_in(const std::string& name) {
  const ParsedName parsed = parse_name(name);
  return keys_of({&parsed, 1}, {});
}

Label label_of_copy(const Layouts& layouts, const CheckpointFacts& facts) {
  const Layout* layout = layouts.named(facts.layout);
  const std::optional<PatternMatch> match =
      layout != nullptr ? layout->match(facts.name) : std::nullopt;
  return match && match->key().is_set() ? Label::kStrong : keys_in(facts.name).label;
}

bool names_no_trainer(const std::string& layouts) {
  return is_one_of(layouts.substr(0, layouts.find('+')), {"general", "torch", "model", "peft"});
}

}  // namespace

Inspection inspect_item(Item& item, Reading reading) {
  const ManifestHeader& header = item.header();
  const CheckpointFacts& facts = *header.checkpoint;
  Inspection inspection{
      .layout = facts.layout, .was_finished = header.damage.empty(), .position = facts.position};
  const FileRole lacked = facts.lacks_state ? FileRole::kOptimizer : FileRole::kWeights;
  const auto add_fault = [&](FaultKind kind, FileRole role, std::string what) {
    inspection.faults.push_back(
        {.kind = kind, .role = role, .path = item.path(), .what = std::move(what)});
  };
  if (!header.damage.empty()) {
    add_fault(FaultKind::kMissing, lacked, "it was copied with --force: " + header.damage);
  } else if (!item.is_readable()) {
    add_fault(FaultKind::kCut, FileRole::kWeights, "stage's list of its files cannot be read");
  } else if (const Differences differences = item.inspect(reading); !differences.agree()) {
    add_fault(FaultKind::kInconsistent, FileRole::kWeights, differences.describe());
  } else {
    if (facts.lacks_state) {
      add_fault(FaultKind::kUnusual, lacked, "its source had lost its optimizer");
    } else if (!facts.doubt.empty()) {
      add_fault(FaultKind::kUnusual, lacked, "its source may not have been whole: " + facts.doubt);
    }
    inspection.loadable = facts.loadable;
    inspection.resumable = facts.resumable;
    inspection.is_never_resumable = facts.is_never_resumable;
    inspection.metric = facts.metric;
    inspection.metrics = facts.metrics;
    inspection.mode = facts.mode;
    inspection.nan_loss = facts.nan_loss;
    if (!facts.best.empty()) inspection.best = facts.best;
    if (!facts.base_model.empty()) inspection.base_model = facts.base_model;
  }
  inspection.state = state_with(inspection.faults, true);
  return inspection;
}

Checkpoint checkpoint_of(FoundCheckpoint save) {
  Checkpoint checkpoint{.name = save.name,
                        .path = save.path(),
                        .position = {.step = save.key.step, .epoch = save.key.epoch},
                        .is_final = save.is_final};
  checkpoint.save = std::move(save);
  return checkpoint;
}

Checkpoint checkpoint_of(Item item, bool is_copy) {
  CheckpointFacts facts = *item.header().checkpoint;
  // If the manifest has no epoch, the checkpoint's name may give it.
  if (const NameKeys named = keys_in(facts.name); !facts.position.epoch &&
                                                  named.label == Label::kStrong &&
                                                  named.keys.front().step == facts.position.step)
    facts.position.epoch = named.keys.front().epoch;
  return {.name = facts.name,
          .path = join(item.path(), facts.path),
          .position = facts.position,
          .item = std::make_shared<Item>(std::move(item)),
          .is_copy = is_copy,
          .is_final = facts.is_final};
}

bool is_named_best(const Checkpoint& checkpoint) {
  return !checkpoint.position.key().is_set() && has_word(checkpoint.name, {"best"});
}

Candidate candidate_of(const Checkpoint& checkpoint) {
  return {checkpoint.position, checkpoint.is_copy, checkpoint.item && !checkpoint.item->is_plain(),
          checkpoint.is_final, is_named_best(checkpoint)};
}

bool may_be_purged_at(Context& context, const std::string& path, Time purge_clock) {
  const Tier* tier = context.tier_of(path);
  return tier != nullptr && tier->purge_after &&
         may_be_purged(purge_clock, *tier->purge_after, context.caller.now());
}

std::vector<std::size_t> newest_first(const Checkpoints& checkpoints, Order order,
                                      bool is_saved_over) {
  std::vector<Position*> positions;
  for (Checkpoint* one : checkpoints) positions.push_back(&one->position);
  fill_in_epochs(positions);
  std::vector<Candidate> candidates;
  candidates.reserve(checkpoints.size());
  for (const Checkpoint* one : checkpoints) candidates.push_back(candidate_of(*one));
  return newest_first(candidates, order, is_saved_over);
}

void trust_known_weights(Context& context, const Layouts& layouts, Checkpoint& checkpoint,
                         const Checkpoints& others) {
  std::map<std::string, Stamp> late;
  for (const Fault& fault : checkpoint.inspection->faults) {
    if (fault.kind != FaultKind::kNewerThanRest) return;
    late[fault.path] = context.disk.status_of(fault.path).value_or(FileStatus()).stamp;
  }
  for (Checkpoint* other : others) {
    if (late.empty() || !other->item || other->name != checkpoint.name ||
        !other->item->header().checkpoint->resumable || !other->item->is_readable())
      continue;
    const std::string root =
        other->path == other->item->path() ? checkpoint.path : checkpoint.save->folder;
    if (files_known_to(context, *other->item, root, late).size() < late.size()) continue;
    checkpoint.inspection = layouts.inspect(*checkpoint.save, LateWeights::kTrust);
    return;
  }
}

void doubt_if_partly_purged(Context& context, Checkpoint& checkpoint, const Checkpoints& others) {
  Inspection& inspection = *checkpoint.inspection;
  if (!checkpoint.save || !inspection.resumable || !names_no_trainer(inspection.layout)) return;
  const Tier* tier = context.tier_of(checkpoint.path);
  if (tier == nullptr || !tier->purge_after) return;
  for (const Checkpoint* other : others) {
    if (!other->item || series_name_of(other->name) != series_name_of(checkpoint.name)) continue;
    const CheckpointFacts& facts = *other->item->header().checkpoint;
    if (!facts.resumable || names_no_trainer(facts.layout)) continue;
    // Go by the times of its files, since the purge gives a folder a new time.
    if (!may_be_purged_at(context, checkpoint.path,
                          usage_of_save(context, *checkpoint.save).purge_clock))
      return;
    inspection.faults.push_back(
        {.kind = FaultKind::kUnusual,
         .role = FileRole::kOtherState,
         .path = checkpoint.path,
         .what = "the purge may have taken files: it is old enough, and is not laid out like " +
                 other->path});
    inspection.state = CheckpointState::kUnknown;
    inspection.resumable = false;
    return;
  }
}

bool do_numbers_count_progress(const Layouts& layouts, const Checkpoints& checkpoints) {
  Label label = Label::kNone;
  std::vector<NumberedSave> saves;
  for (const Checkpoint* one : checkpoints) {
    if (label == Label::kStrong) break;
    if (one->is_final || !one->position.key().is_set()) continue;
    label = std::max(label, one->save ? one->save->label
                                      : label_of_copy(layouts, *one->item->header().checkpoint));
    if (one->inspection->is_complete()) saves.push_back({one->position, one->inspection->recorded});
  }
  return counts_progress(saves, label);
}

void record_later_save(Context& context, const std::string& item, const RunId& run, Time saved) {
  context.update_records("record the save time of " + item, [&] {
    Item copy = Item::open(context, item);
    ManifestHeader header = copy.header();
    if (!copy.is_mine() || !header.checkpoint || !run.has_copy(*header.checkpoint) ||
        header.checkpoint->position.saved >= saved) {
      return;
    }
    header.checkpoint->position.saved = saved;
    copy.replace_state_file(kManifestFile, [&](const File& file) {
      write_manifest(file, header, copy.contents(), copy.unbundled());
    });
  });
}

std::string fault_of(const Inspection& inspection) {
  if (inspection.state == CheckpointState::kComplete) return {};
  return std::string(to_string(inspection.state)) + ": " + inspection.why();
}

void warn_of_passing_over(Context& context, const Checkpoint& checkpoint, const std::string& why) {
  context.reporter.warn("skipping " + checkpoint.path + " (" + why + ")");
}

void warn_of_nan_loss(Context& context, const Checkpoint& checkpoint) {
  const std::string& loss = checkpoint.inspection->nan_loss;
  if (loss.empty()) return;
  context.reporter.warn("the " + loss + " of " + checkpoint.path +
                        " is NaN or infinite, so its training may have diverged");
}

void warn_of_passing_base(Context& context, const Checkpoint& checkpoint) {
  const std::string named = checkpoint.inspection->base_model.value_or("");
  if (!named.starts_with('/') || named.find('\0') != named.npos) return;
  context.best_effort([&] {
    const std::string base = resolve_path(context.disk, named).path;
    for (const Tier& tier : context.settings.tiers) {
      // The tier local is often /tmp, which may hold the other tiers too.
      const Tier* innermost = context.tier_of(base);
      if (!tier.is_per_node() || !is_within(base, context.root_of(tier)) ||
          context.root_of(*innermost).size() > context.root_of(tier).size())
        continue;
      const std::optional<Item> item = Item::find_usable(context, base);
      context.reporter.warn("the adapter's base model " + named + " is on the tier " + tier.name +
                            ", and will be gone after the job; " +
                            (item ? "load the adapter onto " + item->header().provenance.source
                                  : "promote the base model too"));
    }
  });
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
