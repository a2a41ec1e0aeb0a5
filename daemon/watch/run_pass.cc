#include "daemon/watch/run_pass.h"

#include <algorithm>

#include "core/base/escape.h"
#include "core/lifecycle/clearing.h"
#include "core/lifecycle/pruning.h"
#include "core/lifecycle/rescue.h"
#include "core/lifecycle/verdicts.h"
#include "core/locations/lookup.h"
#include "core/removal/trash.h"
#include "core/runs/examine.h"
#include "core/tiers/state.h"
#include "core/transfer/versions.h"
#include "io/base/path.h"

namespace stage {
namespace {

Tracked rules_of(const Scope& scope, const std::string& run) {
  const Tracked* holder = tracked_holding(scope.all_tracked, run);
  Tracked tracked = holder != nullptr ? *holder : Tracked();
  tracked.path = run;
  return tracked;
}

bool has_whole_copy(const Series& series) {
  return std::ranges::any_of(series.entries, [](const SeriesEntry& entry) {
    return entry.checkpoint->is_copy && is_complete(entry);
  });
}

}  // namespace

std::string checkpoints_folder(Context& context, const CopyOptions& options,
                               const std::string& run) {
  std::string folder = locate_where(context, options.to, kPromotedFolder).folder;
  if (context.tier_of(folder) == nullptr) {
    throw Error(Failure::kUsage,
                folder + " is not in any tier, so stage cannot apply rules to copies in it",
                "choose a tier with --to, or add the folder to the setting 'tiers'");
  }
  if (is_within(folder, run)) {
    throw Error(Failure::kUsage,
                "the destination " + folder + " is inside the watched folder " + run,
                "name the run's own folder, or choose another place with --to");
  }
  return folder;
}

RunPass::RunPass(const Scope& scope, History& history, const std::string& run,
                 const CopyOptions& options, Time horizon, std::optional<Time> watched_since)
    : context_(scope.context),
      history_(history),
      options_(options),
      checkpoints_(checkpoints_folder(context_, options, run)),
      holds_(context_),
      copies_(context_),
      spaces_(context_, holds_, copies_),
      scan_(scope, rules_of(scope, run), copies_, {Remember::kAll, watched_since},
            [this](const Error& error) {
              context_.reporter.warn(error.what());
              if (!first_problem_) first_problem_ = error;
            }) {
  for (const std::string& path : {run, checkpoints_}) {
    const Tier* tier = context_.tier_of(path);
    if (const auto trouble = tier != nullptr ? scope.trouble_with(*tier) : std::nullopt)
      throw Error(*trouble);
  }
  for (Series& series : scan_.series()) {
    const auto is_recent = [&](const SeriesEntry& one) { return one.usage.last_change > horizon; };
    if (std::ranges::any_of(series.entries, is_recent)) judge(context_, holds_, scan_, series);
  }
}

void RunPass::drop_copies() {
  const auto is_dropped_copy = [](const SeriesEntry& entry) {
    return entry.checkpoint->is_copy && !entry.verdict.keep;
  };
  for (const Series& series : scan_.series()) {
    if (std::ranges::none_of(series.entries, is_dropped_copy)) continue;
    Series copies = series;
    std::erase_if(copies.entries, [](const SeriesEntry& one) { return !one.checkpoint->is_copy; });
    keep_among(copies, [](const SeriesEntry&) { return true; });
    keep_among(copies,
               [&](const SeriesEntry& one) { return is_lasting(context_, one.paths.front()); });
    // A teammate can set a tier's end, so that must not take the protection from its copies.
    keep_among(copies, [&](const SeriesEntry& one) {
      const Tier* tier = context_.tier_of(one.paths.front());
      return tier != nullptr && tier->lasting;
    });
    perform(plan_drops(context_, holds_, copies_, spaces_, copies));
  }
}

// Judges the checkpoints that `counts` accepts as if there were no others, and also keeps what that
// verdict keeps.
void RunPass::keep_among(Series& series, const std::function<bool(const SeriesEntry&)>& counts) {
  Series part = series;
  std::erase_if(part.entries, std::not_fn(counts));
  if (part.entries.empty()) return;
  judge(context_, holds_, scan_, part);
  auto judged = part.entries.begin();
  for (SeriesEntry& entry : series.entries) {
    if (!counts(entry)) continue;
    const bool was_kept = entry.verdict.keep;
    entry.verdict = (judged++)->verdict;
    entry.verdict.keep |= was_kept;
  }
}

void RunPass::empty_trash() {
  for (const Series& series : scan_.series()) {
    if (!series.is_judged || !has_whole_copy(series)) continue;
    const std::string folder = folder_for(series, Reserve::kNo);
    perform(Trash(context_, folder).plan_recovery(folder));
    perform(plan_to_empty_trash(
        context_, holds_, spaces_, *context_.tier_of(folder),
        [](const std::string&) { return false; },
        [&](const Trashed& entry) {
          return entry.fate == TrashState::kDropped && parent_of(entry.origin) == folder;
        }));
  }
}

void RunPass::perform(const Steps& steps) {
  for (const Step& step : steps) {
    try {
      history_.perform(step);
      for (const std::string& line : plan_lines(context_, step)) context_.reporter.note(line);
    } catch (const StalePlanError& doubt) {
      context_.reporter.note(doubt.what());
    } catch (const Error& error) {
      if (error.failure() == Failure::kStopped) throw;
      context_.reporter.warn("could not " + step.verb + " " + step.path + ": " + error.what());
    }
  }
}

std::string RunPass::folder_for(const Series& series, Reserve reserve) {
  return folder_for_run(context_, checkpoints_, series.run(), reserve);
}

Outcome RunPass::promote(const Series& series, const SeriesEntry& entry, bool may_fill) {
  const std::string folder = folder_for(series, Reserve::kYes);
  const Checkpoint& checkpoint = *entry.checkpoint;
  if (!may_fill) keep_a_tenth_free(series, entry, folder);
  const TransferOptions options{
      .verify = options_.verify,
      .keeps_access = (options_.keeps_access || !options_.is_typed) && !scan_.tracked().share,
      .admits_guests = options_.is_typed && !options_.keeps_access,
      .packing = options_.packing ? options_.packing : scan_.tracked().packing};
  const Outcome copy = copy_live_save(context_, scan_.snapshot(), series, checkpoint, folder,
                                      options, !options_.is_typed);
  if (copy.action != Action::kNone) {
    record(checkpoint, copy);
    warn_of_nan_loss(context_, checkpoint);
    warn_of_passing_base(context_, checkpoint);
  }
  return options_.safetensors ? export_beside(copy, series, checkpoint, options) : copy;
}

// The export is named after the copy, and is dropped with it. It is read from the copy unless that
// is packed or bundled, since the trainer may delete the save at any time.
Outcome RunPass::export_beside(const Outcome& copy, const Series& series,
                               const Checkpoint& checkpoint, const TransferOptions& options) {
  SourceSpec spec = copy.form.is_plain() ? SourceSpec::of(place_at(context_, copy.item))
                                         : source_for(context_, *checkpoint.save,
                                                      *checkpoint.inspection, series.run(), false);
  const ExportOptions& wanted = options_.safetensors.value();
  export_model(context_, wanted, spec);
  Versions versions(context_, parent_of(copy.item), export_name(name_of(copy.item), wanted.dtype),
                    ItemKind::kRescue, options);
  Outcome outcome = transfer(context_, spec, versions, options);
  if (outcome.action != Action::kNone) record(checkpoint, outcome);
  return outcome;
}

void RunPass::record(const Checkpoint& checkpoint, const Outcome& outcome) {
  history_.record(
      {.verb = "promote",
       .path = checkpoint.path,
       .bytes = outcome.bytes_total,
       .reason = std::string(options_.is_typed ? "watch" : "the daemon") + " saw it saved",
       .copy = outcome.item});
}

// Makes room for a copy, or throws. If rules make each copy replace an older one, the newest and
// the best save may use all the room.
void RunPass::keep_a_tenth_free(const Series& series, const SeriesEntry& entry,
                                const std::string& folder) {
  SpacePlanner space(context_, holds_, copies_, folder, {}, entry.usage.size, Margin::kTenth);
  if (shortfall(space.quotas(), entry.usage.size, Margin::kTenth) == Amount()) return;
  // A copy that is there already needs no room. Asking opens every item, so it waits until now.
  const Checkpoint& checkpoint = *entry.checkpoint;
  const auto is_its_copy = [&](const CopyIndex::Made& made) {
    const std::optional<CheckpointFacts>& facts = made.item.header().checkpoint;
    return facts && facts->position.saved == checkpoint.position.saved &&
           parent_of(made.item.path()) == folder;
  };
  if (std::ranges::any_of(made_from_run(copies_, series.run(), checkpoint.path), is_its_copy))
    return;
  if (const std::optional<Steps> steps = space.plan_room(entry.usage.size, Margin::kTenth))
    return perform(*steps);
  const bool has_rules = scan_.tracked().rules.may_drop();
  if (entry.verdict.is_essential && (has_rules || !has_whole_copy(series))) return;
  const std::string remedy = has_rules ? "free some space; `stage status` shows what uses it"
                                       : "limit the copies that are kept, as in: stage track " +
                                             shell_quote(series.run().path) + " --keep-last 3";
  throw Error(Failure::kNoRoom,
              context_.tier_of(folder)->name +
                  " has no room for the copy, as a tenth of its space must stay free",
              remedy);
}

}  // namespace stage
