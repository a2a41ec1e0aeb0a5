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
  std::string name;  // Its name in the run.
  std::string path;  // Where it lies. Some trainers load it only through a pointer file.
  Position position;
  std::optional<FoundCheckpoint> save;
  std::shared_ptr<Item> item;       // A pointer, since an Item is large and most saves have none.
  bool is_copy = false;             // It lies elsewhere than in the folder that was asked about.
  bool is_final = false;            // It is the run's final model.
  std::optional<Time> first_saved;  // The original save time, if its files now have another.
  std::optional<Inspection> inspection;  // Set by RunIndex::inspect().
};

using Checkpoints = std::vector<Checkpoint*>;

// Leaves `position.saved` unset, since finding it takes requests.
Checkpoint checkpoint_of(FoundCheckpoint save);

// These two require an item whose manifest has CheckpointFacts.
Checkpoint checkpoint_of(Item item, bool is_copy);
Inspection inspect_item(Item& item, Reading reading);

// Whether it has a name like "best.pt". Such a save may hold any earlier state of the run.
bool is_named_best(const Checkpoint& checkpoint);

// What the policies need to know in order to place it among the others.
Candidate candidate_of(const Checkpoint& checkpoint);

// Whether the purge of the tier of the resolved `path` may have taken a file with this purge clock.
bool may_be_purged_at(Context& context, const std::string& path, Time purge_clock);

// Orders the checkpoints of one run as policies/checkpoints.h defines, and returns their indices.
// It first fills in any missing epochs in their positions, so that the keys compare.
std::vector<std::size_t> newest_first(const Checkpoints& checkpoints, Order order,
                                      bool is_saved_over = false);

// Clears the doubt about a save whose only fault is that its weights are newer than its other
// files, if a resumable copy among `others` has the same weights. They were then only touched or
// put back.
void trust_known_weights(Context& context, const Layouts& layouts, Checkpoint& checkpoint,
                         const Checkpoints& others);

// The purge may take all the files that showed which trainer wrote a save, and a general layout may
// then find the rest whole. This sets such a save's state to unknown, if a copy among `others`
// shows that the run had a trainer's layout.
void doubt_if_partly_purged(Context& context, Checkpoint& checkpoint, const Checkpoints& others);

// Whether the numbers in the names of the complete checkpoints count training progress, and not
// folds or seeds. Requires: all have been inspected.
bool do_numbers_count_progress(const Layouts& layouts, const Checkpoints& checkpoints);

// Records that the content of the copy `item` was saved again at `saved`, so that the copy counts
// as that new. A failure is a warning.
void record_later_save(Context& context, const std::string& item, const RunId& run, Time saved);

// A message like "writing: trainer_state.json is missing", or empty for a complete checkpoint.
std::string fault_of(const Inspection& inspection);

void warn_of_passing_over(Context& context, const Checkpoint& checkpoint, const std::string& why);

// These warn of a loss that is NaN, and of an adapter whose base model lies on one node only. They
// require that the checkpoint has been inspected.
void warn_of_nan_loss(Context& context, const Checkpoint& checkpoint);
void warn_of_passing_base(Context& context, const Checkpoint& checkpoint);

// The name and value of the metric that the checkpoint is judged by, if it records one.
std::optional<std::pair<std::string, double>> headline_metric(const Inspection& inspection);

}  // namespace stage
