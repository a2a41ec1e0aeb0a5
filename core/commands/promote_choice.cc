#include "core/commands/promote_choice.h"

#include <algorithm>
#include <set>

#include "core/base/escape.h"
#include "core/commands/inspect_remote.h"
#include "core/runs/newest.h"

namespace stage {
namespace {

void check_is_no_repeat(const LocatedRun& index, const Checkpoint& newest) {
  const auto& moved = index.record().newest_far_move;
  if (!moved || moved->saved <= newest.position.saved) return;
  throw Error(
      Failure::kNotFound,
      "the newest checkpoint of " + index.path() + " was moved to " + moved->location + " already",
      "to move an older checkpoint, add --step or --all");
}

Checkpoint* with_step(LocatedRun& index, Checkpoints candidates, std::int64_t step) {
  std::erase_if(candidates, [&](const Checkpoint* c) { return c->position.step != step; });
  if (candidates.empty()) {
    std::string message = index.path() + " has no checkpoint of step " + std::to_string(step);
    for (const Checkpoint* copy : index.copies()) {
      if (copy->position.step != step) continue;
      message += ", only a copy at " + copy->path;
      break;
    }
    throw Error(Failure::kNotFound, message,
                "see its checkpoints with: stage ls " + shell_quote(index.path()));
  }
  const auto complete = std::ranges::find_if(candidates, [&](Checkpoint* candidate) {
    return index.inspect(*candidate).state == CheckpointState::kComplete;
  });
  return complete != candidates.end() ? *complete : candidates.front();
}

// Returns the oldest first, so that the last path printed is the newest.
Checkpoints all_complete(Context& context, LocatedRun& index, const Checkpoints& candidates,
                         bool force) {
  index.inspect_all(candidates);
  Checkpoints chosen;
  std::set<std::pair<std::string, Time>> whole_saves;
  for (Checkpoint* candidate : candidates) {
    const Inspection& inspection = *candidate->inspection;
    // A checkpoint comes before its copies, which stand in for it only if it is gone or not whole.
    const std::pair save(candidate->name, candidate->position.saved);
    if (candidate->is_copy && whole_saves.contains(save)) continue;
    if (inspection.state == CheckpointState::kComplete) whole_saves.insert(save);
    if (inspection.is_complete() || force || (candidate->is_final && inspection.loadable)) {
      chosen.push_back(candidate);
    } else {
      warn_of_passing_over(context, *candidate, fault_of(inspection));
    }
  }
  if (chosen.empty()) chosen.push_back(candidates.front());
  std::ranges::reverse(chosen);
  return chosen;
}

// Takes the first whole model of each name, since an original comes before its copies.
Checkpoints final_models(Context& context, LocatedRun& index, const Checkpoints& candidates) {
  Checkpoints models;
  for (Checkpoint* candidate : candidates) {
    if (!candidate->is_final || std::ranges::count(models, candidate->name, &Checkpoint::name) > 0)
      continue;
    const Inspection& inspection = index.inspect(*candidate);
    if (inspection.is_weights_alone() ||
        std::ranges::none_of(inspection.faults, &Fault::shows_breakage)) {
      models.push_back(candidate);
    } else {
      warn_of_passing_over(context, *candidate, fault_of(inspection));
    }
  }
  return models;
}

// Names with bare numbers may be the folds of an ensemble. The user would then take all of them to
// be safe, although only one is promoted.
void warn_of_bare_numbers(Context& context, LocatedRun& index, const Checkpoint& newest,
                          const Checkpoints& checkpoints) {
  if (!newest.save || !newest.save->is_numbered() || newest.save->label != Label::kNone ||
      checkpoints.size() < 2 || index.record().order)
    return;
  index.inspect_all(checkpoints, Reading::kNone);
  if (do_numbers_count_progress(index.layouts(), checkpoints)) return;
  context.reporter.warn("taking only " + newest.name + ", which has the highest number; if the " +
                        "numbers are not steps, add --all");
}

}  // namespace

PromoteChoice choose_to_promote(Context& context, const PromoteRequest& request, LocatedRun& index,
                                const Checkpoints& candidates) {
  if (request.step) return {{with_step(index, candidates, *request.step)}};
  if (index.is_one_save() && !request.all) return {{candidates.front()}};
  if (request.all) return {all_complete(context, index, candidates, request.force)};
  if (const std::string& model = index.found().leftover_model; !model.empty())
    context.reporter.warn("skipping the model at " + model + " (a checkpoint was saved after it)");
  Checkpoints finals = final_models(context, index, candidates);
  Checkpoints checkpoints = candidates;
  std::erase_if(checkpoints, [](const Checkpoint* one) { return one->is_final; });
  Checkpoint* chosen = choose_newest(context, index, checkpoints, Need::kComplete);
  // If none is complete, examining the newest will say what is wrong with it.
  if (chosen == nullptr && finals.empty()) return {{candidates.front()}};
  if (chosen != nullptr && request.best)
    return {{&choose_best(context, index, checkpoints, *chosen, *request.best)}, finals};
  if (chosen != nullptr) {
    if (request.move) check_is_no_repeat(index, *chosen);
    warn_of_bare_numbers(context, index, *chosen, index.own());
    // Whoever asks for weights alone has them in the final model.
    if (finals.empty() || !request.weights_only || !chosen->inspection->why_inseparable)
      finals.push_back(chosen);
  }
  return {{finals.front()}, {finals.begin() + 1, finals.end()}};
}

std::vector<RemotePlace> choose_on_remote(Context& context, const PromoteRequest& request,
                                          const RemotePlace& place) {
  if (request.best || request.weights_only || request.safetensors || request.move) {
    throw Error(
        Failure::kUsage,
        "--best, --weights-only, --safetensors and --move do not work with a source on a remote",
        "run the command on that host with --via HOST, or copy " + place.location() +
            " here first");
  }
  std::vector<RemotePlace> chosen;
  const RemoteRun run = remote_run(context, place);
  if (run.checkpoints.empty() && run.has_damage && !request.force) {
    throw Error(Failure::kDamaged, place.location() + " holds only damaged checkpoints",
                "repair one with: stage verify --repair CHECKPOINT")
        .with_detail("--force promotes the whole folder as it is, with the damage");
  }
  if (run.checkpoints.empty() && !request.step && !request.all) return {place};
  for (const RemoteCheckpoint& checkpoint : run.checkpoints) {
    if (!request.step || checkpoint.position.step == request.step)
      chosen.push_back(checkpoint.place);
  }
  if (chosen.empty()) {
    throw Error(Failure::kNotFound,
                place.location() + " holds no promoted checkpoint" +
                    (request.step ? " of step " + std::to_string(*request.step) : ""),
                "see what it holds with: stage ls " + shell_quote(place.location()));
  }
  if (!request.all) std::ranges::reverse(chosen);
  return chosen;
}

}  // namespace stage
