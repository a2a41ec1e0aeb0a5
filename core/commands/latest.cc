#include "core/commands/latest.h"

#include <algorithm>

#include "core/base/escape.h"
#include "core/holds/hold.h"
#include "core/locations/location.h"
#include "core/removal/trash.h"
#include "core/runs/located_run.h"
#include "core/runs/newest.h"
#include "core/runs/pointer_folder.h"
#include "core/runs/save_usage.h"
#include "core/runs/traces.h"
#include "core/runs/unpack.h"
#include "core/tiers/state.h"
#include "io/base/path.h"

namespace stage {
namespace {

// A week's run must never restart silently from zero, nor a new one resume an old experiment.
class Resumption {
 public:
  Resumption(Context& context, const LatestRequest& request, const Place& run)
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
    const Checkpoints candidates = index_.own_and_copies();
    Checkpoint* newest = choose_newest(context_, index_, candidates, need());
    check_is_no_packed_copy(newest);
    if (newest == nullptr) {
      check_may_start_afresh(candidates);
      return std::nullopt;
    }
    check_none_is_newer_elsewhere(*newest);
    if (newest->is_copy) check_loss_is_explained(*newest);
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

 private:
  Need need() const { return request_.loadable ? Need::kLoadable : Need::kResumable; }

  // The job's saves will continue this run, though its folder may have none to show for that.
  void remember(const Checkpoint& given) const {
    if (!given.inspection->resumable) return;
    // Each of a job's tasks may ask, and one record will do.
    const SeenRun& seen = index_.record().seen;
    if (seen.resumed > context_.caller.now() - std::chrono::hours(1) &&
        seen.is_resumed_from_copy == given.is_copy)
      return;
    context_.keep_books("remember the run " + index_.run().path, [&] {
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
      if (checkpoint.item->is_packed()) {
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

  // What `copy --compress` made of a run or a save has no facts to choose by, and no layout knows
  // its files.
  void check_is_no_packed_copy(const Checkpoint* newest) const {
    if (newest != nullptr && newest->item) return;
    const std::string folder = newest != nullptr ? newest->path : index_.path();
    const std::optional<Item> item = Item::holding(context_, folder);
    if (!item || !item->is_packed() || item->header().checkpoint) return;
    throw Error(Failure::kDamaged, folder + " is packed, so no trainer can load it",
                "unpack it first: stage copy " + shell_quote(item->path()) + " NEW_FOLDER");
  }

  void check_none_is_newer_elsewhere(const Checkpoint& newest) const {
    const std::optional<FarMove>& far = index_.record().newest_far_move;
    if (!far || far->saved <= newest.position.saved || index_.is_one_save() ||
        (!far->is_resumable && !request_.loadable))
      return;
    throw Error(Failure::kDamaged,
                "the newest checkpoint of " + index_.path() + " was moved to " + far->location,
                "fetch it with: stage promote " + shell_quote(far->location) +
                    "; or to go on from " + newest.name + ", run: " + forget_command());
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

  // Rules never empty a run.
  bool was_dropped(const Checkpoint& copy) {
    if (index_.own().empty() || context_.tier_of(index_.path()) == nullptr) return false;
    return std::ranges::any_of(Trash(context_, index_.path()).entries(), [&](const Trashed& entry) {
      return entry.fate == Fate::kDropped && entry.origin == source_of(copy);
    });
  }

  std::optional<std::string> explain_loss(Checkpoint& copy) {
    // A move leaves the run's folder in place, unless that was the save itself.
    const bool took_folder = source_of(copy) == index_.path();
    if (index_.was_moved(copy) && (exists_ || took_folder)) return "it was moved";
    if (was_dropped(copy)) return "a rule dropped it";
    const auto is_old = [&](const Entry& entry) {
      return entry.is_file() && may_be_purged(entry.purge_clock);
    };
    if (std::ranges::any_of(copy.item->contents().entries(), is_old))
      return "the purge may have taken it";
    for (const Checkpoint* own : index_.own()) {
      if (own->name != copy.name) continue;
      if (own->position.saved == copy.position.saved)
        return "it has been damaged since it was copied";
      if (may_be_thinned(*own)) return "the purge may have taken some of it";
      // Nothing is resumed from it, and the folder was not emptied.
      if (own->save && own->save->is_overwritten_in_place && !index_.inspect(copy).resumable)
        return "it is being saved over";
    }
    return std::nullopt;
  }

  void check_loss_is_explained(Checkpoint& copy) {
    const std::string loss = index_.path() + " has no whole " + copy.name;
    const std::optional<std::string> explanation = explain_loss(copy);
    if (!explanation) {
      throw Error(
          Failure::kUsage,
          loss + ", and neither the purge nor stage took it; there is a copy at " + copy.path,
          "to go on from that copy, pass it to the trainer; to leave it behind, run: " +
              forget_command());
    }
    context_.reporter.warn(loss + " (" + *explanation + "); using its promoted copy " + copy.path +
                           ". To start afresh instead, run: " + forget_command());
  }

  void check_may_start_afresh(const Checkpoints& candidates) {
    const std::string none =
        index_.path() + " has no " + (request_.loadable ? "loadable" : "resumable") + " checkpoint";
    const std::optional<std::string> evidence = evidence_of_finished_save(candidates);
    if (evidence) {
      const auto is_loadable = [](const Checkpoint* one) { return one->inspection->loadable; };
      throw Error(
          Failure::kDamaged, none + ", though " + *evidence,
          std::string(std::ranges::any_of(candidates, is_loadable)
                          ? "for its weights, add --loadable; "
                          : "") +
              "restore one; or to start from zero, empty the folder and run: " + forget_command());
    }
    const bool never = std::ranges::any_of(
        candidates, [](const Checkpoint* c) { return c->inspection->is_never_resumable; });
    if (!request_.allow_none) {
      throw Error(
          Failure::kNotFound, none,
          never ? "for its weights, add --loadable" : "to start a new run, add --allow-none");
    }
    check_all_was_seen(none);
    if (never)
      context_.reporter.warn(none +
                             ": its trainer saves only weights, so training starts from zero");
  }

  std::optional<std::string> evidence_of_finished_save(const Checkpoints& candidates) const {
    std::vector<ResumeFacts> facts;
    for (const Checkpoint* candidate : candidates) {
      facts.push_back(resume_facts_of(*candidate));
      facts.back().may_be_thinned =
          facts.back().state == CheckpointState::kWriting && may_be_thinned(*candidate);
    }
    if (std::optional<std::string> sign = sign_of_earlier_save(facts, need())) return sign;
    const bool looks_for_traces = request_.allow_none && index_.unread_places().empty();
    if (!request_.loadable && saves_only_weights(facts))
      return looks_for_traces ? trace_of_a_save(context_, index_, index_.is_one_save())
                              : std::nullopt;
    for (const std::string& name : index_.found().pointed_at) {
      if (std::ranges::count(candidates, name, &Checkpoint::name) == 0)
        return "its trainer's pointer names " + name;
    }
    if (!index_.record().finished_save.empty())
      return "it once had " + index_.record().finished_save;
    return looks_for_traces ? trace_of_a_save(context_, index_, true) : std::nullopt;
  }

  // An unreachable place is not an empty one.
  void check_all_was_seen(const std::string& none) const {
    std::vector<std::string> unread = index_.unread_places();
    if (!exists_ && context_.tier_of(index_.path()) == nullptr &&
        !context_.disk.status_of(parent_of(index_.path()))) {
      unread.push_back(parent_of(index_.path()) + " is not there, and is in no tier");
    }
    if (unread.empty()) return;
    throw Error(Failure::kDamaged,
                none + " that can be found, but not every place could be read: " + some_of(unread),
                "check that the tiers are mounted, and their paths in: stage config");
  }

  Context& context_;
  const LatestRequest& request_;
  const bool exists_;
  const std::unique_ptr<LocatedRun> opened_;
  LocatedRun& index_;
};

}  // namespace

std::optional<Latest> latest(Context& context, const LatestRequest& request) {
  const Place run = run_inside(context, locate_name_or_path(context, request.run));
  context.tune_for({run.path});
  try {
    return Resumption(context, request, run).choose();
  } catch (const ChangedError& error) {
    context.reporter.detail(error.what());  // A sweep or the trainer has just taken it away.
    return Resumption(context, request, run).choose();
  }
}

}  // namespace stage
