#include "core/commands/pull.h"

#include "core/base/escape.h"
#include "core/commands/project_names.h"
#include "core/holds/hold.h"
#include "core/items/version_name.h"
#include "core/lifecycle/last_sweep.h"
#include "core/locations/hub_cache.h"
#include "core/locations/lookup.h"
#include "core/records/job_records.h"
#include "core/remotes/remote_source.h"
#include "core/remotes/remote_store.h"
#include "core/runs/examine.h"
#include "core/slurm/launch.h"
#include "core/space/ram.h"
#include "core/tiers/state.h"
#include "core/transfer/purged_source.h"
#include "core/transfer/repair.h"
#include "core/transfer/split_model.h"
#include "core/transfer/versions.h"
#include "io/base/error.h"
#include "io/base/path.h"
#include "policies/job_version.h"

namespace stage {
namespace {

constexpr int kMaxTries = 3;

bool falls_back_on_scratch(const Settings& settings, const PullRequest& request) {
  return !request.to && settings.pull_to == "fast" && settings.find_tier("fast") == nullptr &&
         settings.find_tier("scratch") != nullptr;
}

std::string destination_folder(Context& context, const PullRequest& request) {
  const std::string where = falls_back_on_scratch(context.settings, request)
                                ? "scratch"
                                : request.to.value_or(context.settings.pull_to);
  return locate_where(context, where, kPulledFolder).folder;
}

std::optional<RemoteTargetFolder> remote_destination(Context& context, const PullRequest& request) {
  return locate_remote_where(context, request.to.value_or(""), context.settings.pull_to,
                             kPulledFolder);
}

// Looks up a local source. A repository in a Hugging Face cache stands for its snapshot, which is
// the folder that a loader takes. Any part of a split model stands for the first part.
LookupResult find_source(Context& context, const std::string& location) {
  LookupResult match = look_up(context, location, Prefer::kPromoted);
  if (std::optional<ResolvedLocation> snapshot = hub_snapshot_of(context, match.place)) {
    match = {*snapshot, snapshot->path};
  } else if (match.origin == match.place.path) {
    match.place = first_part_of(context, match.place);
    match.origin = match.place.path;
  }
  return match;
}

// The item's name without --as: the source's name, less any @ID and the suffix of a packed file.
std::string usual_name(const ResolvedLocation& source) {
  const std::string_view suffix = suffix_of(Packing::kTensor);
  const bool is_packed_file = !source.is_folder() && source.name.ends_with(suffix);
  return name_without_version(
      source.name.substr(0, source.name.size() - (is_packed_file ? suffix.size() : 0)));
}

// As find_source(), for a source on a remote.
LookupResult match_of(const RemotePlace& place) {
  const std::vector<std::string> parts = split_parts(name_of(place.path));
  const RemotePlace first = parts.empty() ? place : place.parent().below(parts.front());
  return {ResolvedLocation{.path = first.location(), .name = name_of(first.path)},
          first.location()};
}

// Describes the files to copy. Returns nothing if the source does not exist.
std::optional<SourceSpec> spec_of(Context& context, const ResolvedLocation& source) {
  if (std::optional<SourceSpec> save = source_with_side_files(context, source.path)) return save;
  if (!source.status) return std::nullopt;
  SourceSpec spec = with_external_data(context, with_all_parts(context, source));
  spec.drops_download_leftovers = true;
  spec.drops_additions = true;
  spec.examine = [&context](Source& listed) { return examine_tree(context, listed); };
  return spec;
}

// Finds the source of one `pull`, and the version that the caller is to get.
class Pull {
 public:
  Pull(Context& context, const PullRequest& request)
      : context_(context),
        request_(request),
        from_remote_(locate_remote(context, request.source)),
        match_(from_remote_ ? match_of(*from_remote_) : find_source(context, request.source)),
        to_remote_(remote_destination(context, request)),
        folder_(to_remote_ ? to_remote_->folder.location() : destination_folder(context, request)),
        name_(request.as.value_or(usual_name(match_.place))) {
    if (falls_back_on_scratch(context.settings, request))
      context.reporter.note("pulling to scratch, since there is no tier fast ($FAST)");
    if (!to_remote_) {
      prepare_node_tier_for(context, folder_);
      context.tune_for({from_remote_ ? folder_ : match_.place.path, folder_});
    } else if (!from_remote_) {
      context.tune_for({match_.place.path});
    }
  }

  bool goes_to_remote() const { return to_remote_.has_value(); }

  Outcome run() {
    const std::optional<std::string> job = context_.caller.job();
    return job && !to_remote_ ? run_in_job(*job) : pull_source();
  }

 private:
  // Pulls inside a Slurm job. The job's records say which version it was given before, so that its
  // tasks and its requeued runs load the same one. choose_job_version() has the rule.
  Outcome run_in_job(const std::string& job) const {
    const JobRecords records(context_, folder_);
    const bool is_promoted = !match_.promoted_from.empty();
    // Each promote of a name has a new path, so a promoted name is keyed by what the user typed.
    const std::string key = record_key(job, is_promoted ? request_.source : match_.origin);
    const std::optional<std::string> step = name_of_shared_step(context_.caller);
    // The step's record is written before the job's, and read after it. So a task that sees the
    // job's new record also sees the step's.
    std::optional<JobRecord> of_job = records.find(key);
    const std::optional<JobRecord> of_step = step ? records.find(key + *step) : std::nullopt;
    if (!of_job && is_promoted) {
      // The first release of stage keyed this record by the source of the promote. Only its records
      // lack `restarts`.
      of_job = records.find(record_key(job, match_.promoted_from));
      if (of_job && of_job->restarts) of_job.reset();
    }
    const std::optional<JobRecord> earlier = of_step ? of_step : of_job;

    JobPull facts{.step_has_version = of_step.has_value(),
                  .job_has_version = of_job.has_value(),
                  .restarts_then = of_job ? of_job->restarts.value_or(0) : 0,
                  .restarts_now = SlurmJob::of(context_.caller).restarts};
    if (earlier) find_changes_since(earlier->item, facts);
    const bool keeps_version = choose_job_version(facts) != JobVersion::kOfSource;
    const std::optional<Outcome> same = keeps_version ? job_version(earlier) : std::nullopt;
    Outcome outcome = same ? *same : pull_source();
    if (keeps_version && outcome.item != earlier->item) {
      context_.reporter.warn("this job first got " + earlier->item +
                             ", which is now damaged or gone, so it gets " + outcome.item);
    } else if (keeps_version && facts.is_saved_anew()) {
      context_.reporter.warn(match_.place.path + " has changed, but " +
                             (of_step
                                  ? "all tasks of a job step get the same version"
                                  : "a requeued job first gets the version that it had before") +
                             ": " + outcome.item);
    }
    if (outcome.item == outcome.source) return outcome;  // The source is used where it lies.

    context_.update_records("record the version for this job", [&] {
      if (step) record_version(records, key + *step, of_step, true, outcome);
      // A step that began earlier does not take the job back to its version.
      if (!of_step || !of_job) record_version(records, key, of_job, !step, outcome);
    });
    return outcome;
  }

  // Records `outcome` in place of the record that was `known`. If several tasks find no record at
  // once, the first to write one decides. With `may_yield`, `outcome` then becomes that version.
  void record_version(const JobRecords& records, const std::string& key,
                      const std::optional<JobRecord>& known, bool may_yield,
                      Outcome& outcome) const {
    const JobRecord now{context_.caller.job().value_or(""), outcome.item, context_.caller.now(),
                        SlurmJob::of(context_.caller).restarts};
    if (known ? known->item == now.item && known->restarts == now.restarts : records.add(key, now))
      return;
    const std::optional<JobRecord> first = known || !may_yield ? std::nullopt : records.find(key);
    if (first && first->item == now.item) return;
    if (const std::optional<Outcome> theirs = job_version(first)) {
      outcome = *theirs;
    } else {
      records.put(key, now);
    }
  }

  std::string record_key(const std::string& job, const std::string& origin) const {
    return Xxh128()
        .add_text(job)
        .add_text(match_.place.alias.empty() ? origin : match_.place.alias)
        .add_text(join(folder_, name_) + (bundles() ? "/bundled" : ""))
        .add_text(request_.filter.describe())
        .finish_hex();
  }

  // Sets in `facts` whether the caller or another user owns files of the source that are new or
  // changed since `version`. It skips a Hugging Face cache, into which nobody saves, and a remote,
  // whose user ids mean nothing on this host.
  void find_changes_since(const std::string& version, JobPull& facts) const {
    if (from_remote_ || !match_.place.alias.empty() || version == match_.place.path) return;
    const auto look = [&] {
      std::optional<Item> item = Item::find_usable(context_, version);
      std::optional<SourceSpec> spec = spec_of(context_, match_.place);
      if (!item || !spec) return;
      spec->filter = request_.filter;
      Source source(context_, *spec);
      item->recall(source.contents());
      Differences found = compare(item->unbundled(), source.contents());
      found.ignore_python_cache();
      std::vector<std::string> paths = std::move(found.changed);
      std::ranges::move(found.extra, std::back_inserter(paths));
      std::ranges::move(found.unread, std::back_inserter(paths));
      for_each_index(context_.scheduler, paths.size(), context_.depth(), [&](std::size_t i) {
        const Entry& entry = *source.contents().find(paths[i]);
        const std::string path =
            join(spec->root, entry.form.is_in_shard ? "" : entry.stored_path());
        if (const std::optional<FileStatus> status = context_.disk.status_of(path, Links::kFollow))
          (context_.is_mine(*status) ? facts.has_own_changes : facts.has_others_changes) = true;
      });
    };
    go_on_after(look, [&](const Error& error) { context_.reporter.detail(error.what()); });
  }

  // Returns the version that `record` names, if it is still intact.
  std::optional<Outcome> job_version(const std::optional<JobRecord>& record) const {
    if (!record) return std::nullopt;
    const auto item = local_item(context_, Item::find_usable(context_, record->item));
    if (!item || !is_intact(*item)) return std::nullopt;
    return outcome_of(record->item, item->header(), match_.origin,
                      "this job was given this version before");
  }

  bool bundles() const { return request_.options.bundles.value_or(false); }

  Reading reading() const {
    return request_.options.verify ? Reading::kEverything : Reading::kAsNeeded;
  }

  bool is_intact(StoredFolder& item) const {
    return (item.header().damage.empty() || request_.force) &&
           item.header().form == ItemForm{.is_bundled = bundles()} && item.is_readable() &&
           item.inspect(reading(), nullptr).identical();
  }

  std::shared_ptr<Store> open_store() const {
    if (to_remote_) return remote_store(context_, to_remote_->folder);
    return std::make_shared<LocalStore>(context_, folder_);
  }

  Outcome fetch(const RemotePlace& place) const {
    Outcome outcome;
    const auto take = [&](RemoteSource& source) {
      const std::string name = request_.as.value_or(source.name());
      const auto send_on = [&](const SourceSpec& spec) {
        return transfer_version(context_, spec, open_store(), name, ItemKind::kPull,
                                request_.options);
      };
      outcome = to_remote_ ? source.to(join(folder_, name), send_on)
                           : source.to_version(folder_, name, ItemKind::kPull, request_.options);
    };
    try {
      RemoteSource::run(context_, {place, request_.filter, request_.force}, take);
    } catch (const PurgedError& error) {
      return last_whole_version(error, error.whole_copy());
    } catch (const Error& error) {
      if (error.failure() != Failure::kNotFound) throw;
      return last_whole_version(error);
    }
    return outcome;
  }

  // Pulls the source as it is now, whatever version a job was given before.
  Outcome pull_source() const {
    if (from_remote_) return fetch(*from_remote_);
    const ResolvedLocation& source = match_.place;
    check_origin_is_out_of_reach();
    std::optional<SourceSpec> found = spec_of(context_, source);
    if (!found && source.path.starts_with('/')) check_is_not_inside_a_bundle(context_, source.path);
    if (!found) return last_whole_version(source.absence());
    SourceSpec& spec = *found;
    spec.filter = request_.filter;
    spec.force = request_.force;
    if (source.status && spec.filter.describe().empty() && parent_of(source.path) == folder_ &&
        name_without_version(name_of(source.path)) == name_ && !bundles() && is_loadable(spec)) {
      return use_source_at_destination(spec);
    }
    if (source.path != match_.origin) {
      context_.reporter.warn("cannot use " + match_.origin + "; pulling its copy " + source.path);
    }
    try {
      return transfer_to_store(spec);
    } catch (const PurgedError& error) {
      return last_whole_version(naming_remote_copy(error, spec), error.whole_copy());
    } catch (const Error& error) {
      if (error.failure() != Failure::kNoRoom || !request_.or_source || to_remote_ ||
          !is_loadable(spec))
        throw;
      context_.reporter.warn(std::string(error.what()) + "; using the source where it is");
      return use_without_copying(spec, "there is no room for a copy");
    }
  }

  // If the source was sent to a remote while it was whole, the remedy says where.
  Error naming_remote_copy(const Error& loss, const SourceSpec& spec) const {
    const std::optional<Item> sent = find_sent_source(context_, spec);
    const std::optional<std::string> copy =
        sent ? remote_version_of(context_, sent->header().id) : std::nullopt;
    if (!copy) return loss;
    return {loss.failure(), loss.what(),
            "pull its complete copy instead: stage pull " + shell_quote(*copy)};
  }

  Outcome transfer_to_store(SourceSpec spec) const {
    spec.filter = request_.filter;
    const std::shared_ptr<Store> store = open_store();
    if (to_remote_ ? to_remote_->folder.may_have_other_readers() : store->rule().shared)
      add_no_readers(context_, request_.source, spec);
    return transfer_version(context_, spec, store, name_, ItemKind::kPull, request_.options);
  }

  // Refuses an item of the caller's that has no record while its source still exists. Such an item
  // is not traced to the source, which may hold newer content.
  void check_origin_is_out_of_reach() const {
    const ResolvedLocation& item = match_.place;
    if (item.path == match_.origin || !item.status || !context_.is_mine(*item.status) ||
        Records(context_, parent_of(item.path)).item_at(item.path))
      return;
    bool is_there = false;
    go_on_after([&] { is_there = context_.disk.status_of(match_.origin).has_value(); },
                [&](const Error& error) { context_.reporter.detail(error.what()); });
    if (!is_there) return;
    throw Error(Failure::kUsage,
                item.path + " claims to be a copy of " + match_.origin +
                    ", but stage cannot confirm that you made it",
                "give the path of either the copy or the original");
  }

  // No loader can use a packed or bundled source where it lies.
  bool is_loadable(const SourceSpec& spec) const {
    if (spec.is_lone_file()) return Source(context_, spec).is_plain();
    const std::optional<Item> item = Item::holding(context_, spec.root);
    return !item || item->is_plain();
  }

  // Handles a source that already lies where the pull would put it. If it is an item, it is checked
  // against its manifest, and repaired if possible.
  Outcome use_source_at_destination(const SourceSpec& spec) const {
    std::optional<Item> item = Item::find(context_, spec.path);
    if (!item || spec.force) return use_without_copying(spec, "it is in place already");
    if (spec.path != match_.origin) {
      context_.reporter.warn("cannot use " + match_.origin + "; using its copy " + spec.path);
    }
    if (!item->header().damage.empty()) {
      throw Error(Failure::kDamaged,
                  spec.path + " was copied from a damaged source: " + item->header().damage,
                  "pull another copy, or add --force to use this one with the damage");
    }
    Differences state = item->inspect(reading());
    if (!state.agree() && !state.is_edited() && item->is_mine()) {
      state = repair(context_, *item, state, {}).remaining;
    }
    if (!state.agree()) {
      throw Error(Failure::kDamaged,
                  spec.path + " has changed since it was copied (" + state.describe() + ")",
                  "pull its source again, or discard the changes with: stage verify --repair " +
                      shell_quote(spec.path));
    }
    return outcome_of(*item, spec.path, kItemIsUnchanged);
  }

  Outcome use_without_copying(const SourceSpec& spec, const std::string& reason) const {
    Source source(context_, spec);
    source.examine();
    source.check_in_place();
    return {.reason = reason,
            .source = spec.path,
            .item = spec.path,
            .path = join(spec.root, source.load_path()),
            .files = source.contents().files(),
            .bytes_total = source.contents().bytes()};
  }

  // Serves the newest intact version of a source that is gone, wholly or in part. If the
  // destination has none, pulls the item `elsewhere`. If that fails too, throws `problem`.
  Outcome last_whole_version(const Error& problem, const std::string& elsewhere = {}) const {
    const std::shared_ptr<Store> store = open_store();
    for (const std::shared_ptr<StoredFolder>& version : store->versions(name_)) {
      const std::string selection = request_.filter.describe();
      if ((is_made_from(*version, match_.place.path, selection) ||
           is_made_from(*version, match_.place.alias, selection)) &&
          is_intact(*version)) {
        context_.reporter.warn(std::string(problem.what()) + "; using the complete copy " +
                               version->location());
        Outcome outcome =
            outcome_of(version->location(), version->header(), match_.place.path,
                       "the source is gone or has lost files, and this copy is complete");
        if (to_remote_) outcome.checked = request_.options.verify ? kByHash : kBySize;
        return outcome;
      }
    }
    std::optional<Item> copy =
        elsewhere.empty() ? std::nullopt : Item::find_usable(context_, elsewhere);
    if (!copy || !copy->header().damage.empty() || !copy->inspect(Reading::kAsNeeded).identical())
      throw Error(problem);
    context_.reporter.warn(std::string(problem.what()) + "; pulling the complete copy " +
                           elsewhere);
    const std::optional<SourceSpec> spec = spec_of(context_, place_at(context_, elsewhere));
    if (!spec) throw Error(problem);
    return transfer_to_store(*spec);
  }

  Context& context_;
  const PullRequest& request_;
  const std::optional<RemotePlace> from_remote_;  // Set if the source is on a remote.
  const LookupResult match_;
  const std::optional<RemoteTargetFolder> to_remote_;
  const std::string folder_;  // The path or remote location that the item goes in.
  const std::string name_;
};

}  // namespace

std::optional<std::string> pull_folder(Context& context, const PullRequest& request) {
  if (remote_destination(context, request)) return std::nullopt;
  return destination_folder(context, request);
}

Outcome pull(Context& context, const PullRequest& request) {
  Pull pulling(context, request);
  if (pulling.goes_to_remote()) return pulling.run();  // Nothing there is leased or evicted.
  warn_of_last_sweep(context);
  for (int tries = 1;; ++tries) {
    try {
      Outcome outcome = pulling.run();
      if (lease(context, outcome.item)) {
        clear_ended_ram_copies(context);  // Only now, since this pull may have needed one of them.
        return outcome;
      }
      throw Error(Failure::kNotFound, outcome.item + " was removed during the pull",
                  "run the command again");
    } catch (const Error& error) {
      if (error.failure() != Failure::kNotFound || tries == kMaxTries) throw;
      context.reporter.detail(error.what());  // The item may have been evicted meanwhile.
    }
  }
}

}  // namespace stage
