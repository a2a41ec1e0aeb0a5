#include "core/lifecycle/risks.h"

#include <algorithm>
#include <array>
#include <functional>
#include <map>

#include "core/base/escape.h"
#include "core/items/known_files.h"
#include "core/items/remote_rescues.h"
#include "core/records/rename_log.h"
#include "core/remotes/remote_store.h"
#include "core/tiers/state.h"
#include "io/base/path.h"
#include "io/fs/links.h"
#include "policies/rescue.h"

namespace stage {
namespace {

using Files = std::map<std::string, const Snapshot::Node*>;

// Removes from `files` those that `item` has, taking the folder `root` to correspond to its root.
void erase_files_in(Context& context, Item& item, const std::string& root, Files& files) {
  std::map<std::string, Stamp> stamps;
  for (auto at = files.lower_bound(root + "/"); at != files.end() && is_within(at->first, root);
       ++at)
    stamps.emplace_hint(stamps.end(), at->first, at->second->stamp);
  for (const std::string& path : files_known_to(context, item, root, stamps)) files.erase(path);
}

// As rescue_cutoff(), but on an ending tier every file is due. Time::max() itself is the purge
// clock of what has no files there.
Time cutoff_with_end(Context& context, const std::string& path) {
  if (!is_ending(context, context.tier_of(path))) return rescue_cutoff(context, path);
  return Time::max() - Time::duration(1);
}

// The caller's items by their paths, also those whose record or manifest is lost.
std::map<std::string, ItemRecord> own_records(Context& context, CopyIndex& copies) {
  std::map<std::string, ItemRecord> records;
  for (const CopyIndex::Made& made : copies.own_where([](const Item&) { return true; }))
    records.emplace(made.record.path, made.record);
  for (const ItemRecord& record : copies.records()) {
    if (record.owner == context.caller.user.id) records.emplace(record.path, record);
  }
  return records;
}

// What was promoted stays until a person removes it. So a copy that a rule or a trainer may drop
// cannot take its place.
bool can_replace_promoted(Context& context, const std::string& path, const std::string& copy) {
  if (const auto other = Item::holding(context, copy)) return !other->header().is_mere_rescue();
  const std::optional<Item> item = Item::find_usable(context, path);
  return item && !item->header().checkpoint.value_or(CheckpointFacts()).resumable;
}

// Finds out which of the old files under one scanned path have no lasting copy.
class RiskFinder {
 public:
  RiskFinder(const Scope& scope, CopyIndex& copies, const Snapshot& snapshot)
      : context_(scope.context),
        copies_(copies),
        snapshot_(snapshot),
        tier_(*context_.tier_of(snapshot.root())),
        cutoff_(cutoff_with_end(context_, snapshot.root())),
        targets_(scope.rescue_targets(snapshot.root(),
                                      tier_.purge_after ? Threat::kPurge : Threat::kTierEnd)) {}

  // A checkpoint is safe only if one copy has all of it, and `latest` would find that copy.
  bool is_at_risk(const Series& series, const SeriesEntry& entry) {
    if (entry.usage.purge_clock > cutoff_ || !entry.verdict.keep || entry.verdict.is_abandoned)
      return false;
    const Checkpoint& checkpoint = *entry.checkpoint;
    const std::string& path = checkpoint.item ? checkpoint.item->path() : checkpoint.path;
    if (checkpoint.item && has_lasting_copy(path)) return false;
    const Files all = files_at(entry.paths, Time::max());
    // A copy names one member of the save as its source, and that may be any of them.
    std::vector<CopyIndex::Made> copies = made_from_run(copies_, series.run(), path);
    for (const std::string& member : entry.paths) {
      if (member != path)
        std::ranges::move(made_from_run(copies_, series.run(), member), std::back_inserter(copies));
    }
    // The rescue of a copy from an ending tier names that copy as its source.
    const auto is_second_hand = [&](const Item& item) {
      const ManifestHeader& header = item.header();
      return header.provenance.is_from_ending_tier && header.checkpoint &&
             header.checkpoint->name == checkpoint.name &&
             series.run().has_copy(*header.checkpoint) &&
             !is_within(series.run().provenance_of(header).source, snapshot_.root());
    };
    std::ranges::move(copies_.own_where(is_second_hand), std::back_inserter(copies));
    for (CopyIndex::Made& made : copies) {
      const ManifestHeader& header = made.item.header();
      // A damaged save that the purge thins further may come to look like a whole model.
      const bool is_worse =
          is_complete(entry) && !header.damage.empty() && header.files <= all.size();
      if (is_worse) continue;
      Files left = all;
      const Provenance from =
          checkpoint.item ? header.provenance : series.run().provenance_of(header);
      erase_copied(made.item, is_second_hand(made.item) ? Provenance{.source = path} : from, left);
      if (left.empty()) return false;
    }
    return true;
  }

  // Returns the files that are due and have no copy. Unlike a checkpoint, other data may be spread
  // over several copies.
  Files files_at_risk(const OtherData& data, const CopyIndex::Counts& counts = {}) {
    if (data.usage.purge_clock > cutoff_) return {};
    std::vector<std::string> paths;
    for (const std::string& name : data.names) paths.push_back(join(data.path, name));
    if (paths.empty() && Item::find_usable(context_, data.path) &&
        has_lasting_copy(data.path, counts))
      return {};
    Files left = files_at(paths.empty() ? std::vector{data.path} : paths, cutoff_);
    std::set<std::string> stems;
    for (auto& [made, from] : copies_of(data)) {
      erase_copied(made.item, from, left);
      const ManifestHeader& header = made.item.header();
      if (header.checkpoint && header.checkpoint->is_numbered)
        stems.insert(join(parent_of(from.source), stem_of_save(header.checkpoint->name)));
    }
    for (const std::string& stem : stems) erase_remains(stem, left);
    return left;
  }

  // Whether all `files` were modified lately, in a folder that has been rescued before. A log that
  // grows keeps its old atime, and would otherwise have its whole folder copied every night.
  bool have_only_grown(const OtherData& data, const Files& files) const {
    const auto is_young = [&](const auto& file) {
      return time_from_ns(file.second->stamp.mtime_ns) > cutoff_;
    };
    return std::ranges::all_of(files, is_young) &&
           std::ranges::any_of(copies_of(data), [&](const auto& copy) {
             return copy.second.source == data.path && copy.first.record.kind == ItemKind::kRescue;
           });
  }

  // Completes `risk`, whose `files` are due and have no local copy. Returns nothing if they went to
  // a lasting remote just as they are.
  std::optional<Risk> unless_on_a_remote(Risk risk, const Files& files) const {
    Fingerprint state;
    Time oldest = Time::max();
    for (const auto& [path, node] : files) {
      state.add(path, node->stamp);
      oldest = std::min(oldest, node->purge_clock());
    }
    risk.files_state = state.value();
    const std::optional<RemoteRescue> sent = remote_rescue_of(context_, risk.path);
    if (sent && sent->files_state == risk.files_state && is_known_to_last(context_, sent->location))
      return std::nullopt;
    risk.deadline = tier_.ends ? Time(*tier_.ends) : Time::max();
    if (!tier_.purge_after || oldest > rescue_cutoff(context_, snapshot_.root())) {
      risk.threat = Threat::kTierEnd;
    } else {
      risk.deadline = std::min(risk.deadline, oldest + *tier_.purge_after);
    }
    return risk;
  }

  Files files_at(const std::vector<std::string>& paths, Time only_older_than) const {
    Files files;
    for (const std::string& path : paths) {
      snapshot_.for_each_leaf(path, [&](const std::string& file, const Snapshot::Node& node) {
        if (node.type == FileType::kFile && node.purge_clock() <= only_older_than)
          files.emplace(file, &node);
      });
    }
    return files;
  }

 private:
  // The copy may be that of a rescue which was killed before it synced the copy's name.
  bool has_lasting_copy(const std::string& item, const CopyIndex::Counts& counts = {}) {
    const std::optional<CopyProof> proof = copies_.lasting_copy_of(item, item, counts);
    if (!proof) return false;
    if (const std::optional<Item> copy = Item::find_usable(context_, proof->copy()))
      copy->sync_name();
    return true;
  }

  // The copies of `data`, each with its provenance changed to the paths that the source has now.
  std::vector<std::pair<CopyIndex::Made, Provenance>> copies_of(const OtherData& data) const {
    std::vector<std::pair<CopyIndex::Made, Provenance>> copies;
    for (const std::string& path : renames_.paths_until_now(data.path)) {
      const std::array rename{Rename{path, data.path}};
      for (CopyIndex::Made& made : copies_.made_from(path)) {
        Provenance from = made.item.header().provenance;
        from.source = renamed(rename, from.source);
        from.root = renamed(rename, from.root);
        copies.emplace_back(std::move(made), std::move(from));
      }
    }
    return copies;
  }

  // Removes from `files` what the purge has left of the saves whose paths begin with `stem`.
  void erase_remains(const std::string& stem, Files& files) const {
    if (!tier_.purge_after) return;
    const std::chrono::seconds purge_after = *tier_.purge_after;
    const auto is_remains = [&](const auto& file) {
      return is_remains_of_save(file.first, file.second->purge_clock(), stem, purge_after,
                                context_.caller.now());
    };
    if (std::erase_if(files, is_remains) == 0) return;
    context_.reporter.warn("the purge has left no complete checkpoint among " + stem +
                           "*, so the files that are left are not rescued");
  }

  // Removes from `files` those of which `item` is a whole and lasting copy. An item that cannot be
  // read is no copy.
  void erase_copied(Item& item, const Provenance& from, Files& files) const {
    const Tier* tier = context_.tier_of(item.path());
    const bool lasts =
        is_lasting(context_, item.path()) ||
        (tier != nullptr && std::ranges::count(targets_, tier, &RescueTarget::tier) > 0);
    if (files.empty() || !lasts || copies_.is_leaving(item.path())) return;
    go_on_after(
        [&] {
          Files left = files;
          if (from.root.empty()) erase_files_in(context_, item, from.source, left);
          erase_files_in(context_, item, from.source_folder(), left);
          if (left.size() == files.size()) return;
          if (!item.inspect(Reading::kAsNeeded).has_all()) return;
          item.sync_name();
          files = std::move(left);
        },
        [&](const Error& error) { context_.reporter.detail(error.what()); });
  }

  Context& context_;
  CopyIndex& copies_;
  const Snapshot& snapshot_;
  const Tier& tier_;
  const RenameLog renames_ = RenameLog::read(context_);
  const Time cutoff_;
  const std::vector<RescueTarget*> targets_;
};

bool is_worth_rescuing(Context& context, HoldIndex& holds, const Series& series,
                       const SeriesEntry& entry, Time deadline) {
  const Inspection& inspection = *entry.checkpoint->inspection;
  const RescueChoice choice =
      choose_rescue({.state = inspection.state,
                     .lacks_only_state = entry.is_stripped,
                     .is_mine = entry.usage.is_mine,
                     .is_past_deadline = deadline <= context.caller.now(),
                     .has_complete_sibling = std::ranges::any_of(series.entries, is_complete)});
  const auto is_pinned = [&](const std::string& path) { return holds.is_pinned(path); };
  if (choice == RescueChoice::kRescue || std::ranges::any_of(entry.paths, is_pinned)) return true;
  if (choice == RescueChoice::kOnlyIfPinned) return false;
  context.reporter.warn(
      describe_deadline(context, entry.paths.front(), deadline, entry.checkpoint->path) +
      "; it is not complete (" + inspection.why() + "), so it is rescued only if you pin it");
  return false;
}

}  // namespace

Time rescue_cutoff(Context& context, const std::string& path) {
  const Tier* tier = context.tier_of(path);
  if (tier == nullptr || !tier->purge_after) return Time::min();
  return context.caller.now() - *tier->purge_after +
         tier->rescue_before.value_or(std::chrono::seconds(0));
}

std::string describe_deadline(Context& context, const std::string& path, Time deadline,
                              const std::string& what) {
  const Tier* tier = context.tier_of(path);
  if (tier != nullptr && tier->ends == deadline)
    return describe_end(*tier) + ", and " + what + " would be lost";
  return "the purge may take " + what + " from " + date_of(deadline) +
         (tier != nullptr && tier->is_purge_assumed ? " (if the assumed purge period is right)"
                                                    : "");
}

bool is_near_purge(Context& context, const Survey& scan, const Series& series) {
  const Time cutoff = cutoff_with_end(context, scan.tracked().path);
  return std::ranges::any_of(
      series.entries, [&](const SeriesEntry& entry) { return entry.usage.purge_clock <= cutoff; });
}

std::vector<Risk> find_risks(const Scope& scope, HoldIndex& holds, CopyIndex& copies, Survey& scan,
                             const Problem& problem, Owners owners) {
  std::vector<Risk> risks;
  if (cutoff_with_end(scope.context, scan.tracked().path) == Time::min()) return risks;
  RiskFinder finder(scope, copies, scan.snapshot());
  const auto is_wanted = [&](const Usage& usage) {
    return owners == Owners::kAnyone || usage.is_mine;
  };
  for (const Series& series : scan.series()) {
    if (!series.is_judged) continue;
    for (const SeriesEntry& entry : series.entries) {
      go_on_after(
          [&] {
            if (!is_wanted(entry.usage) || !finder.is_at_risk(series, entry)) return;
            const Risk risk{&scan,
                            &series,
                            &entry,
                            nullptr,
                            entry.checkpoint->item ? entry.paths.front() : entry.checkpoint->path,
                            entry.usage.size};
            const auto due =
                finder.unless_on_a_remote(risk, finder.files_at(entry.paths, Time::max()));
            if (due && is_worth_rescuing(scope.context, holds, series, entry, due->deadline))
              risks.push_back(*due);
          },
          problem);
    }
  }
  for (const OtherData& data : scan.other_data()) {
    go_on_after(
        [&] {
          const Files files = is_wanted(data.usage) ? finder.files_at_risk(data) : Files();
          if (files.empty()) return;
          Risk risk{&scan, nullptr, nullptr, &data, data.path, data.usage.size};
          if (finder.have_only_grown(data, files)) {
            risk.size = {};
            for (const auto& [path, node] : files) {
              risk.only_files.insert(path);
              risk.size += {node->stamp.size, 1};
            }
          }
          if (auto due = finder.unless_on_a_remote(std::move(risk), files))
            risks.push_back(std::move(*due));
        },
        problem);
  }
  return risks;
}

void add_ending_items(const Scope& scope, CopyIndex& copies, const std::string& top,
                      const Problem& problem, std::vector<Risk>& risks) {
  Context& context = scope.context;
  const Tier* tier = context.tier_of(top);
  if (!is_ending(context, tier)) return;
  const auto add = [&](const ItemRecord& record) {
    const std::string& path = record.path;
    const ResolvedPath found = resolve_path(context.disk, path);
    if (found.path != path || !found.status || !context.is_mine(*found.status)) return;
    const Snapshot snapshot(context, path, Snapshot::Purpose::kDecide);
    const OtherData data{path, {}, snapshot.usage(path)};
    RiskFinder finder(scope, copies, snapshot);
    const Files files = finder.files_at_risk(data, [&](const std::string& copy) {
      return record.kind != ItemKind::kPromote || can_replace_promoted(context, path, copy);
    });
    if (files.empty()) return;
    std::optional<Risk> risk =
        finder.unless_on_a_remote({.path = path, .size = data.usage.size, .record = record}, files);
    if (!risk) return;
    risk->threat = Threat::kTierEnd;  // The purge is no reason to rescue what is not tracked.
    risk->deadline = tier->ends.value();
    std::erase_if(risks, [&](const Risk& other) {
      return other.path == path && other.threat == Threat::kTierEnd;
    });
    risks.push_back(std::move(*risk));
  };
  for (const auto& [path, record] : own_records(context, copies)) {
    // A plain copy under a tracked path is rescued with the data around it.
    const bool is_surveyed =
        record.kind == ItemKind::kCopy && tracked_holding(scope.all_tracked, path) != nullptr;
    if (context.tier_of(path) == tier && (is_within(path, top) || is_within(top, path)) &&
        !is_surveyed && !copies.is_leaving(path))
      go_on_after(std::bind_front(add, record), problem);
  }
}

}  // namespace stage
