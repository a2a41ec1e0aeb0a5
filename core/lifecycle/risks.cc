#include "core/lifecycle/risks.h"

#include <algorithm>
#include <array>
#include <map>

#include "core/base/escape.h"
#include "core/items/known_files.h"
#include "core/records/rename_log.h"
#include "core/tiers/state.h"
#include "io/base/path.h"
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

// Finds out which of the old files under one scanned path have no lasting copy.
class RiskFinder {
 public:
  RiskFinder(const Scope& scope, CopyIndex& copies, const Survey& scan)
      : context_(scope.context),
        copies_(copies),
        scan_(scan),
        cutoff_(rescue_cutoff(context_, scan.tracked().path)),
        rescue_tiers_(scope.rescue_tiers(scan.tracked().path)) {}

  // A checkpoint is safe only if one copy has all of it, and `latest` would find that copy.
  bool is_at_risk(const Series& series, const SeriesEntry& entry) {
    if (entry.usage.purge_clock > cutoff_ || !entry.verdict.keep || entry.verdict.is_abandoned)
      return false;
    const Checkpoint& checkpoint = *entry.checkpoint;
    const std::string& path = checkpoint.item ? checkpoint.item->path() : checkpoint.path;
    if (checkpoint.item && copies_.lasting_copy_of(path, path)) return false;
    const Files all = files_at(entry.paths, Time::max());
    // A copy names one member of the save as its source, and that may be any of them.
    std::vector<CopyIndex::Made> copies = made_from_run(copies_, series.run(), path);
    for (const std::string& member : entry.paths) {
      if (member != path)
        std::ranges::move(made_from_run(copies_, series.run(), member), std::back_inserter(copies));
    }
    for (CopyIndex::Made& made : copies) {
      const ManifestHeader& header = made.item.header();
      // A damaged save that the purge thins further may come to look like a whole model.
      const bool is_worse =
          is_complete(entry) && !header.damage.empty() && header.files <= all.size();
      if (is_worse) continue;
      Files left = all;
      erase_copied(made.item,
                   checkpoint.item ? header.provenance : series.run().provenance_of(header), left);
      if (left.empty()) return false;
    }
    return true;
  }

  // Returns the files that are due and have no copy. Unlike a checkpoint, other data may be spread
  // over several copies.
  Files files_at_risk(const OtherData& data) {
    if (data.usage.purge_clock > cutoff_) return {};
    std::vector<std::string> paths;
    for (const std::string& name : data.names) paths.push_back(join(data.path, name));
    if (paths.empty() && Item::find_usable(context_, data.path) &&
        copies_.lasting_copy_of(data.path, data.path))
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

 private:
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
    const std::chrono::seconds purge_after =
        context_.tier_of(scan_.tracked().path)->purge_after.value_or(std::chrono::seconds(0));
    const auto is_remains = [&](const auto& file) {
      return is_remains_of_save(file.first, file.second->purge_clock(), stem, purge_after,
                                context_.caller.now());
    };
    if (std::erase_if(files, is_remains) == 0) return;
    context_.reporter.warn("the purge has left no whole save among " + stem +
                           "*; their remains are not rescued");
  }

  Files files_at(const std::vector<std::string>& paths, Time only_older_than) const {
    Files files;
    for (const std::string& path : paths) {
      scan_.snapshot().for_each_leaf(
          path, [&](const std::string& file, const Snapshot::Node& node) {
            if (node.type == FileType::kFile && node.purge_clock() <= only_older_than)
              files.emplace(file, &node);
          });
    }
    return files;
  }

  // Removes from `files` those of which `item` is a whole and lasting copy. An item that cannot be
  // read is no copy.
  void erase_copied(Item& item, const Provenance& from, Files& files) const {
    const bool lasts = is_lasting(context_, item.path()) ||
                       std::ranges::count(rescue_tiers_, context_.tier_of(item.path())) > 0;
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
  const Survey& scan_;
  const RenameLog renames_ = RenameLog::read(context_);
  const Time cutoff_;
  const std::vector<const Tier*> rescue_tiers_;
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
  context.reporter.warn("the purge may take " + entry.checkpoint->path + " from " +
                        date_of(deadline) + ". It is not whole (" + inspection.why() +
                        "), so it is not rescued unless it is pinned");
  return false;
}

}  // namespace

Time rescue_cutoff(Context& context, const std::string& path) {
  const Tier* tier = context.tier_of(path);
  if (tier == nullptr || !tier->purge_after) return Time::min();
  return context.caller.now() - *tier->purge_after +
         tier->rescue_before.value_or(std::chrono::seconds(0));
}

bool is_near_purge(Context& context, const Survey& scan, const Series& series) {
  const Time cutoff = rescue_cutoff(context, scan.tracked().path);
  return std::ranges::any_of(
      series.entries, [&](const SeriesEntry& entry) { return entry.usage.purge_clock <= cutoff; });
}

std::vector<Risk> find_risks(const Scope& scope, HoldIndex& holds, CopyIndex& copies, Survey& scan,
                             const Problem& problem) {
  std::vector<Risk> risks;
  const std::optional<std::chrono::seconds> purge_after =
      scope.context.tier_of(scan.tracked().path)->purge_after;
  if (!purge_after) return risks;
  RiskFinder finder(scope, copies, scan);
  for (const Series& series : scan.series()) {
    if (!series.is_judged) continue;
    for (const SeriesEntry& entry : series.entries) {
      go_on_after(
          [&] {
            if (!finder.is_at_risk(series, entry)) return;
            const Time deadline = entry.usage.purge_clock + *purge_after;
            if (!is_worth_rescuing(scope.context, holds, series, entry, deadline)) return;
            risks.push_back({&scan, &series, &entry, nullptr,
                             entry.checkpoint->item ? entry.paths.front() : entry.checkpoint->path,
                             entry.usage.size, deadline});
          },
          problem);
    }
  }
  for (const OtherData& data : scan.other_data()) {
    go_on_after(
        [&] {
          const Files files = finder.files_at_risk(data);
          if (files.empty()) return;
          const bool is_partial = finder.have_only_grown(data, files);
          Risk& risk =
              risks.emplace_back(Risk{&scan, nullptr, nullptr, &data, data.path,
                                      is_partial ? Amount() : data.usage.size, Time::max()});
          for (const auto& [path, node] : files) {
            risk.deadline = std::min(risk.deadline, node->purge_clock() + *purge_after);
            if (!is_partial) continue;
            risk.only_files.insert(path);
            risk.size += {node->stamp.size, 1};
          }
        },
        problem);
  }
  return risks;
}

}  // namespace stage
