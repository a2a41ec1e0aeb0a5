#include "core/commands/latest.h"

#include <algorithm>
#include <set>

#include "core/holds/hold.h"
#include "core/places/location.h"
#include "core/places/state.h"
#include "core/runs/catalog.h"
#include "core/runs/save_usage.h"
#include "core/runs/traces.h"
#include "core/runs/unpack.h"
#include "core/text.h"
#include "core/trash/trash.h"
#include "io/path.h"

namespace stage {
namespace {

// A week's run must never restart silently from zero, nor a new one resume an old experiment.
class Resumption {
 public:
  Resumption(Context& context, const LatestRequest& request, const Place& run)
      : context_(context),
        request_(request),
        exists_(run.status.has_value()),
        opened_(Catalog::of_run(context, run.path, request.order,
                                [&](Catalog& as_run) {
                                  const std::string& finished = as_run.record().finished_save;
                                  return !request.loadable &&
                                         (as_run.has_numbered_copy() ||
                                          (!finished.empty() && finished != name_of(run.path)));
                                })),
        catalog_(*opened_) {}

  std::optional<Latest> choose() {
    const Checkpoints candidates = catalog_.own_and_copies();
    Checkpoint* newest = catalog_.newest(candidates, [this](const Inspection& inspection) {
      if (request_.loadable)
        return inspection.loadable ? "" : "it holds no weights that load by themselves";
      return inspection.resumable ? "" : "it is complete, but cannot be resumed";
    });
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
    const std::string path = loadable_path(*newest);
    const Inspection& inspection = *newest->inspection;
    if (inspection.resumable && catalog_.record().finished_save.empty()) {
      context_.keep_books("remember the run " + catalog_.run().path, [&] {
        change_run_record(context_, catalog_.run().path,
                          [&](RunRecord& record) { record.finished_save = newest->name; });
      });
    }
    return Latest{path, inspection.layout, newest->position.step, inspection.resumable,
                  newest->is_copy};
  }

 private:
  std::string loadable_path(const Checkpoint& checkpoint) const {
    if (!checkpoint.item || !checkpoint.item->is_packed()) return checkpoint.path;
    const std::string plain =
        unpack_for_resuming(context_, checkpoint.item->path(), catalog_.run());
    if (!lease(context_, plain)) throw ChangedError(plain);
    return join(plain, checkpoint.item->header().checkpoint->path);
  }

  // What `copy --compress` made of a run or a save has no facts to choose by, and no layout knows
  // its files.
  void check_is_no_packed_copy(const Checkpoint* newest) const {
    if (newest != nullptr && newest->item) return;
    const std::string folder = newest != nullptr ? newest->path : catalog_.path();
    const std::optional<Item> item = Item::holding(context_, folder);
    if (!item || !item->is_packed() || item->header().checkpoint) return;
    throw Error(Failure::kDamaged, folder + " is packed, so no trainer can load it",
                "unpack it first: stage copy " + shell_quote(item->path()) + " NEW_FOLDER");
  }

  void check_none_is_newer_elsewhere(const Checkpoint& newest) const {
    const std::optional<FarMove>& far = catalog_.record().newest_far_move;
    if (!far || far->saved <= newest.position.saved || catalog_.is_one_save() ||
        (!far->is_resumable && !request_.loadable))
      return;
    throw Error(Failure::kDamaged,
                "the newest checkpoint of " + catalog_.path() + " was moved to " + far->location,
                "fetch it with: stage promote " + shell_quote(far->location) +
                    "; or to go on from " + newest.name + ", run: " + forget_command());
  }

  std::string forget_command() const { return "stage forget " + shell_quote(catalog_.run().path); }

  bool may_be_purged(Time clock_start) const {
    const Tier* tier = context_.tier_of(catalog_.path());
    return tier != nullptr && tier->purge_after &&
           stage::may_be_purged(clock_start, *tier->purge_after, context_.caller.now());
  }

  bool may_be_thinned(const Checkpoint& checkpoint) const {
    return checkpoint.save && may_be_purged(usage_of_save(context_, *checkpoint.save).purge_clock);
  }

  // Rules never empty a run.
  bool was_dropped(const Checkpoint& copy) {
    if (catalog_.own().empty() || context_.tier_of(catalog_.path()) == nullptr) return false;
    return std::ranges::any_of(Trash(context_, catalog_.path()).entries(),
                               [&](const Trashed& entry) {
                                 return entry.fate == Fate::kDropped &&
                                        entry.origin == copy.item->header().provenance.source;
                               });
  }

  std::optional<std::string> explain_loss(Checkpoint& copy) {
    // A move leaves the run's folder in place, unless that was the save itself.
    const bool took_folder = copy.item->header().provenance.source == catalog_.path();
    if (catalog_.was_moved(copy) && (exists_ || took_folder)) return "it was moved";
    if (was_dropped(copy)) return "a rule dropped it";
    const auto is_old = [&](const Entry& entry) {
      return entry.is_file() && may_be_purged(entry.purge_clock);
    };
    if (std::ranges::any_of(copy.item->contents().entries(), is_old))
      return "the purge may have taken it";
    for (const Checkpoint* own : catalog_.own()) {
      if (own->name != copy.name) continue;
      if (own->position.saved == copy.position.saved)
        return "it has been damaged since it was copied";
      if (may_be_thinned(*own)) return "the purge may have taken some of it";
      // Nothing is resumed from it, and the folder was not emptied.
      if (own->save && own->save->is_overwritten_in_place && !catalog_.inspect(copy).resumable)
        return "it is being saved over";
    }
    return std::nullopt;
  }

  void check_loss_is_explained(Checkpoint& copy) {
    const std::string loss = catalog_.path() + " has no whole " + copy.name;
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
    const std::string none = catalog_.path() + " has no " +
                             (request_.loadable ? "loadable" : "resumable") + " checkpoint";
    const std::optional<std::string> evidence = evidence_of_finished_save(candidates);
    if (evidence) {
      throw Error(
          Failure::kDamaged, none + ", though " + *evidence,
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
    std::set<std::optional<std::int64_t>> unfinished_steps;
    const bool never =
        !request_.loadable && std::ranges::any_of(candidates, [](const Checkpoint* c) {
          return c->inspection->is_never_resumable;
        });
    for (const Checkpoint* candidate : candidates) {
      const Inspection& inspection = *candidate->inspection;
      if (inspection.is_never_resumable || (never && !inspection.was_finished)) continue;
      if (inspection.was_finished || inspection.state != CheckpointState::kWriting)
        return candidate->path + " was saved";
      if (may_be_thinned(*candidate)) return candidate->path + " is old enough to have been purged";
      // A first save is always of the same step, however often it is tried.
      unfinished_steps.insert(candidate->position.step);
      if (unfinished_steps.size() > 1) return "it went on past " + candidate->path;
    }
    if (never) return std::nullopt;
    for (const std::string& name : catalog_.found().pointed_at) {
      if (std::ranges::count(candidates, name, &Checkpoint::name) == 0)
        return "its trainer's pointer names " + name;
    }
    if (!catalog_.record().finished_save.empty())
      return "it once had " + catalog_.record().finished_save;
    return request_.allow_none && catalog_.unread_places().empty()
               ? trace_of_a_save(context_, catalog_)
               : std::nullopt;
  }

  // An unreachable place is not an empty one.
  void check_all_was_seen(const std::string& none) const {
    std::vector<std::string> unread = catalog_.unread_places();
    if (!exists_ && context_.tier_of(catalog_.path()) == nullptr &&
        !context_.disk.status_of(parent_of(catalog_.path()))) {
      unread.push_back(parent_of(catalog_.path()) + " is not there, and is in no tier");
    }
    if (unread.empty()) return;
    throw Error(Failure::kDamaged,
                none + " that can be found, but not every place could be read: " + some_of(unread),
                "check that the tiers are mounted, and their paths in: stage config");
  }

  Context& context_;
  const LatestRequest& request_;
  const bool exists_;
  const std::unique_ptr<Catalog> opened_;
  Catalog& catalog_;
};

}  // namespace

std::optional<Latest> latest(Context& context, const LatestRequest& request) {
  const Place run = locate_name_or_path(context, request.run);
  context.tune_for({run.path});
  try {
    return Resumption(context, request, run).choose();
  } catch (const ChangedError& error) {
    context.reporter.detail(error.what());  // A sweep or the trainer has just taken it away.
    return Resumption(context, request, run).choose();
  }
}

}  // namespace stage
