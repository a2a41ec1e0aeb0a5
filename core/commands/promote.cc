#include "core/commands/promote.h"

#include <algorithm>
#include <deque>
#include <memory>

#include <utility>
#include "core/base/text.h"
#include "core/commands/project_names.h"
#include "core/commands/promote_choice.h"
#include "core/commands/share.h"
#include "core/commands/tag.h"
#include "core/commands/track.h"
#include "core/holds/hold.h"
#include "core/items/version_name.h"
#include "core/lifecycle/last_sweep.h"
#include "core/locations/hub_cache.h"
#include "core/locations/lookup.h"
#include "core/records/history.h"
#include "core/remotes/remote_runs.h"
#include "core/remotes/remote_source.h"
#include "core/remotes/remote_store.h"
#include "core/runs/examine.h"
#include "core/runs/move.h"
#include "core/runs/run_folder.h"
#include "core/runs/run_search.h"
#include "core/runs/unpacked_view.h"
#include "core/settings/remote_keys.h"
#include "core/space/copies.h"
#include "core/transfer/split_model.h"
#include "core/transfer/versions.h"
#include "io/base/path.h"

namespace stage {
namespace {

// One checkpoint, model or folder to promote.
struct Subject {
  SourceSpec spec;
  RunId run;
  std::string name;
  // --move removes these members from this folder.
  std::string folder;
  std::vector<std::string> members;
  RemoteSource* remote = nullptr;  // If this is set, `spec` is not used.
};

// One --to option.
struct PromoteTo {
  TargetFolder local;
  std::optional<RemoteTargetFolder> remote;  // If this is set, `local` is not used.
};

// A subject's copy at one destination.
struct PromotedCopy {
  std::size_t position = 0;  // Of its --to option.
  std::string folder;
  std::shared_ptr<Store> remote;  // Null for a local copy.
  Outcome outcome;
};

// A copy that is promoted stays a copy of the run that it came from.
RunId run_of(RemoteSource& source) {
  const std::optional<CheckpointFacts> facts = source.checkpoint();
  if (facts && facts->run.starts_with('/') && is_tidy_relative(facts->run.substr(1)))
    return {facts->run, facts->run_generation};
  const RemotePlace& place = source.place();
  const std::string above = parent_of(place.path);
  return {"//" + place.transport->remote().name + (above == "/" ? "" : above)};
}

bool is_in_shared_tier(Context& context, const std::string& location) {
  return location.starts_with('/') && access_rule_in(context, location).shared;
}

// Carries out one `promote`: chooses its subjects, and takes each to every destination.
class Promotion {
 public:
  Promotion(Context& context, const PromoteRequest& request)
      : context_(context), request_(request), options_(request.options), history_(context) {
    options_.verify = options_.verify || request.move;
    const std::string& usual = context.settings.promote_to;
    for (const std::string& name : request.to.empty() ? std::vector{usual} : request.to) {
      PromoteTo& to = destinations_.emplace_back();
      to.remote = locate_remote_where(context, name, usual, kPromotedFolder);
      if (to.remote) continue;
      to.local = locate_where(context, name, kPromotedFolder);
      local_folders_.push_back(to.local.folder);
      if (const Tier* tier = context.tier_of(to.local.folder); is_ending(context, tier))
        context.reporter.warn(
            describe_end(*tier) +
            ", and this copy will be lost with it; choose another tier with --to");
    }
    const auto is_shared = [&](const std::string& folder) {
      return is_in_shared_tier(context, folder);
    };
    if (!request.tags.empty() && std::ranges::none_of(local_folders_, is_shared))
      throw Error(Failure::kUsage, "--tag needs a copy in a shared tier",
                  "add --to work, or leave out --tag");
  }

  std::vector<Outcome> run() {
    if (const std::optional<RemotePlace> place = locate_remote(context_, request_.source)) {
      return promote_from(choose_on_remote(context_, request_, *place));
    }
    ResolvedLocation source =
        run_inside(context_, look_up(context_, request_.source, Prefer::kSource).place);
    std::vector<std::string> paths{source.path};
    paths.insert(paths.end(), local_folders_.begin(), local_folders_.end());
    context_.tune_for(paths);
    warn_of_last_sweep(context_);
    if (request_.move && !source.why_absent) {
      check_some_destination_lasts(source.path);
      Mover(context_, source.path).recover();
      Mover(context_, run_holding(context_, parent_of(source.path))).recover();
      source = place_at(context_, source.path);
    }
    if (source.why_absent) throw source.absence();
    source = first_part_of(context_, hub_snapshot_of(context_, source).value_or(source));
    if (is_whole_download(source)) return promote_download(source);
    return promote_checkpoints(source);
  }

 private:
  static bool is_whole_download(const ResolvedLocation& source) {
    return source.is_folder() &&
           hub_repository_holding(source.path) == parent_of(parent_of(source.path));
  }

  // The copy is named like the repository: checkpoints/ORG/NAME.
  std::vector<Outcome> promote_download(const ResolvedLocation& snapshot) {
    if (request_.best || request_.step || request_.all || request_.weights_only)
      return promote_checkpoints(snapshot);
    const std::vector<std::string> words =
        split(replace_all(name_of(*hub_repository_holding(snapshot.path)), "--", "/"), "/");
    Subject subject = whole(snapshot, {"//hf/" + (words.size() > 2 ? words[1] : "hf")});
    subject.name = snapshot.name;
    promote(subject);
    return outcomes_;
  }

  std::vector<Outcome> promote_checkpoints(const ResolvedLocation& source) {
    // A checkpoint that --move took away is still a candidate, so that running the command again
    // does not take an older one. A checkpoint that was rescued from the purge is a candidate too.
    const auto counting_in = [](const LocatedRun& run) {
      return [&run](const Checkpoint& copy) {
        return run.was_moved(copy) || copy.item->header().kind == ItemKind::kRescue;
      };
    };
    const auto opened =
        LocatedRun::open(context_, source.path, {request_.order, Remember::kAll},
                         [&](LocatedRun& run) { return run.has_numbered_copy(counting_in(run)); });
    LocatedRun& index = *opened;
    const Checkpoints candidates = index.own_and_copies(counting_in(index));
    if (request_.best && source.is_folder() && !std::exchange(has_compared_runs_, true)) {
      if (const auto best = best_of_runs(context_, index, *request_.best))
        return promote_checkpoints(place_at(context_, *best));
    }
    if (candidates.empty() && source.status && (request_.best || request_.step || request_.all))
      throw with_advice_on_runs(context_, index,
                                no_checkpoint(source.path, "--best, --step and --all"));
    if (candidates.empty()) return promote_whole(source);
    const PromoteChoice choice = choose_to_promote(context_, request_, index, candidates);
    for (Checkpoint* checkpoint : choice.printed) promote(index, *checkpoint);
    promotes_companions_ = true;
    for (Checkpoint* checkpoint : request_.safetensors ? Checkpoints() : choice.companions)
      promote(index, *checkpoint);
    // Only a run's first promote to `work` shows which project the run belongs to.
    const auto is_in_work = [&](const std::string& folder) {
      const Tier* tier = context_.tier_of(folder);
      return tier != nullptr && tier->name == "work";
    };
    if (std::ranges::any_of(local_folders_, is_in_work) && !index.record().project &&
        choice.printed.front()->save)
      join_project(context_, index.run().path);
    return outcomes_;
  }

  // Takes the first of `places` that is whole, or with --all each. An edit that keeps a file's size
  // shows only now, when the file is read.
  std::vector<Outcome> promote_from(const std::vector<RemotePlace>& places) {
    const auto take = [&](RemoteSource& remote) {
      if (remote.is_folder() && !remote.checkpoint()) {
        context_.reporter.note(
            "found no promoted checkpoint in " + remote.place().location() +
            ", so promoting the whole folder; to promote one checkpoint, give its path");
      }
      promote({.run = run_of(remote), .name = remote.name(), .remote = &remote});
    };
    for (const RemotePlace& place : places) {
      try {
        RemoteSource::run(context_, {place, request_.filter, request_.force}, take);
        if (!request_.all) break;
      } catch (const Error& error) {
        const bool is_of_source =
            error.failure() == Failure::kDamaged && error.path().starts_with(place.location());
        if (!is_of_source || (&place == &places.back() && outcomes_.empty())) throw;
        context_.reporter.warn(std::string(error.what()) + "; skipping this checkpoint");
      }
    }
    return outcomes_;
  }

  void promote(LocatedRun& index, Checkpoint& checkpoint) {
    const std::size_t first = outcomes_.size();
    checkpoint.item ? promote_item(index, checkpoint) : promote_save(index, checkpoint);
    index.inspect(checkpoint, Reading::kNone);
    warn_of_nan_loss(context_, checkpoint);
    warn_of_passing_base(context_, checkpoint);
    for (std::size_t i = first; i < outcomes_.size(); ++i) {
      if (!outcomes_[i].item.starts_with('/') && !request_.move && !request_.safetensors)
        return remember_if_usable(index, checkpoint, outcomes_[i].item);
    }
  }

  void remember_if_usable(LocatedRun& index, Checkpoint& checkpoint, const std::string& location) {
    const Inspection& inspection = index.inspect(checkpoint);
    const RemoteMove copy{checkpoint.name, location, checkpoint.position.saved,
                          inspection.resumable && !request_.weights_only};
    if (!request_.filter.describe().empty() || (!copy.is_resumable && !inspection.loadable)) return;
    remember_far_copy(context_, index.run().path, copy);
  }

  void promote_save(LocatedRun& index, Checkpoint& checkpoint) {
    const FoundCheckpoint& save = *checkpoint.save;
    const std::size_t first = outcomes_.size();
    promote({.spec = source_for(context_, save, index.inspect(checkpoint), index.run(),
                                request_.weights_only),
             .run = index.run(),
             .name = save.name,
             .folder = save.folder,
             .members = save.members});
    if (!save.is_overwritten_in_place) return;
    for (std::size_t i = first; i < outcomes_.size(); ++i) {
      if (outcomes_[i].action != Action::kPublish && outcomes_[i].item.starts_with('/'))
        record_later_save(context_, outcomes_[i].item, index.run(), checkpoint.position.saved);
    }
  }

  // The new copy belongs to the run that the item came from.
  void promote_item(const RunIndex& index, const Checkpoint& checkpoint) {
    const Item& item = *checkpoint.item;
    const CheckpointFacts& facts = *item.header().checkpoint;
    Subject subject =
        whole(place_at(context_, item.path()),
              checkpoint.is_copy ? index.run() : RunId{facts.run, facts.run_generation});
    subject.spec.force = request_.force;
    if (checkpoint.is_copy) subject.members.clear();
    if (request_.weights_only) {
      Source all(context_, subject.spec);
      const UnpackedView view(context_, all);
      const Layouts layouts(view, context_.settings);
      const std::optional<FoundCheckpoint> save = layouts.find_save(checkpoint.path);
      if (!save) throw no_checkpoint(checkpoint.path, "--weights-only");
      subject.spec.filter.beyond_weights =
          beyond_weights(*save, layouts.inspect(*save), item.path());
    }
    promote(subject);
  }

  std::vector<Outcome> promote_whole(const ResolvedLocation& source) {
    if (!source.status) return moved_already(source);
    if (request_.weights_only) throw no_checkpoint(source.path, "--weights-only");
    if (source.is_folder() && !Item::find_usable(context_, source.path)) {
      if (context_.disk.open_folder(source.path).names().empty() && !request_.force) {
        throw Error(Failure::kNotFound, source.path + " is empty",
                    "check the path, or wait until the trainer has saved a checkpoint");
      }
      if (!request_.safetensors) {
        context_.reporter.note("recognised no checkpoint in " + source.path +
                               ", so promoting the whole folder");
      }
    }
    promote(whole(source, run_above(source.path)));
    return outcomes_;
  }

  std::vector<Outcome> moved_already(const ResolvedLocation& source) const {
    std::vector<Outcome> outcomes;
    for (const std::string& path :
         read_run_record(context_, run_above(source.path).path).moved_to) {
      std::optional<Item> item = Item::find_usable(context_, path);
      if (request_.move && item && item->is_made_from(source.path, ""))
        outcomes = {outcome_of(*item, source.path, "it was moved there already")};
    }
    if (outcomes.empty() ||
        !Item::open(context_, outcomes[0].item).inspect(Reading::kAsNeeded).identical())
      throw source.absence();
    return outcomes;
  }

  RunId run_above(const std::string& path) const {
    return run_id_holding(context_, parent_of(path));
  }

  static Error no_checkpoint(const std::string& path, const std::string& flags) {
    return {
        Failure::kNotFound, "recognised no checkpoint in " + path,
        "leave out " + flags + " to promote all of it, or describe it in the setting 'layouts'"};
  }

  Subject whole(const ResolvedLocation& source, RunId run) const {
    const std::string name = name_of(source.path);
    Subject subject{with_external_data(context_, with_all_parts(context_, source)),
                    std::move(run),
                    source.alias.empty() ? name_without_version(name) : source.name,
                    parent_of(source.path),
                    {name}};
    if (!subject.spec.names.empty()) subject.members = subject.spec.names;
    subject.spec.examine = [this](Source& listed) { return examine_tree(context_, listed); };
    return subject;
  }

  void promote(const Subject& subject) {
    for (int changes = 0;;) {
      try {
        return promote_once(subject);
      } catch (const StaleCopy& change) {
        if (!may_start_over(context_, change, changes)) throw;
      }
    }
  }

  void promote_once(Subject subject) {
    subject.spec.filter.include = request_.filter.include;
    subject.spec.filter.exclude = request_.filter.exclude;
    subject.spec.drops_download_leftovers = true;
    subject.spec.keeps_dangling_links = subject.spec.keeps_dangling_links_out = request_.move;
    subject.spec.drops_additions = !request_.move;
    subject.spec.force = request_.force;
    if (request_.safetensors) {
      export_model(context_, *request_.safetensors, subject.spec);
      subject.name = export_name(subject.name, request_.safetensors->dtype);
    }
    std::string name = request_.as.value_or(subject.name);
    if (request_.as && promotes_companions_) name += "-" + subject.name;
    check_item_name(name);
    const bool moves = request_.move && !subject.members.empty();
    if (moves) Mover(context_, subject.run.path).check_may_take(subject.folder, subject.members);

    // The local copies come first, so that a remote that is out of reach does not prevent them.
    std::vector<PromotedCopy> copies = local_copies_of(subject.run);
    if (may_have_other_readers(copies)) add_no_readers(context_, request_.source, subject.spec);
    copy_locally(subject, name, copies);
    for (std::size_t i = 0; i < destinations_.size(); ++i) {
      if (destinations_[i].remote) copies.push_back(copy_to_remote(subject, name, i));
    }
    if (moves && !context_.dry_run) move(subject, copies);
    std::ranges::sort(copies, {}, &PromotedCopy::position);
    for (PromotedCopy& copy : copies) {
      if (moves || copy.outcome.action != Action::kNone)
        record_in_history(moves ? "move" : "promote", copy.outcome);
      copy.outcome.is_moved = moves;
      copy.outcome.is_companion = promotes_companions_;
      outcomes_.push_back(std::move(copy.outcome));
    }
  }

  // Chooses the folders for the local copies, which are not made yet.
  std::vector<PromotedCopy> local_copies_of(const RunId& run) const {
    std::vector<PromotedCopy> copies;
    for (std::size_t i = 0; i < destinations_.size(); ++i) {
      if (destinations_[i].remote) continue;
      const TargetFolder& where = destinations_[i].local;
      std::string folder =
          where.is_tier ? folder_for_run(context_, where.folder, run, Reserve::kYes) : where.folder;
      if (std::ranges::count(copies, folder, &PromotedCopy::folder) == 0)
        copies.push_back(PromotedCopy{i, std::move(folder), nullptr, Outcome()});
    }
    return copies;
  }

  bool may_have_other_readers(const std::vector<PromotedCopy>& local_copies) const {
    const auto is_open = [](const PromoteTo& to) {
      return to.remote && to.remote->folder.may_have_other_readers();
    };
    return std::ranges::any_of(destinations_, is_open) ||
           std::ranges::any_of(local_copies, [&](const PromotedCopy& copy) {
             return access_rule_in(context_, copy.folder).shared;
           });
  }

  void copy_locally(const Subject& subject, const std::string& name,
                    std::vector<PromotedCopy>& copies) {
    std::deque<Versions> versions;
    std::vector<Target*> targets;
    for (PromotedCopy& copy : copies) {
      if (subject.remote != nullptr) {
        copy.outcome = subject.remote->to_version(copy.folder, name, ItemKind::kPromote, options_);
      } else {
        targets.push_back(
            &versions.emplace_back(context_, copy.folder, name, ItemKind::kPromote, options_));
      }
    }
    if (!targets.empty()) {
      const std::vector<Outcome> outcomes = transfer(context_, subject.spec, targets, options_);
      for (std::size_t i = 0; i < copies.size(); ++i) copies[i].outcome = outcomes[i];
    }
    for (const PromotedCopy& copy : copies) {
      if (adopt(copy.outcome.item)) record_in_history("promote", copy.outcome);
      pin_base_model_of(context_, copy.outcome.item);
    }
    context_.update_records("remember the copies of " + subject.run.path, [&] {
      change_run_record(context_, subject.run.path, [&](RunRecord& record) {
        for (const PromotedCopy& copy : copies) add_recent(record.copy_folders, copy.folder);
      });
    });
  }

  PromotedCopy copy_to_remote(const Subject& subject, const std::string& name,
                              std::size_t position) {
    const RemoteTargetFolder& where = *destinations_[position].remote;
    const std::shared_ptr<Store> store =
        remote_store(context_, where.is_tier ? folder_for_run(context_, where.folder, subject.run)
                                             : where.folder);
    const auto send = [&](const SourceSpec& spec) {
      return transfer_version(context_, spec, store, name, ItemKind::kPromote, options_);
    };
    return {position, store->location(), store,
            subject.remote != nullptr ? subject.remote->to(store->location(name), send)
                                      : send(subject.spec)};
  }

  // What a person promoted stays, and is shared, even if a rescue or a pull had put it there.
  // Returns whether one had.
  bool adopt(const std::string& path) const {
    const Records records(context_, parent_of(path));
    std::optional<ItemRecord> record = records.item_at(path);
    if (context_.dry_run || !record || record->kind == ItemKind::kPromote ||
        !find_own_item(context_, *record))
      return false;
    if (access_rule_in(context_, path).shared) {
      check_adds_no_readers(context_, request_.source, SourceSpec::of(place_at(context_, path)));
      share(context_, {.location = path, .as_promoted = record->kind != ItemKind::kCopy});
    }
    record->kind = ItemKind::kPromote;
    records.reserve(*record);
    // A removal renames the item first and reads its record second, so check again now that the
    // record is written.
    if (!context_.disk.status_of(path)) throw ChangedError(path);
    return true;
  }

  void record_in_history(const std::string& verb, const Outcome& done) {
    history_.record({.verb = verb,
                     .path = done.source,
                     .bytes = done.bytes_total,
                     .reason = request_.best ? "it was the best" : "it was asked for",
                     .copy = done.item});
  }

  void check_some_destination_lasts(const std::string& source) const {
    const auto is_lasting_remote = [&](const PromoteTo& to) {
      if (!to.remote) return false;
      const RemotePlace& folder = to.remote->folder;
      return is_lasting(context_.settings, folder.transport->remote(), folder.tier) &&
             std::ranges::none_of(split_path(folder.path), is_own_name);
    };
    if (std::ranges::any_of(destinations_, is_lasting_remote)) return;
    if (local_folders_.empty()) {
      throw Error(Failure::kUsage,
                  "--move would leave the only copy in " +
                      destinations_.front().remote->folder.location() + ", which may be purged",
                  "add --to work or leave out --move; if it is never purged, give the remote the "
                  "setting 'lasting'");
    }
    Mover(context_, source).check_destinations(local_folders_);
  }

  // Requires: the local copies come first.
  void move(const Subject& subject, const std::vector<PromotedCopy>& copies) const {
    StoredFolders items;
    for (const PromotedCopy& copy : copies) {
      const std::string& path = copy.outcome.item;
      items.push_back(copy.remote ? copy.remote->find_item(copy.remote->name_at(path))
                                  : local_item(context_, Item::open(context_, path)));
      if (!items.back()) throw ChangedError(path);
    }
    const std::optional<CheckpointFacts> facts = items.front()->header().checkpoint;
    const bool is_only_remote = copies.front().remote != nullptr;
    const std::string& first = copies.front().outcome.item;
    // The record is written first, since it tells `latest` that the user did not empty the run.
    change_run_record(context_, subject.run.path, [&](RunRecord& record) {
      for (const PromotedCopy& copy : copies) {
        if (!copy.remote) add_recent(record.moved_to, copy.outcome.item);
      }
      auto& newest = record.newest_far_move;
      if (is_only_remote && facts && (!newest || newest->saved <= facts->position.saved))
        newest = {facts->name, first, facts->position.saved, facts->resumable};
    });
    if (facts && facts->resumable) remember_finished_save(context_, subject.folder, facts->name);
    const std::string source = join(subject.folder, subject.members.front());
    if (is_only_remote && !facts) {  // The source may hold runs.
      change_run_record(context_, source,
                        [&](RunRecord& record) { add_recent(record.moved_to, first); });
    }
    Mover(context_, is_within(source, subject.run.path) ? subject.run.path : source)
        .take_away(subject.spec, subject.folder, subject.members, {items.begin(), items.end()});
  }

  Context& context_;
  const PromoteRequest& request_;
  TransferOptions options_;
  History history_;
  std::vector<PromoteTo> destinations_;
  std::vector<std::string> local_folders_;  // Of the destinations that are not remote.
  std::vector<Outcome> outcomes_;
  bool promotes_companions_ = false;
  bool has_compared_runs_ = false;
};

void check(const PromoteRequest& request) {
  if (static_cast<int>(request.best.has_value()) + static_cast<int>(request.step.has_value()) +
          static_cast<int>(request.all) >
      1) {
    throw Error(Failure::kUsage, "--best, --step and --all cannot be used together",
                "give only one of them");
  }
  for (const std::string& tag : request.tags) check_tag(tag);
  if (request.all && !request.tags.empty())
    throw Error(Failure::kUsage, "--tag names one checkpoint, and --all takes many",
                "leave out one of them");
  if (request.all && request.as) {
    throw Error(Failure::kUsage, "--as names one checkpoint, and --all takes many",
                "leave out one of them");
  }
  if (request.safetensors && (request.move || request.weights_only)) {
    const std::string flag = request.move ? "--move" : "--weights-only";
    throw Error(
        Failure::kUsage,
        request.move
            ? "--move would delete the checkpoint, but --safetensors copies only its weights"
            : "--safetensors takes only the weights already",
        "leave out " + flag);
  }
  if (request.move && (request.weights_only || !request.filter.describe().empty())) {
    throw Error(Failure::kUsage,
                "--move would delete what --weights-only, --include or --exclude leave out",
                "leave out --move");
  }
}

}  // namespace

std::vector<Outcome> promote(Context& context, const PromoteRequest& request) {
  check(request);
  if (request.move) refuse_project_name(context, request.source, "move");
  std::vector<Outcome> outcomes = Promotion(context, request).run();
  for (const std::string& tag : request.tags) {
    const auto copy = std::ranges::find_if(
        outcomes, [&](const Outcome& one) { return is_in_shared_tier(context, one.item); });
    if (copy == outcomes.end())
      throw Error(Failure::kUsage,
                  "no copy of " + request.source + " is in a shared tier, so nothing was tagged",
                  "run the command again with --to work");
    context.reporter.note(context.dry_run
                              ? "the tag " + tag + " would point to " + context.describe(copy->item)
                              : describe(context, tag_item(context, copy->item, tag)));
  }
  return outcomes;
}

}  // namespace stage
