#include "core/commands/latest.h"

#include <algorithm>
#include <boost/algorithm/string/case_conv.hpp>

#include "core/base/escape.h"
#include "core/base/text.h"
#include "core/holds/hold.h"
#include "core/items/tags.h"
#include "core/locations/location.h"
#include "core/locations/lookup.h"
#include "core/records/lineage.h"
#include "core/removal/trash.h"
#include "core/runs/located_run.h"
#include "core/runs/newest.h"
#include "core/runs/pointer_folder.h"
#include "core/runs/run_search.h"
#include "core/runs/save_usage.h"
#include "core/runs/traces.h"
#include "core/runs/unpack.h"
#include "core/settings/expansion.h"
#include "io/base/path.h"
#include "policies/restarting.h"

namespace stage {
namespace {

// Gathers the facts about one run and chooses its checkpoint to resume from. The rules are in
// policies/resuming.h and policies/restarting.h.
class ResumeChooser {
 public:
  ResumeChooser(Context& context, const LatestRequest& request, const ResolvedLocation& run)
      : context_(context),
        request_(request),
        exists_(run.status.has_value()),
        opened_(LocatedRun::open(context, run.path, {request.order, Remember::kFew},
                                 [&](LocatedRun& as_run) {
                                   const std::string& finished = as_run.record().finished_save;
                                   return !request.loadable &&
                                          (as_run.has_numbered_copy() ||
                                           (!finished.empty() && finished != name_of(run.path)));
                                 })),
        index_(*opened_) {}

  std::optional<Latest> choose() {
    if (request_.best && exists_) {
      if (const auto best = best_of_runs(context_, index_, *request_.best))
        return latest(context_, {.run = *best, .loadable = request_.loadable});
    }
    try {
      return choose_in_run();
    } catch (const Error& error) {
      if (!exists_ || has_own_checkpoints(index_)) throw;
      throw with_advice_on_runs(context_, index_, error);
    }
  }

 private:
  std::optional<Latest> choose_in_run() {
    const Checkpoints candidates = index_.own_and_copies();
    Checkpoint* newest =
        request_.step ? &of_step(candidates) : choose_newest(context_, index_, candidates, need());
    // A job that asks for weights, or for the best checkpoint, is more likely to evaluate.
    if (!request_.loadable && !request_.best && !index_.is_one_save())
      note_job_of_run(context_, index_.run().path, newest != nullptr);
    check_is_no_packed_copy(newest);
    if (!request_.step) check_none_is_newer_elsewhere(candidates, newest);
    if (newest == nullptr) {
      check_may_start_afresh(candidates);
      return std::nullopt;
    }
    // A trainer deletes its older checkpoints, so the loss of one among others needs no explaining.
    if (newest->is_copy && (!request_.step || index_.own().empty()))
      check_loss_is_explained(*newest);
    if (request_.best) newest = &best_of_run(candidates, *newest);
    warn_of_nan_loss(context_, *newest);
    const std::string held = newest->item
                                 ? newest->item->path()
                                 : join(newest->save->folder, newest->save->members.front());
    if (!lease(context_, held)) throw ChangedError(held);
    Latest result = paths_of(*newest);
    const Inspection& inspection = *newest->inspection;
    remember(*newest);
    result.layout = inspection.layout;
    result.step = newest->position.step;
    result.resumable = inspection.resumable;
    result.is_copy = newest->is_copy;
    return result;
  }

  Need need() const { return request_.loadable ? Need::kLoadable : Need::kResumable; }

  bool will_do(Checkpoint& checkpoint) {
    index_.inspect(checkpoint);
    return meets(resume_facts_of(checkpoint), need());
  }

  static Error unfit(const Checkpoint& checkpoint) {
    const Inspection& inspection = *checkpoint.inspection;
    return Error(Failure::kDamaged,
                 checkpoint.path + (inspection.is_complete()
                                        ? " cannot be resumed"
                                        : " is not complete: " + inspection.why()),
                 inspection.loadable ? "to use only its weights, add --loadable"
                                     : "choose another checkpoint with --step")
        .about(checkpoint.path);
  }

  // An original comes before its copies, which stand in for it if it will not do.
  Checkpoint& first_that_will_do(const Checkpoints& twins) {
    const auto found = std::ranges::find_if(twins, [&](Checkpoint* one) { return will_do(*one); });
    if (found == twins.end()) throw unfit(*twins.front());
    return **found;
  }

  Checkpoint& of_step(Checkpoints candidates) {
    std::erase_if(candidates,
                  [&](const Checkpoint* one) { return one->position.step != request_.step; });
    if (!candidates.empty()) return first_that_will_do(candidates);
    throw Error(Failure::kNotFound,
                index_.path() + " has no checkpoint of step " + std::to_string(*request_.step),
                "see its checkpoints with: stage ls " + shell_quote(index_.path()));
  }

  Checkpoint& best_of_run(Checkpoints candidates, Checkpoint& newest) {
    if (index_.is_one_save()) return newest;
    // The final model says nothing of the others.
    std::erase_if(candidates, [](const Checkpoint* one) { return one->is_final; });
    Checkpoint* last =
        newest.is_final ? choose_newest(context_, index_, candidates, need()) : &newest;
    if (last == nullptr) return newest;
    Checkpoint& best = choose_best(context_, index_, candidates, *last, *request_.best);
    std::erase_if(candidates, [&](const Checkpoint* one) {
      return one->name != best.name || one->position.saved != best.position.saved;
    });
    candidates.insert(candidates.begin(), &best);
    return first_that_will_do(candidates);
  }

  // Records that a job was given this checkpoint. The job's next saves then count as continuing the
  // run, even if the folder holds no earlier save by then.
  void remember(const Checkpoint& given) const {
    if (!given.inspection->resumable) return;
    // Every task of a job may call `latest`, and one record an hour is enough.
    const SeenRun& seen = index_.record().seen;
    if (seen.resumed > context_.caller.now() - std::chrono::hours(1) &&
        seen.is_resumed_from_copy == given.is_copy)
      return;
    context_.update_records("remember the run " + index_.run().path, [&] {
      change_run_record(context_, index_.run().path, [&](RunRecord& record) {
        if (record.finished_save.empty()) record.finished_save = given.name;
        record.seen.resumed = context_.caller.now();
        record.seen.is_resumed_from_copy = given.is_copy;
      });
    });
  }

  std::string source_of(const Checkpoint& copy) const {
    return index_.run().provenance_of(copy.item->header()).source;
  }

  Latest paths_of(const Checkpoint& checkpoint) const {
    const Inspection& inspection = *checkpoint.inspection;
    Latest paths{checkpoint.path, checkpoint.path};
    if (checkpoint.item) {
      std::string item = checkpoint.item->path();
      if (!checkpoint.item->is_plain()) {
        item = unpack_for_resuming(context_, item, index_.run());
        if (!lease(context_, item)) throw ChangedError(item);
      }
      const ManifestHeader& header = checkpoint.item->header();
      paths.save = join(item, header.checkpoint->path);
      paths.path = header.checkpoint->path.empty() ? item : join(item, header.load_path);
    } else if (inspection.loads_from_folder) {
      paths.path = folder_pointing_at(context_, *checkpoint.save, inspection);
    }
    const Layout* layout = index_.layouts().named(inspection.layout);
    if (layout != nullptr && !request_.loadable && !layout->resume.empty())
      paths.path = join(paths.save, layout->resume);
    return paths;
  }

  // Refuses a run or a checkpoint that `copy --compress` made. Its manifest has no checkpoint facts
  // to choose by, and no layout recognises its packed files.
  void check_is_no_packed_copy(const Checkpoint* newest) const {
    if (newest != nullptr && newest->item) return;
    const std::string folder = newest != nullptr ? newest->path : index_.path();
    const std::optional<Item> item = Item::holding(context_, folder);
    if (!item || item->is_plain() || item->header().checkpoint) return;
    throw Error(Failure::kDamaged,
                folder + (item->is_bundled() ? " is bundled" : " is compressed") +
                    ", so no trainer can load it",
                "unpack it first: stage copy " + shell_quote(item->path()) + " NEW_FOLDER");
  }

  // `newest` is null if no checkpoint here will do.
  void check_none_is_newer_elsewhere(const Checkpoints& candidates, const Checkpoint* newest) {
    const auto is_newer = [&](const std::optional<RemoteMove>& far) {
      return far && (newest == nullptr || far->saved > newest->position.saved) &&
             !index_.is_one_save() && (far->is_resumable || request_.loadable);
    };
    const auto refusal = [&](const RemoteMove& far, const std::string& fate) {
      return Error(Failure::kDamaged,
                   "the newest checkpoint of " + index_.path() + fate + far.location,
                   "fetch it with: stage promote " + shell_quote(far.location) + "; or, to " +
                       (newest != nullptr ? "resume from " + newest->name : "start from zero") +
                       " instead: " + forget_command());
    };
    const std::optional<RemoteMove>& moved = index_.record().newest_far_move;
    const std::optional<RemoteMove>& copied = index_.record().newest_far_copy;
    const auto is_whole_original = [&](Checkpoint* one) {
      return one->name == copied->name &&
             (request_.loadable ? index_.inspect(*one).loadable : index_.inspect(*one).resumable);
    };
    if (is_newer(copied) && (!is_newer(moved) || copied->saved > moved->saved) &&
        std::ranges::none_of(candidates, is_whole_original))
      throw refusal(*copied, " is missing or damaged here, but has a copy at ");
    if (is_newer(moved)) throw refusal(*moved, " was moved to ");
  }

  std::string forget_command() const { return "stage forget " + shell_quote(index_.run().path); }

  bool may_be_purged(Time clock_start) const {
    const Tier* tier = context_.tier_of(index_.path());
    return tier != nullptr && tier->purge_after &&
           stage::may_be_purged(clock_start, *tier->purge_after, context_.caller.now());
  }

  bool may_be_thinned(const Checkpoint& checkpoint) const {
    return checkpoint.save && may_be_purged(usage_of_save(context_, *checkpoint.save).purge_clock);
  }

  bool was_dropped(const Checkpoint& copy) const {
    if (context_.tier_of(index_.path()) == nullptr) return false;
    return std::ranges::any_of(Trash(context_, index_.path()).entries(), [&](const Trashed& entry) {
      return entry.fate == TrashState::kDropped && entry.origin == source_of(copy);
    });
  }

  bool had_old_file(Checkpoint& copy) const {
    // A copy that came back from a remote lists the times of its fetch, and one from a tier that
    // ends may list those of an earlier copy.
    const bool is_indirect =
        !source_of(copy).starts_with('/') || copy.item->header().provenance.is_from_ending_tier;
    if (is_indirect && may_be_purged(copy.position.saved)) return true;
    return std::ranges::any_of(copy.item->unbundled().entries(), [&](const Entry& entry) {
      return entry.is_file() && may_be_purged(entry.purge_clock);
    });
  }

  // The date may have stood only in the project's file, which is gone too. So the evidence is that
  // the tier has lost even its state folder.
  bool went_with_its_tier(const Checkpoint& copy) const {
    const Tier* tier = context_.tier_of(index_.path());
    return !exists_ && copy.item->header().provenance.is_from_ending_tier &&
           tier == context_.tier_of(source_of(copy)) &&
           !context_.disk.status_of(tier != nullptr ? join(context_.root_of(*tier), kStateFolder)
                                                    : parent_of(index_.path()));
  }

  FallbackFacts fallback_facts(Checkpoint& copy) {
    FallbackFacts facts{
        .was_moved = index_.was_moved(copy) ||
                     std::ranges::count(index_.record().moved_to, source_of(copy)) > 0,
        .run_exists = exists_,
        .went_with_its_tier = went_with_its_tier(copy),
        .was_the_run_folder = source_of(copy) == index_.path(),
        .run_has_checkpoints = !index_.own().empty(),
        .is_copy_resumable = copy.inspection->resumable,
        .was_dropped = [this, &copy] { return was_dropped(copy); },
        .may_be_purged = [this, &copy] { return had_old_file(copy); }};
    for (const Checkpoint* own : index_.own()) {
      if (own->name != copy.name) continue;
      facts.namesakes.push_back({own->position.saved == copy.position.saved,
                                 own->save && own->save->is_overwritten_in_place,
                                 [this, own] { return may_be_thinned(*own); }});
    }
    return facts;
  }

  void check_loss_is_explained(Checkpoint& copy) {
    const std::string loss = index_.path() + " has no complete " + copy.name;
    std::optional<std::string> explanation = explain_loss(fallback_facts(copy));
    // A copy may have been made from another copy, and only that one knows of the original.
    for (Checkpoint* twin : index_.copies()) {
      if (explanation || twin == &copy || twin->name != copy.name ||
          twin->position.saved != copy.position.saved)
        continue;
      index_.inspect(*twin, Reading::kNone);
      if (twin->item->is_readable()) explanation = explain_loss(fallback_facts(*twin));
    }
    if (!explanation) {
      throw Error(
          Failure::kUsage, loss + ", only a copy at " + copy.path,
          "to resume, pass that copy to the trainer; if this is a new run: " + forget_command())
          .with_detail(
              "neither the purge nor stage removed the original, so you may have meant to start "
              "over");
    }
    context_.reporter.warn(loss + " (" + *explanation + "), so using its copy " + copy.path +
                           "; if this is a new run: " + forget_command());
  }

  void check_may_start_afresh(const Checkpoints& candidates) {
    const std::string none =
        index_.path() + " has no " + (request_.loadable ? "loadable" : "resumable") + " checkpoint";
    const std::optional<std::string> evidence = find_evidence(candidates);
    if (evidence) {
      const auto is_loadable = [](const Checkpoint* one) { return one->inspection->loadable; };
      throw Error(
          Failure::kDamaged, none + ", though " + *evidence,
          std::string(std::ranges::any_of(candidates, is_loadable)
                          ? "add --loadable for the weights"
                          : "look in the trash with `stage restore`") +
              "; to start from zero, move the run's files away and run: " + forget_command());
    }
    const bool never = std::ranges::any_of(
        candidates, [](const Checkpoint* c) { return c->inspection->is_never_resumable; });
    // One numbered checkpoint says nothing of the others, from which its run may well resume.
    const auto is_numbered = [](const Checkpoint* c) { return c->save && c->save->key.step; };
    if (index_.is_one_save() && !never && std::ranges::any_of(candidates, is_numbered)) {
      throw Error(Failure::kDamaged,
                  index_.path() + " is a single checkpoint, and cannot be resumed",
                  "give the run's folder instead: stage latest " + shell_quote(index_.run().path))
          .about(index_.path());
    }
    if (!request_.allow_none) {
      throw Error(Failure::kNotFound, none,
                  never ? "its trainer saves only weights; to use those, add --loadable"
                        : "to start a new run, add --allow-none");
    }
    check_all_was_seen(none);
    if (never)
      return context_.reporter.warn(
          none + ": its trainer saves only weights, so training starts from zero");
    const bool is_there = context_.disk.status_of(index_.path()).has_value();
    context_.reporter.note((is_there ? none : index_.path() + " does not exist") +
                           " yet, so this is a new run");
  }

  std::optional<std::string> find_evidence(const Checkpoints& candidates) const {
    std::vector<ResumeFacts> checkpoints;
    for (const Checkpoint* candidate : candidates) {
      ResumeFacts& one = checkpoints.emplace_back(resume_facts_of(*candidate));
      one.may_be_thinned = one.state == CheckpointState::kWriting && may_be_thinned(*candidate);
    }
    const auto& pointees = index_.found().pointed_at;
    const auto missing = std::ranges::find_if(pointees, [&](const std::string& name) {
      return std::ranges::count(candidates, name, &Checkpoint::name) == 0;
    });
    return evidence_of_finished_save({.checkpoints = checkpoints,
                                      .need = need(),
                                      .allows_none = request_.allow_none,
                                      .has_unread_places = !index_.unread_places().empty(),
                                      .missing_pointee = missing != pointees.end() ? *missing : "",
                                      .finished_save = index_.record().finished_save,
                                      .is_one_save = index_.is_one_save(),
                                      .find_trace = [&](bool with_weights) {
                                        return trace_of_a_save(context_, index_, with_weights);
                                      }});
  }

  // Throws if any place that may hold a checkpoint could not be read. Unreachable does not mean
  // empty.
  void check_all_was_seen(const std::string& none) const {
    std::vector<std::string> unread = index_.unread_places();
    if (!exists_ && context_.tier_of(index_.path()) == nullptr &&
        !context_.disk.status_of(parent_of(index_.path()))) {
      unread.push_back(parent_of(index_.path()) + " does not exist");
    }
    if (unread.empty()) return;
    throw Error(Failure::kDamaged, none + ", but not every place could be read: " + unread.front(),
                "check that the tiers are mounted, and check their paths with: stage config")
        .with_detail("could not be read: " + join_list(unread, "; "));
  }

  Context& context_;
  const LatestRequest& request_;
  const bool exists_;
  const std::unique_ptr<LocatedRun> opened_;
  LocatedRun& index_;
};

// A site may give $SCRATCH another meaning than the tier scratch has. "scratch:runs/ft" must then
// not pass for a new run while $SCRATCH/runs/ft exists.
void check_is_not_below_variable(Context& context, const std::string& run) {
  const std::string tier(location_prefix(run));
  const std::string top = context.caller.variable(boost::to_upper_copy(tier));
  if (!context.settings.is_tier(tier) || !top.starts_with('/')) return;
  const std::string other = top + "/" + run.substr(tier.size() + 1);
  if (!context.disk.status_of(other)) return;
  throw Error(Failure::kUsage, "there is no run " + run + ", but there is " + other,
              "give that path, since the tier " + tier + " is " + context.settings.tier(tier).path +
                  " here");
}

}  // namespace

std::optional<Latest> latest(Context& context, const LatestRequest& request) {
  if (request.best && request.step)
    throw Error(Failure::kUsage, "--best and --step cannot be used together",
                "give only one of them");
  // A tag promises a checkpoint, so it never lets a job start from zero.
  if (find_tag(context, request.run)) {
    LatestRequest of_item = request;
    of_item.run = look_up_existing(context, request.run, Prefer::kItem).path;
    of_item.allow_none = false;
    return latest(context, of_item);
  }
  const ResolvedLocation run = run_inside(context, locate_name_or_path(context, request.run));
  if (!run.status) check_is_not_below_variable(context, request.run);
  context.tune_for({run.path});
  try {
    return ResumeChooser(context, request, run).choose();
  } catch (const ChangedError& error) {
    context.reporter.detail(error.what());  // A sweep or the trainer has just removed the choice.
    return ResumeChooser(context, request, run).choose();
  }
}

}  // namespace stage
