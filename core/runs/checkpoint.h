#pragma once

#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "core/items/item.h"
#include "core/layouts/layouts.h"
#include "core/runs/run_id.h"

namespace stage {

// A trainer's save, or an item that was made from one.
struct Checkpoint {
  std::string name;  // In the run.
  std::string path;  // Its own, which a trainer may take only through a pointer beside it.
  Position position;
  std::optional<Save> save;
  std::shared_ptr<Item> item;       // By pointer, since it is large and a long run has few.
  bool is_copy = false;             // It lies elsewhere than in the folder that was asked about.
  bool is_final = false;            // It is the run's final model.
  std::optional<Time> first_saved;  // The time that its copies have, if its files have another.
  std::optional<Inspection> inspection;  // Once RunIndex::inspect() has made it.
};

using Checkpoints = std::vector<Checkpoint*>;

// Its time is not filled in.
Checkpoint checkpoint_of(Save save);

// Both require that the item has the facts of a checkpoint.
Checkpoint checkpoint_of(Item item, bool is_copy);
Inspection inspect_item(Item& item, Reading reading);

// As "best.pt" is. It may hold any earlier state.
bool is_named_best(const Checkpoint& checkpoint);

// The indices of these checkpoints of one run, in the one order of policies/checkpoints.h. Their
// positions get the epochs that make them compare.
std::vector<std::size_t> newest_first(const Checkpoints& checkpoints, Order order,
                                      bool is_saved_over = false);

// Inspects a save again if its only fault is weights that are newer than the rest, and a resumable
// copy of it among `others` has their hashes: they were then only touched, or put back.
void trust_known_weights(Context& context, const Layouts& layouts, Checkpoint& checkpoint,
                         const Checkpoints& others);

// The purge may take all files that showed which trainer wrote a save, and a general layout may
// find the rest whole. Makes such a save unknown, if a copy among `others` still has that trainer's
// layout.
void doubt_remains(Context& context, Checkpoint& checkpoint, const Checkpoints& others);

// Whether the numbers of the complete ones among these inspected checkpoints count progress.
bool do_numbers_count_progress(const Layouts& layouts, const Checkpoints& checkpoints);

// A save that has returned to the bytes of its copy `item` makes that copy as new as itself. A
// failure is a warning.
void record_later_save(Context& context, const std::string& item, const RunId& run, Time saved);

// "writing: trainer_state.json is missing". Empty if it is complete.
std::string fault_of(const Inspection& inspection);

void warn_of_passing_over(Context& context, const Checkpoint& checkpoint, const std::string& why);

// "eval_loss" and its value, if the checkpoint records a metric that it can be judged by.
std::optional<std::pair<std::string, double>> headline_metric(const Inspection& inspection);

}  // namespace stage
