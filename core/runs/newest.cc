#include "core/runs/newest.h"

#include <algorithm>
#include <ranges>

#include "core/base/escape.h"
#include "policies/name_words.h"
#include "policies/rollback.h"

namespace stage {
namespace {

// This many of the newest saves are opened to see whether their contents agree with their numbers.
// A word in the name that suggests a count of steps makes fewer enough.
constexpr std::size_t kOpenedWithoutLabel = 16;
constexpr std::size_t kOpenedWithWeakLabel = 3;

// This many checkpoints are searched for one that the caller saved.
constexpr std::size_t kSearchedForOwn = 64;

constexpr const char* kSayWhichCounts = "choose with --order step or --order time";

std::string why_unfit(const Inspection& inspection, Need need) {
  if (!inspection.is_complete()) return fault_of(inspection);
  return need == Need::kLoadable ? "it holds no weights that load by themselves"
                                 : "it is complete, but cannot be resumed";
}

bool is_foreign(Context& context, const Checkpoint& checkpoint) {
  if (checkpoint.item) return checkpoint.item->header().checkpoint->is_foreign;
  const std::optional<FileStatus> status = context.disk.status_of(checkpoint.path);
  return status && !context.is_mine(*status);
}

// Whether a teammate saved `checkpoint` from another training, going by the training logs. A
// teammate who merely continues the caller's run does not count.
bool is_of_a_teammates_training(Context& context, LocatedRun& run, const Checkpoint& checkpoint,
                                const Checkpoints& candidates) {
  if (!is_foreign(context, checkpoint)) return false;
  for (Checkpoint* own : candidates | std::views::take(kSearchedForOwn)) {
    if (is_foreign(context, *own) || !run.inspect(*own).is_complete()) continue;
    const std::optional<LogEnds> log = log_ends(run.layouts().view(), own->path);
    return log && log_ends(run.layouts().view(), checkpoint.path) &&
           !has_log_row(run.layouts().view(), checkpoint.path, log->last).value_or(false);
  }
  return false;
}

// A run may have both numbered saves and one like "last.pt". Returns the newest of the kind that
// `newest` is not, if its contents show that it is the better choice, and else `newest`.
Checkpoint& better_of_other_kind(LocatedRun& run, Checkpoint& newest, const Checkpoints& candidates,
                                 Need need) {
  if (!newest.save || newest.is_final || run.record().order) return newest;
  for (Checkpoint* other : candidates) {
    if (!other->save || other->is_final || is_named_best(*other) ||
        other->position.key().is_set() == newest.position.key().is_set() ||
        !run.inspect(*other).is_complete())
      continue;
    return is_preferable(resume_facts_of(*other), resume_facts_of(newest), need) ? *other : newest;
  }
  return newest;
}

// Throws Failure::kUsage if a lower step was saved clearly later than `newest`.
void check_order(Context& context, LocatedRun& run, const Checkpoint& newest,
                 const Checkpoints& candidates) {
  if (run.record().order || run.is_saved_over() || newest.is_final) return;
  for (Checkpoint* other : candidates) {
    if (!disputes_newest(candidate_of(*other), other->save.has_value(), newest.position) ||
        !run.inspect(*other).is_complete() ||
        is_of_a_teammates_training(context, run, *other, candidates))
      continue;
    std::string remedy = std::string(kSayWhichCounts) + " (needed only once)";
    if (newest.is_copy)
      remedy += "; if this is a new run, use: stage forget " + shell_quote(run.run().path);
    throw Error(Failure::kUsage,
                newest.path + " has the highest step, but " + other->path + " was written later",
                remedy);
  }
}

// Throws Failure::kUsage if the steps that the saves record do not rise with the numbers in their
// names.
void check_numbers_are_steps(LocatedRun& run, const Checkpoint& newest,
                             const Checkpoints& candidates) {
  if (run.record().order || !newest.save || newest.save->label == Label::kStrong) return;
  const std::size_t limit =
      newest.save->label == Label::kWeak ? kOpenedWithWeakLabel : kOpenedWithoutLabel;
  Checkpoints asked;
  for (Checkpoint* one : candidates) {
    if (one->save && one->save->is_numbered() && asked.size() < limit) asked.push_back(one);
  }
  if (newest.inspection->recorded == Key() || !newest.save->is_numbered()) return;
  run.inspect_all(asked);
  const auto is_denied = [](const Checkpoint* higher, const Checkpoint* lower) {
    return contents_deny_order({lower->position, lower->inspection->recorded},
                               {higher->position, higher->inspection->recorded});
  };
  const auto denied = std::ranges::adjacent_find(asked, is_denied);
  if (denied == asked.end()) return;
  throw Error(Failure::kUsage,
              "cannot tell which checkpoint in " + run.path() + " is newest: " + denied[0]->name +
                  " has trained no further than " + denied[1]->name,
              std::string(kSayWhichCounts) + ", or name the checkpoint; promote also takes --all")
      .with_detail("the numbers in their names may count folds or seeds, and not steps");
}

}  // namespace

Checkpoint* choose_newest(Context& context, LocatedRun& run, const Checkpoints& candidates,
                          Need need) {
  if (run.found().ambiguity && !run.record().order) {
    throw Error(Failure::kUsage, *run.found().ambiguity,
                std::string(kSayWhichCounts) + ", or name the checkpoint")
        .as_cause_of("cannot tell which checkpoint in " + run.path() + " is newest");
  }
  for (Checkpoint* candidate : candidates) {
    const Inspection& inspection = run.inspect(*candidate);
    if (meets(resume_facts_of(*candidate), need)) {
      if (is_of_a_teammates_training(context, run, *candidate, candidates)) {
        warn_of_passing_over(context, *candidate,
                             "another user saved it, and its training log does not match your run");
        continue;
      }
      check_order(context, run, *candidate, candidates);
      check_numbers_are_steps(run, *candidate, candidates);
      Checkpoint& chosen = better_of_other_kind(run, *candidate, candidates, need);
      for (const std::string& warning : chosen.inspection->warnings) context.reporter.warn(warning);
      return &chosen;
    }
    // Nobody expects to resume from a final model.
    if (!candidate->is_final || !inspection.is_complete())
      warn_of_passing_over(context, *candidate, why_unfit(inspection, need));
  }
  return nullptr;
}

ResumeFacts resume_facts_of(const Checkpoint& checkpoint) {
  const Inspection& inspection = *checkpoint.inspection;
  const bool has_cut_file =
      std::ranges::count(inspection.faults, FaultKind::kCut, &Fault::kind) > 0;
  return {.path = checkpoint.path,
          .key = checkpoint.position.key(),
          .state = inspection.state,
          .was_finished = inspection.was_finished,
          .loadable = inspection.loadable,
          .resumable = inspection.resumable,
          .is_never_resumable = inspection.is_never_resumable,
          .is_final = checkpoint.is_final,
          .has_optimizer = inspection.has_optimizer,
          .recorded = inspection.recorded,
          .saved = checkpoint.position.saved,
          .was_saved_over = has_cut_file && checkpoint.save &&
                            checkpoint.save->is_overwritten_in_place &&
                            may_hold_tensors(checkpoint.name)};
}

}  // namespace stage
