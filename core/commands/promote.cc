#include "core/commands/promote.h"

#include <algorithm>
#include <memory>

#include "core/commands/project_names.h"
#include "core/commands/promote_choice.h"
#include "core/commands/promote_remote.h"
#include "core/commands/share.h"
#include "core/commands/track.h"
#include "core/holds/hold.h"
#include "core/items/version_name.h"
#include "core/lifecycle/last_sweep.h"
#include "core/locations/lookup.h"
#include "core/runs/examine.h"
#include "core/runs/move.h"
#include "core/runs/unpacked_view.h"
#include "core/space/copies.h"
#include "core/transfer/split_model.h"
#include "core/transfer/versions.h"
#include "io/base/path.h"

namespace stage {
namespace {

// One thing to promote.
struct Parcel {
  SourceSpec spec;
  RunId run;
  std::string name;
  // What --move takes away.
  std::string folder;
  std::vector<std::string> members;
  RemoteSource* remote = nullptr;  // In place of `spec`.
};

class Promotion {
 public:
  Promotion(Context& context, const PromoteRequest& request)
      : context_(context), request_(request), options_(request.options), remotes_(context) {
    options_.verify = options_.verify || request.move;
    std::size_t position = 0;
    for (const std::string& to :
         request.to.empty() ? std::vector{context.settings.promote_to} : request.to) {
      if (!remotes_.add(to, position++))
        wheres_.push_back(locate_where(context, to, kPromotedFolder));
    }
  }

  std::vector<Outcome> run() {
    if (const std::optional<RemotePlace> place = locate_remote(context_, request_.source)) {
      for_each_remote_source(context_, request_, *place, [&](RemoteSource& remote, RunId run) {
        deliver({.run = std::move(run), .name = remote.name(), .remote = &remote});
      });
      return outcomes_;
    }
    Place source = run_inside(context_, look_up(context_, request_.source, Prefer::kSource).place);
    std::vector<std::string> paths{source.path};
    for (const Where& where : wheres_) paths.push_back(where.folder);
    context_.tune_for(paths);
    warn_of_last_sweep(context_);
    if (request_.move && !source.why_absent) {
      check_some_destination_lasts(source.path);
      Mover(context_, source.path).recover();
      Mover(context_, run_holding(context_, parent_of(source.path))).recover();
      source = place_at(context_, source.path);
    }
    if (source.why_absent) throw source.absence();
    source = first_part_of(context_, source);

    // What --move took away still counts, so that running the command again takes no other. So
    // does what was rescued from the purge.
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
    if (candidates.empty()) return promote_whole(source);
    const PromoteChoice choice = choose_to_promote(context_, request_, index, candidates);
    for (Checkpoint* checkpoint : choice.printed) promote(index, *checkpoint);
    promotes_companions_ = true;
    for (Checkpoint* checkpoint : choice.companions) promote(index, *checkpoint);
    // A promote to another place, or a later one from another shell, says nothing of its project.
    const auto is_in_work = [&](const Where& where) {
      const Tier* tier = context_.tier_of(where.folder);
      return tier != nullptr && tier->name == "work";
    };
    if (std::ranges::any_of(wheres_, is_in_work) && !index.record().project &&
        choice.printed.front()->save)
      join_project(context_, index.run().path);
    return outcomes_;
  }

 private:
  void promote(LocatedRun& index, Checkpoint& checkpoint) {
    if (checkpoint.item) return promote_item(index, checkpoint);
    const Save& save = *checkpoint.save;
    const std::size_t first = outcomes_.size();
    deliver({.spec = source_for(context_, save, index.inspect(checkpoint), index.run(),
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

  // It stays a copy of the run that it came from.
  void promote_item(const RunIndex& index, const Checkpoint& checkpoint) {
    const Item& item = *checkpoint.item;
    const CheckpointFacts& facts = *item.header().checkpoint;
    Parcel parcel =
        whole(place_at(context_, item.path()),
              checkpoint.is_copy ? index.run() : RunId{facts.run, facts.run_generation});
    parcel.spec.force = request_.force;
    if (checkpoint.is_copy) parcel.members.clear();
    if (request_.weights_only) {
      Source all(context_, parcel.spec);
      const StorageView stored(context_);
      const UnpackedView view(context_, stored, all);
      const Layouts layouts(view, context_.settings);
      const std::optional<Save> save = layouts.find_save(checkpoint.path);
      if (!save) throw no_checkpoint(checkpoint.path, "--weights-only");
      parcel.spec.filter.beyond_weights =
          beyond_weights(*save, layouts.inspect(*save), item.path());
    }
    deliver(parcel);
  }

  std::vector<Outcome> promote_whole(const Place& source) {
    if (!source.status) return moved_already(source);
    if (request_.best || request_.step || request_.all)
      throw no_checkpoint(source.path, "--best, --step and --all");
    if (request_.weights_only) throw no_checkpoint(source.path, "--weights-only");
    if (source.is_folder()) {
      if (context_.disk.open_folder(source.path).names().empty() && !request_.force) {
        throw Error(Failure::kNotFound, source.path + " is empty: there is no checkpoint yet",
                    "check the path");
      }
      context_.reporter.note("found no checkpoint of a known layout in " + source.path +
                             "; promoting all of it");
    }
    deliver(whole(source, run_above(source.path)));
    return outcomes_;
  }

  std::vector<Outcome> moved_already(const Place& source) const {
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
    return {Failure::kNotFound, "found no checkpoint of a known layout in " + path,
            "leave out " + flags + " to promote all of it, or describe its layout in the settings"};
  }

  Parcel whole(const Place& source, RunId run) const {
    const std::string name = name_of(source.path);
    Parcel parcel{with_all_parts(context_, source),
                  std::move(run),
                  source.alias.empty() ? name_without_version(name) : source.name,
                  parent_of(source.path),
                  {name}};
    if (!parcel.spec.names.empty()) parcel.members = parcel.spec.names;
    parcel.spec.examine = [this](Source& listed) { return examine_tree(context_, listed); };
    return parcel;
  }

  void deliver(const Parcel& parcel) {
    for (int changes = 0;;) {
      try {
        return deliver_once(parcel);
      } catch (const StaleCopy& change) {
        if (!may_start_over(context_, change, changes)) throw;
      }
    }
  }

  void deliver_once(Parcel parcel) {
    parcel.spec.filter.include = request_.filter.include;
    parcel.spec.filter.exclude = request_.filter.exclude;
    parcel.spec.drops_download_leftovers = true;
    parcel.spec.keeps_dangling_links = parcel.spec.keeps_dangling_links_out = request_.move;
    parcel.spec.drops_additions = !request_.move;
    parcel.spec.force = request_.force;
    std::string name = request_.as.value_or(parcel.name);
    if (request_.as && promotes_companions_) name += "-" + parcel.name;
    check_item_name(name);
    const bool moves = request_.move && !parcel.members.empty();
    if (moves) Mover(context_, parcel.run.path).check_may_take(parcel.folder, parcel.members);

    const std::vector<std::string> folders = folders_for(parcel.run);
    if (may_have_other_readers(folders)) add_no_readers(context_, request_.source, parcel.spec);
    std::vector<Outcome> copies = copy_into(folders, parcel, name);
    for (const Outcome& copy : copies) {
      adopt(copy.item);
      pin_base_model_of(context_, copy.item);
    }
    context_.keep_books("remember the copies of " + parcel.run.path, [&] {
      change_run_record(context_, parcel.run.path, [&](RunRecord& record) {
        for (const std::string& folder : folders) add_recent(record.copy_folders, folder);
      });
    });
    const std::vector<Pushed> pushed =
        parcel.remote != nullptr ? remotes_.relay(*parcel.remote, parcel.run, name, options_)
                                 : remotes_.push(parcel.spec, parcel.run, name, options_);
    if (moves && !context_.dry_run) move(parcel, copies, pushed);
    remotes_.insert(pushed, copies);
    for (Outcome& copy : copies) {
      copy.is_moved = moves;
      copy.is_companion = promotes_companions_;
    }
    outcomes_.insert(outcomes_.end(), copies.begin(), copies.end());
  }

  bool may_have_other_readers(const std::vector<std::string>& folders) const {
    return remotes_.may_have_other_readers() ||
           std::ranges::any_of(folders, [&](const std::string& folder) {
             return access_rule_in(context_, folder).shared;
           });
  }

  std::vector<Outcome> copy_into(const std::vector<std::string>& folders, const Parcel& parcel,
                                 const std::string& name) {
    std::vector<Outcome> copies;
    std::vector<std::unique_ptr<Versions>> versions;
    std::vector<Target*> targets;
    for (const std::string& folder : folders) {
      if (parcel.remote != nullptr) {
        copies.push_back(parcel.remote->to_version(folder, name, ItemKind::kPromote, options_));
        continue;
      }
      versions.push_back(
          std::make_unique<Versions>(context_, folder, name, ItemKind::kPromote, options_));
      targets.push_back(versions.back().get());
    }
    return targets.empty() ? copies : transfer(context_, parcel.spec, targets, options_);
  }

  // What a person promoted stays, and is shared, even if a rescue or a pull had put it there.
  void adopt(const std::string& path) const {
    const Records records(context_, parent_of(path));
    std::optional<ItemRecord> record = records.item_at(path);
    if (context_.dry_run || !record || record->kind == ItemKind::kPromote ||
        !find_own_item(context_, *record))
      return;
    if (access_rule_in(context_, path).shared) {
      check_adds_no_readers(context_, request_.source, SourceSpec::of(place_at(context_, path)));
      share(context_, {.location = path, .as_promoted = record->kind == ItemKind::kRescue});
    }
    record->kind = ItemKind::kPromote;
    records.reserve(*record);
    // Whoever removes it reads the record after renaming it.
    if (!context_.disk.status_of(path)) throw ChangedError(path);
  }

  std::vector<std::string> folders_for(const RunId& run) const {
    std::vector<std::string> folders;
    for (const Where& where : wheres_) {
      std::string folder =
          where.is_tier ? folder_for_run(context_, where.folder, run, Reserve::kYes) : where.folder;
      if (std::ranges::count(folders, folder) == 0) folders.push_back(std::move(folder));
    }
    return folders;
  }

  void check_some_destination_lasts(const std::string& source) const {
    if (remotes_.has_lasting()) return;
    std::vector<std::string> folders;
    for (const Where& where : wheres_) folders.push_back(where.folder);
    if (folders.empty()) throw remotes_.none_lasts();
    Mover(context_, source).check_destinations(folders);
  }

  void move(const Parcel& parcel, const std::vector<Outcome>& copies,
            const std::vector<Pushed>& pushed) const {
    const std::optional<CheckpointFacts> facts =
        copies.empty() ? pushed.front().checkpoint
                       : Item::open(context_, copies.front().item).header().checkpoint;
    // First, since it is how `latest` knows that the user did not empty the run.
    change_run_record(context_, parcel.run.path, [&](RunRecord& record) {
      for (const Outcome& copy : copies) add_recent(record.moved_to, copy.item);
      std::optional<FarMove>& far = record.newest_far_move;
      if (copies.empty() && facts && (!far || far->saved <= facts->position.saved))
        far = {facts->name, pushed.front().outcome.item, facts->position.saved, facts->resumable};
    });
    if (facts && facts->resumable) remember_finished_save(context_, parcel.folder, facts->name);
    const std::string source = join(parcel.folder, parcel.members.front());
    if (copies.empty() && !facts) {  // It may hold runs.
      change_run_record(context_, source, [&](RunRecord& record) {
        add_recent(record.moved_to, pushed.front().outcome.item);
      });
    }
    std::vector<FarCopy> far_copies;
    for (const Pushed& one : pushed) far_copies.push_back(one.copy);
    Mover(context_, is_within(source, parcel.run.path) ? parcel.run.path : source)
        .take_away(parcel.spec, parcel.folder, parcel.members, copies, far_copies);
  }

  Context& context_;
  const PromoteRequest& request_;
  TransferOptions options_;
  RemoteDestinations remotes_;
  std::vector<Where> wheres_;
  std::vector<Outcome> outcomes_;
  bool promotes_companions_ = false;
};

void check(const PromoteRequest& request) {
  if (static_cast<int>(request.best.has_value()) + static_cast<int>(request.step.has_value()) +
          static_cast<int>(request.all) >
      1) {
    throw Error(Failure::kUsage, "--best, --step and --all exclude each other", "give one of them");
  }
  if (request.all && request.as) {
    throw Error(Failure::kUsage, "--as names one checkpoint, and --all takes many",
                "leave out one of them");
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
  return Promotion(context, request).run();
}

}  // namespace stage
