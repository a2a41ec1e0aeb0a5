#include "core/lifecycle/rescue.h"

#include <algorithm>
#include <utility>

#include "core/base/text.h"
#include "core/holds/hold.h"
#include "core/items/remote_rescues.h"
#include "core/items/version_name.h"
#include "core/locations/lookup.h"
#include "core/records/record_file.h"
#include "core/records/rename_log.h"
#include "core/remotes/remote_runs.h"
#include "core/remotes/remote_store.h"
#include "core/removal/remove.h"
#include "core/runs/examine.h"
#include "core/runs/logs.h"
#include "core/tiers/trust.h"
#include "core/transfer/versions.h"
#include "io/base/path.h"
#include "io/fs/links.h"

namespace stage {
namespace {

constexpr const char* kLooseFilesName = "files";
// A file that was modified within this time is taken to be still growing.
constexpr std::chrono::minutes kQuietTime{10};
constexpr std::uint64_t kFewestFilesToBundle = 16;

Margin margin_for(const Risk& risk) { return risk.is_essential() ? Margin::kNone : Margin::kTenth; }

// What a rescue copies, and under which run and name.
struct RescueJob {
  SourceSpec spec;
  RunId run;
  std::string name;
  ItemForm form;  // How the source is stored.
  // What the run's record is to say of a copy on a remote, but for its location.
  std::optional<RemoteMove> far_copy;
};

RescueJob job_for(Context& context, const Series& series, const Checkpoint& checkpoint) {
  RescueJob job{.run = series.run(), .name = checkpoint.name};
  const CheckpointState state = checkpoint.inspection->state;
  if (checkpoint.save) {
    job.spec = source_for(context, *checkpoint.save, *checkpoint.inspection, series.run(), false);
    job.spec.keeps_packed_files = true;
  } else {
    job.spec = SourceSpec::of(place_at(context, checkpoint.item->path()));
    job.form = checkpoint.item->header().form;
    // The item's facts already record a mere doubt, which must not be stored as damage.
    const std::string why =
        state == CheckpointState::kUnknown ? "" : fault_of(*checkpoint.inspection);
    job.spec.examine = [header = checkpoint.item->header(), why](Source&) {
      return Examination{header.checkpoint, Damage{why}};
    };
  }
  if (const Inspection& seen = *checkpoint.inspection; seen.loadable || seen.resumable)
    job.far_copy = {checkpoint.name, "", checkpoint.position.saved, seen.resumable};
  // Force the copy of an unknown save too: it may look damaged once its neighbors have been
  // dropped.
  job.spec.force = state != CheckpointState::kComplete;
  // The copy must not be recorded as any healthier than the sweep found the save.
  if (checkpoint.save &&
      (state == CheckpointState::kUnknown || state == CheckpointState::kDamaged)) {
    job.spec.examine = [examine = job.spec.examine, seen = *checkpoint.inspection](Source& source) {
      Examination found = examine(source);
      if (seen.state == CheckpointState::kDamaged) {
        if (found.damage.what.empty()) found.damage.what = seen.why();
        if (found.checkpoint) found.checkpoint->lacks_state = lacks_only_state(seen.faults);
      } else if (found.checkpoint) {
        found.checkpoint->doubt = seen.why();
        found.checkpoint->resumable = false;
      }
      return found;
    };
  }
  // A save that `stage copy` made may have been edited since, so its manifest is ignored.
  if (checkpoint.save && context.disk.status_of(join(checkpoint.path, kStateFolder)))
    job.spec.force = true;
  return job;
}

// Whatever is left of data that is no checkpoint is worth having, so no check may stop its copy.
RescueJob job_for(Context& context, const OtherData& data) {
  RescueJob job{.spec = SourceSpec::of(place_at(context, data.path))};
  job.spec.force = true;
  job.spec.keeps_dangling_links = true;
  job.spec.keeps_links_out = true;
  if (!data.names.empty()) job.spec.names = data.names;
  const std::optional<Item> item =
      data.names.empty() ? Item::find_usable(context, data.path) : std::nullopt;
  if (item) job.form = item->header().form;
  job.spec.keeps_packed_files = job.form.is_plain();
  job.name = data.names.empty() ? name_without_version(name_of(data.path)) : kLooseFilesName;
  job.run = run_id_holding(context, data.names.empty() ? parent_of(data.path) : data.path);
  return job;
}

// The copy of an item from an ending tier keeps the item's name and run, and what was known of it.
RescueJob job_for(Context& context, const ItemRecord& record) {
  RescueJob job = job_for(context, OtherData{record.path});
  std::optional<Item> item = Item::find_usable(context, record.path);
  if (!item || !item->is_immutable() || !item->is_readable()) return job;
  const ManifestHeader header = item->header();
  const Differences state = item->inspect(Reading::kAsNeeded);
  const std::string damage = state.agree() ? header.damage : state.describe();
  // Without force the copy is compared with the manifest, so that no rot passes for whole.
  job.spec.force = !damage.empty();
  job.spec.examine = [header, damage](Source&) {
    return Examination{header.checkpoint, Damage{damage}};
  };
  job.spec.promoted = record.kind == ItemKind::kPromote
                          ? std::max(record.time, header.provenance.time)
                          : header.provenance.promoted;
  if (!header.checkpoint) return job;
  const CheckpointFacts& facts = *header.checkpoint;
  const std::string run = RenameLog::read(context).present_path(facts.run, header.provenance.time);
  job.run = read_run_record(context, run).run;
  if (!job.run.has_copy(facts)) {
    job.run = {facts.run, facts.run_generation};
  } else if (damage.empty() && (facts.loadable || facts.resumable)) {
    job.far_copy = {facts.name, "", facts.position.saved, facts.resumable};
  }
  return job;
}

// Replaces a name that no item may have, so that the data is rescued all the same.
std::string usable_name(const std::string& name) {
  try {
    check_item_name(name);
    return name;
  } catch (const Error&) {
    return "rescued-" + short_hash(name);
  }
}

void remember_copy(Context& context, const RescueJob& job, const Checkpoint& checkpoint,
                   const std::string& item) {
  pin_base_model_of(context, item);
  record_later_save(context, item, job.run, checkpoint.position.saved);
  context.update_records("remember the copies of " + job.run.path, [&] {
    change_run_record(context, job.run.path, [&](RunRecord& record) {
      add_recent(record.copy_folders, parent_of(item));
      if (record.finished_save.empty() && checkpoint.inspection->resumable)
        record.finished_save = job.name;
    });
  });
}

RescueJob job_for(Context& context, const Risk& risk) {
  RescueJob job = risk.record            ? job_for(context, *risk.record)
                  : risk.data != nullptr ? job_for(context, *risk.data)
                                         : job_for(context, *risk.series, *risk.entry->checkpoint);
  job.spec.is_unattended = true;
  job.spec.is_from_ending_tier = risk.threat == Threat::kTierEnd;
  if (!risk.only_files.empty()) {
    job.spec.takes_file = [&, root = job.spec.root](const Entry& file) {
      return risk.only_files.contains(join(root, file.stored_path()));
    };
    job.spec.how_chosen = "grown files";
  }
  return job;
}

void leave_out_logs(const Snapshot& snapshot, const std::string& folder, SourceSpec& spec) {
  bool has_logs = false;
  snapshot.for_each_leaf(folder, [&](const std::string& path, const Snapshot::Node&) {
    has_logs = has_logs || is_log(relative_to(path, folder));
  });
  if (!has_logs) return;
  spec.takes_file = [](const Entry& file) { return !is_log(file.path); };
  spec.how_chosen = "all but logs";
}

// `tier` is null for a remote, whose store knows whether it bundles.
ItemForm usual_form_in(const Tier* tier, const Risk& risk) {
  ItemForm form = tier != nullptr ? ItemForm{tier->compress, tier->bundle} : ItemForm();
  if (risk.scan != nullptr) form.packing = risk.scan->tracked().packing.value_or(form.packing);
  return form;
}

// The room that the rescue would take in `form`.
Amount size_in(Context& context, ItemForm form, const Risk& risk) {
  if (form.is_plain()) return risk.size;
  const RescueJob job = job_for(context, risk);
  Source source(context, job.spec);
  Plan plan;
  plan.take_all(source, form);
  return stored_size(context, plan.written(source), plan.draft);
}

// Whether a rescue that does not fit might fit a limit on files as a bundle.
bool may_fit_bundled(ItemForm form, const Risk& risk) {
  return !form.is_bundled && risk.size.files >= kFewestFilesToBundle;
}

// After a copy has failed with `error`, changes `job` so that another attempt may succeed, even
// if it takes less. Returns false if there is nothing left to try.
bool relax_after(Context& context, const Risk& risk, const Error& error, RescueJob& job) {
  if (error.failure() != Failure::kDamaged || !job.spec.force) return false;
  if (!job.form.is_plain() && !job.spec.keeps_packed_files) {
    context.reporter.warn(std::string(error.what()) +
                          "; rescuing the compressed or bundled files as they are");
    job.spec.keeps_packed_files = true;
    job.form = {};
    return true;
  }
  if (risk.data == nullptr || job.spec.takes_file) return false;
  // A log that keeps growing must not prevent the rescue of the old files beside it.
  context.reporter.note(std::string(error.what()) +
                        "; leaving out the files that are being written");
  const Time settled = context.caller.now() - kQuietTime;
  job.spec.takes_file = [settled](const Entry& file) {
    return time_from_ns(file.stamp.mtime_ns) < settled;
  };
  job.spec.how_chosen = "settled files";
  return true;
}

Outcome transfer_what_is_possible(Context& context, const Risk& risk, RescueJob& job,
                                  const std::function<std::shared_ptr<Store>()>& open_store,
                                  ItemForm form) {
  while (true) {
    // What is packed or bundled stays so, or it would outgrow the room that was planned for it.
    const TransferOptions options{
        .keeps_access = risk.scan == nullptr || !risk.scan->tracked().share,
        .admits_guests = false,
        .packing = form.packing != Packing::kPlain ? form.packing : job.form.packing,
        .bundles = form.is_bundled || job.form.is_bundled ? std::optional(true) : std::nullopt};
    Versions versions(context, open_store(), usable_name(job.name), ItemKind::kRescue, options);
    try {
      return transfer(context, job.spec, versions, options);
    } catch (const PurgedError& error) {
      if (std::exchange(job.spec.force, true)) throw;
      context.reporter.warn(std::string(error.what()) + "; rescuing what is left");
    } catch (const Error& error) {
      if (!relax_after(context, risk, error, job)) throw;
    }
  }
}

void copy_to_tier(Context& context, const Risk& risk, const Tier& tier, ItemForm form) {
  RescueJob job = job_for(context, risk);
  const std::string checkpoints = resolve_trusted(context, join(tier.path, kPromotedFolder)).path;
  const std::string folder = folder_for_run(context, checkpoints, job.run, Reserve::kYes);
  const Outcome outcome = transfer_what_is_possible(
      context, risk, job, [&] { return std::make_shared<LocalStore>(context, folder); }, form);
  context.reporter.detail("rescued " + risk.path + " to " + outcome.item);
  if (risk.entry != nullptr) remember_copy(context, job, *risk.entry->checkpoint, outcome.item);
}

void copy_to_remote(Context& context, const Risk& risk, RescueTarget& target) {
  if (target.trouble) throw Error(*target.trouble);
  RescueJob job = job_for(context, risk);
  RemotePlace folder;
  try {
    folder = folder_for_run(context, target.checkpoints.value(), job.run);
  } catch (const Error& error) {
    if (error.failure() != Failure::kUsage) target.trouble = error;
    throw;
  }
  const Outcome outcome = transfer_what_is_possible(
      context, risk, job, [&] { return remote_store(context, folder); },
      usual_form_in(nullptr, risk));
  context.reporter.detail("rescued " + risk.path + " to " + outcome.item);
  if (job.far_copy) {
    job.far_copy->location = outcome.item;
    remember_far_copy(context, job.run.path, *job.far_copy);
  }
  // If files that were being written were left out, the next sweep must try again.
  if (job.spec.takes_file && risk.only_files.empty()) return;
  remember_remote_rescue(context, {risk.path, outcome.item, risk.files_state,
                                   job.spec.promoted.value_or(context.caller.now())});
}

// The form in which a rescue fits, and the steps that make room for it.
struct RescueRoom {
  ItemForm form;
  Steps steps;
};

// The room on a remote is not known beforehand. `files_ahead` counts the files of this rescue and
// of the later ones, which it must not crowd out.
std::optional<RescueRoom> plan_room_in(Context& context, SpacePlanners& spaces,
                                       const RescueTarget& target, const Risk& risk,
                                       std::uint64_t files_ahead) {
  if (target.tier == nullptr) return RescueRoom();
  const Tier& tier = *target.tier;
  const std::string checkpoints = resolve_path(context.disk, join(tier.path, kPromotedFolder)).path;
  const std::string into = risk.series != nullptr ? folder_for_run(context, checkpoints,
                                                                   risk.series->run(), Reserve::kNo)
                                                  : "";
  ItemForm form = usual_form_in(&tier, risk);
  if (may_fit_bundled(form, risk) &&
      shortfall(spaces.of(tier).quotas(), {.files = files_ahead}, Margin::kTenth).files > 0)
    form.is_bundled = true;
  for (;; form.is_bundled = true) {
    if (auto steps =
            spaces.of(tier).plan_room(size_in(context, form, risk), margin_for(risk), into))
      return RescueRoom{form, std::move(*steps)};
    if (!may_fit_bundled(form, risk)) return std::nullopt;
  }
}

// Copies to the first of `targets`, and on failure to the next with room. A quota that could not be
// read shows only when the copy fails.
void rescue(Context& context, SpacePlanners& spaces, const Risk& risk,
            std::span<RescueTarget* const> targets, ItemForm form) {
  for (auto target = targets.begin();;) {
    try {
      if ((*target)->tier == nullptr) return copy_to_remote(context, risk, **target);
      return copy_to_tier(context, risk, *(*target)->tier, form);
    } catch (const Error& error) {
      const std::string& first = risk.entry != nullptr ? risk.entry->paths.front() : risk.path;
      if (error.failure() == Failure::kStopped) throw;
      if (!context.disk.status_of(first) && context.caller.now() < risk.deadline)
        throw StalePlanError(risk.path, "another process has just removed it");
      if (error.failure() == Failure::kNoRoom && (*target)->tier != nullptr &&
          may_fit_bundled(form, risk)) {
        context.reporter.note(std::string(error.what()) + "; trying again with the files bundled");
        form.is_bundled = true;
        continue;
      }
      target = std::find_if(target + 1, targets.end(), [&](const RescueTarget* next) {
        const std::optional<RescueRoom> room =
            plan_room_in(context, spaces, *next, risk, risk.size.files);
        if (room) form = room->form;
        return room.has_value();
      });
      if (target == targets.end() || error.failure() == Failure::kDamaged) throw;
      context.reporter.warn(std::string(error.what()) + "; rescuing to " + (*target)->name +
                            " instead");
    }
  }
}

bool has_every_file_of(Item& newer, Item& older) {
  return compare(older.unbundled(), newer.unbundled()).missing.empty() &&
         newer.inspect(Reading::kAsNeeded).identical();
}

// For data that is no checkpoint: if its rules may drop anything, plans to trash each earlier
// rescue whose files are all in the new one.
Steps plan_to_supersede(Context& context, HoldIndex& holds, CopyIndex& copies, const Risk& risk) {
  Steps steps;
  if (risk.data == nullptr || !risk.scan->tracked().rules.may_drop()) return steps;
  const auto is_still_there = [&](const Entry& entry) {
    const std::string path = join(risk.path, entry.path);
    return risk.scan->snapshot().node(path) != nullptr &&
           (risk.only_files.empty() || !entry.is_file() || risk.only_files.contains(path));
  };
  for (CopyIndex::Made& made : copies.made_from(risk.path)) {
    Item& older = made.item;
    if (made.record.kind != ItemKind::kRescue || older.header().checkpoint ||
        older.header().provenance.source != risk.path ||
        !context.tier_of(older.path())->auto_remove || !older.is_readable() ||
        !std::ranges::all_of(older.unbundled().entries(), is_still_there) ||
        !holds.on(older.path(), risk.path).empty())
      continue;
    const auto carry_out = [&context, &holds, older]() mutable {
      const auto confirm = [&] {
        for (CopyIndex::Made& other :
             CopyIndex(context).made_from(older.header().provenance.source)) {
          const bool is_later =
              other.item.header().provenance.time > older.header().provenance.time;
          if (is_later && is_lasting(context, other.item.path()) &&
              other.item.header().provenance.source == older.header().provenance.source &&
              has_every_file_of(other.item, older))
            return;
        }
        throw StalePlanError(older.path(), "no later copy has all its files");
      };
      remove(context, holds, {.paths = {older.path()}, .item = older.header().id},
             RuleVerdict{confirm});
    };
    steps.push_back({.verb = "trash",
                     .path = older.path(),
                     .bytes = older.header().stored_bytes,
                     .reason = "a later rescue has all its files",
                     .carry_out = carry_out});
  }
  return steps;
}

// `key` names the setting that lists the targets of `risk`. It is not blamed for a failing tier.
Error why_no_target(const Scope& scope, const Risk& risk, const std::string& key) {
  const Tier& from = *scope.context.tier_of(risk.path);
  if (risk.threat != Threat::kTierEnd || from.has_own_rescue_to) {
    for (const std::string& name : from.rescue_to) {
      const Tier* tier = scope.context.settings.find_tier(name);
      if (const auto trouble = tier != nullptr ? scope.trouble_with(*tier) : std::nullopt) {
        return Error(Failure::kIo, trouble->what(),
                     "check that the tier " + name + " is mounted and works, then run: stage sweep")
            .with_detail(trouble->detail());
      }
    }
  }
  if (risk.threat == Threat::kTierEnd) {
    return Error(Failure::kIo, "your own setting '" + key + "' names no safe place",
                 "in your own settings, set it to a tier or remote that does not end")
        .with_detail("if its path needs a variable, run stage track again with that variable set");
  }
  return {Failure::kIo, "no tier in the setting '" + key + "' can be reached",
          "check that those tiers are mounted, and check their paths with: stage config"};
}

Steps plan_rescue(const Scope& scope, SpacePlanners& spaces, const Risk& risk,
                  std::uint64_t files_ahead) {
  Context& context = scope.context;
  std::vector<RescueTarget*> targets = scope.rescue_targets(risk.path, risk.threat);
  const std::string key = "tiers." + context.tier_of(risk.path)->name + ".rescue_to";
  if (targets.empty()) throw why_no_target(scope, risk, key);
  std::vector<std::string> reasons;
  for (; !targets.empty(); targets.erase(targets.begin())) {
    const RescueTarget& target = *targets.front();
    std::optional<RescueRoom> room;
    go_on_after(
        [&] {
          room = plan_room_in(context, spaces, target, risk, files_ahead);
          if (!room)
            reasons.push_back(target.name +
                              (risk.is_essential() ? " has no room" : " would be over 90% full"));
        },
        [&](const Error& error) { reasons.emplace_back(error.what()); });
    if (!room) continue;
    const bool must_bundle =
        room->form != usual_form_in(target.tier, risk) && room->form.is_bundled;
    room->steps.push_back(
        {.verb = "rescue",
         .path = risk.path,
         .bytes = risk.size.bytes,
         .reason =
             describe_deadline(
                 context, risk.path, risk.deadline,
                 risk.data != nullptr && !risk.data->names.empty() ? "its loose files" : "it") +
             (must_bundle ? "; bundled, to fit the limit on files" : ""),
         .to = target.name,
         .deadline = risk.deadline,
         .members = risk.entry != nullptr ? risk.entry->paths : std::vector<std::string>(),
         .carry_out = [&context, &spaces, risk, targets, form = room->form] {
           rescue(context, spaces, risk, targets, form);
         }});
    return std::move(room->steps);
  }
  throw Error(Failure::kNoRoom, join_list(reasons, "; "),
              "see what can be freed with `stage du`, or add a tier to the setting '" + key + "'");
}

}  // namespace

Unrescued Unrescued::of(Context& context, const std::string& path, std::uint64_t bytes,
                        Time deadline, const Error& why) {
  const Tier* tier = context.tier_of(path);
  return {path, bytes, deadline, why,
          tier != nullptr && tier->ends == deadline ? describe_end(*tier) : ""};
}

Outcome copy_live_save(Context& context, const Snapshot& snapshot, const Series& series,
                       const Checkpoint& checkpoint, const std::string& folder,
                       const TransferOptions& options, bool is_unattended) {
  RescueJob job = job_for(context, series, checkpoint);
  job.spec.force = false;
  if (!checkpoint.save->is_numbered() && job.spec.names.empty())
    leave_out_logs(snapshot, checkpoint.path, job.spec);
  // In a folder that is saved over, a file that vanishes means that the next save has begun. The
  // copy must then fail, so its files are not held open.
  job.spec.is_unattended = is_unattended;
  job.spec.holds_files_open = checkpoint.save->is_numbered() || job.spec.is_lone_file();
  Versions versions(context, folder, usable_name(job.name), ItemKind::kRescue, options);
  Outcome outcome = transfer(context, job.spec, versions, options);
  remember_copy(context, job, checkpoint, outcome.item);
  return outcome;
}

Steps plan_rescues(const Scope& scope, HoldIndex& holds, CopyIndex& copies, SpacePlanners& spaces,
                   std::vector<Risk> risks, std::vector<Unrescued>& unrescued) {
  std::ranges::sort(risks, {}, [](const Risk& risk) {
    return std::tuple(!risk.is_essential(), risk.deadline, std::string_view(risk.path));
  });
  Steps steps;
  std::uint64_t files_ahead = 0;
  for (const Risk& risk : risks) files_ahead += risk.size.files;
  for (const Risk& risk : risks) {
    go_on_after(
        [&] {
          append(plan_rescue(scope, spaces, risk, files_ahead), steps);
          append(plan_to_supersede(scope.context, holds, copies, risk), steps);
        },
        [&](const Error& error) {
          unrescued.push_back(
              Unrescued::of(scope.context, risk.path, risk.size.bytes, risk.deadline, error));
        });
    files_ahead -= risk.size.files;
  }
  return steps;
}

}  // namespace stage
