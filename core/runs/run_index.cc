#include "core/runs/run_index.h"
#include "io/base/path.h"

#include <algorithm>
#include <optional>
#include <utility>

namespace stage {

Checkpoint& RunIndex::add(FoundCheckpoint save) {
  return checkpoints_.emplace_back(checkpoint_of(std::move(save)));
}

Checkpoint& RunIndex::add(Item item, bool is_copy) {
  Checkpoint& added = checkpoints_.emplace_back(checkpoint_of(std::move(item), is_copy));
  // If the files of the save have since been given an earlier time, that counts for the copy too.
  for (const SeenSave& seen : record_.seen.saves) {
    if (seen.saved == added.position.saved && name_of(seen.name) == added.name)
      added.position.saved = std::min(seen.saved, seen.modified);
  }
  return *items_.emplace_back(&added);
}

std::vector<Item> RunIndex::identify(const std::string& folder, const IdentifyOptions& options,
                                     const CopyFinder& find_copies) {
  record_.run.path = folder;
  Checkpoints saves;
  for (Checkpoint& checkpoint : checkpoints_) {
    if (checkpoint.save) saves.push_back(&checkpoint);
  }
  layouts_.view().for_each(saves.size(), [&](std::size_t i) {
    if (!saves[i]->inspection) saves[i]->position.saved = layouts_.save_time(*saves[i]->save);
  });

  std::optional<RunId> asked;
  std::vector<Item> copies;
  const CopyFinder copies_of = [&](const RunRecord& record) {
    if (std::exchange(asked, record.run) == record.run) return copies;
    copies = find_copies(record);
    std::erase_if(copies, [&](const Item& item) {
      const std::optional<CheckpointFacts>& facts = item.header().checkpoint;
      return !facts || !item.is_mine() || !record.run.has_copy(*facts);
    });
    std::ranges::sort(copies, {}, [](const Item& one) {
      return std::tie(one.header().provenance.time, one.path());
    });
    return copies;
  };
  IdentifiedRun identified = identify_run(context_, layouts_, folder, saves, options, copies_of);
  record_ = std::move(identified.record);
  was_renamed_ = identified.was_renamed;
  return copies_of(record_);
}

Checkpoints RunIndex::own() {
  return own_and_copies([](const Checkpoint&) { return false; });
}

Checkpoints RunIndex::copies() {
  Checkpoints all = own_and_copies();
  std::erase_if(all, [](const Checkpoint* checkpoint) { return !checkpoint->is_copy; });
  return all;
}

Checkpoints RunIndex::own_and_copies(const std::function<bool(const Checkpoint&)>& copy_counts) {
  Checkpoints all;
  for (Checkpoint& checkpoint : checkpoints_) {
    if (!checkpoint.is_copy || !copy_counts || copy_counts(checkpoint)) all.push_back(&checkpoint);
  }
  Time last_saved = Time::min();
  for (const Checkpoint* one : all) {
    if (!one->is_final && !is_named_best(*one))
      last_saved = std::max(last_saved, one->position.saved);
  }
  for (Checkpoint* one : all) {
    if (one->item && is_later(last_saved, one->position.saved)) one->is_final = false;
  }
  const Order order = is_saved_over_ ? Order::kTime : record_.order.value_or(Order::kStep);
  Checkpoints sorted;
  sorted.reserve(all.size());
  for (const std::size_t i : newest_first(all, order, is_saved_over_)) sorted.push_back(all[i]);
  return sorted;
}

const Inspection& RunIndex::inspect(Checkpoint& checkpoint, Reading reading) {
  if (!checkpoint.inspection || checkpoint.inspection->is_skimmed) {
    checkpoint.inspection = checkpoint.item ? inspect_item(*checkpoint.item, reading)
                                            : layouts_.inspect(*checkpoint.save);
  }
  if (checkpoint.save && !checkpoint.inspection->faults.empty())
    trust_known_weights(context_, layouts_, checkpoint, items_);
  doubt_if_partly_purged(context_, checkpoint, items_);
  if (checkpoint.first_saved) {
    checkpoint.inspection->position.saved = checkpoint.position.saved;
    checkpoint.inspection->first_saved = checkpoint.first_saved;
  }
  return *checkpoint.inspection;
}

void RunIndex::inspect_all(const Checkpoints& checkpoints, Reading reading) {
  layouts_.view().for_each(checkpoints.size(), [&](std::size_t i) {
    Checkpoint& checkpoint = *checkpoints[i];
    if (checkpoint.save && (!checkpoint.inspection || checkpoint.inspection->is_skimmed))
      checkpoint.inspection = layouts_.inspect(*checkpoint.save);
  });
  // The rest goes one checkpoint at a time, since hashing an item may use the whole pipeline.
  for (Checkpoint* checkpoint : checkpoints) inspect(*checkpoint, reading);
}

void RunIndex::skim_all(const Checkpoints& checkpoints) {
  layouts_.view().for_each(checkpoints.size(), [&](std::size_t i) {
    Checkpoint& checkpoint = *checkpoints[i];
    if (checkpoint.save && !checkpoint.inspection)
      checkpoint.inspection = skim_checkpoint(layouts_.view(), *checkpoint.save);
  });
  for (Checkpoint* one : checkpoints) {
    if (!one->inspection || !one->inspection->is_skimmed) inspect(*one, Reading::kNone);
  }
}

bool RunIndex::has_numbered_copy(const std::function<bool(const Checkpoint&)>& counts) {
  return std::ranges::any_of(copies(), [&](const Checkpoint* copy) {
    return copy->item->header().checkpoint->is_numbered && (!counts || counts(*copy));
  });
}

bool RunIndex::was_moved(const Checkpoint& copy) const {
  const std::optional<RemoteMove>& remote = record_.newest_far_move;
  // The user may have renamed the folder that it was moved into.
  const auto is_this = [&](const std::string& item) {
    return item == copy.item->path() ||
           (name_of(item) == name_of(copy.item->path()) && !layouts_.view().facts(parent_of(item)));
  };
  return copy.item &&
         (std::ranges::any_of(record_.moved_to, is_this) ||
          (remote && remote->name == copy.name && remote->saved == copy.position.saved));
}

}  // namespace stage
