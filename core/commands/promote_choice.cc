#include "core/commands/promote_choice.h"

#include <algorithm>
#include <set>

#include "core/text.h"

namespace stage {
namespace {

void check_is_no_repeat(const Catalog& catalog, const Checkpoint& newest) {
  const std::optional<FarMove>& far = catalog.record().newest_far_move;
  if (!far || far->saved <= newest.position.saved) return;
  throw Error(
      Failure::kNotFound,
      "the newest checkpoint of " + catalog.path() + " was moved to " + far->location + " already",
      "to move an older one, add --step or --all");
}

Checkpoint* with_step(Catalog& catalog, Checkpoints candidates, std::int64_t step) {
  std::erase_if(candidates, [&](const Checkpoint* c) { return c->position.step != step; });
  if (candidates.empty()) {
    std::string message = catalog.path() + " has no checkpoint of step " + std::to_string(step);
    for (const Checkpoint* copy : catalog.copies()) {
      if (copy->position.step == step) message += "; there is a copy at " + copy->path;
    }
    throw Error(Failure::kNotFound, message,
                "see its checkpoints with: stage ls " + shell_quote(catalog.path()));
  }
  const auto complete = std::ranges::find_if(candidates, [&](Checkpoint* candidate) {
    return catalog.inspect(*candidate).state == CheckpointState::kComplete;
  });
  return complete != candidates.end() ? *complete : candidates.front();
}

// The oldest first, so that the last path printed is the newest.
Checkpoints all_complete(Context& context, Catalog& catalog, const Checkpoints& candidates,
                         bool force) {
  catalog.inspect_all(candidates);
  Checkpoints chosen;
  std::set<std::pair<std::string, Time>> whole_saves;
  for (Checkpoint* candidate : candidates) {
    const Inspection& inspection = *candidate->inspection;
    // A save comes before its copies, which stand in for it only if it is gone or not whole.
    const std::pair save(candidate->name, candidate->position.saved);
    if (candidate->is_copy && whole_saves.contains(save)) continue;
    if (inspection.state == CheckpointState::kComplete) whole_saves.insert(save);
    if (inspection.state == CheckpointState::kComplete || force) {
      chosen.push_back(candidate);
    } else {
      warn_of_passing_over(context, *candidate, fault_of(inspection));
    }
  }
  if (chosen.empty()) chosen.push_back(candidates.front());
  std::ranges::reverse(chosen);
  return chosen;
}

}  // namespace

Checkpoints choose_to_promote(Context& context, const PromoteRequest& request, Catalog& catalog,
                              const Checkpoints& candidates) {
  if (request.step) return {with_step(catalog, candidates, *request.step)};
  if (catalog.is_one_save() && !request.all) return {candidates.front()};
  if (request.all) return all_complete(context, catalog, candidates, request.force);
  Checkpoint* newest = catalog.newest(candidates, [](const Inspection&) { return ""; });
  if (newest == nullptr) return {candidates.front()};  // Its examination will say what is wrong.
  if (request.move && !request.best) check_is_no_repeat(catalog, *newest);
  return {request.best ? &choose_best(context, catalog, candidates, *newest, *request.best)
                       : newest};
}

}  // namespace stage
