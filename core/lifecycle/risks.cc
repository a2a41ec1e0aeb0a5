#include "core/lifecycle/risks.h"

#include <algorithm>
#include <array>
#include <map>

#include "core/base/escape.h"
#include "core/base/text.h"
#include "core/items/known_files.h"
#include "core/lifecycle/verdicts.h"
#include "core/records/rename_log.h"
#include "core/tiers/state.h"
#include "io/base/path.h"

namespace stage {
namespace {

using Files = std::map<std::string, const Snapshot::Node*>;

// Takes out of `files` those that the item holds, if its own root stands for the folder `root`.
void strike_out(Context& context, Item& item, const std::string& root, Files& files) {
  std::map<std::string, Stamp> stamps;
  for (auto at = files.lower_bound(root + "/"); at != files.end() && is_within(at->first, root);
       ++at)
    stamps.emplace_hint(stamps.end(), at->first, at->second->stamp);
  for (const std::string& path : files_known_to(context, item, root, stamps)) files.erase(path);
}

// What comes before the first digit: the same for all the saves of one trainer.
std::string stem_of(const std::string& name) {
  return name.substr(0, name.find_first_of("0123456789"));
}

class Assessor {
 public:
  Assessor(const Scope& scope, Copies& copies, const Survey& survey)
      : context_(scope.context),
        copies_(copies),
        survey_(survey),
        line_(rescue_line(context_, survey.tracked().path)),
        rescue_tiers_(scope.rescue_tiers(survey.tracked().path)) {}

  // A checkpoint is safe only if one copy has all of it, and `latest` would find that copy.
  bool is_at_risk(const Series& series, const Holding& holding) {
    if (holding.usage.purge_clock > line_ || !holding.verdict.keep || holding.verdict.is_abandoned)
      return false;
    const Checkpoint& checkpoint = *holding.checkpoint;
    const std::string& path = checkpoint.item ? checkpoint.item->path() : checkpoint.path;
    if (checkpoint.item && copies_.lasting_copy_of(path, path)) return false;
    const Files all = files_at(holding.paths, Time::max());
    // A copy names one member as its source, which may be any.
    std::vector<Copies::Made> copies = made_from_run(copies_, series.run(), path);
    for (const std::string& member : holding.paths) {
      if (member != path)
        std::ranges::move(made_from_run(copies_, series.run(), member), std::back_inserter(copies));
    }
    for (Copies::Made& made : copies) {
      const ManifestHeader& header = made.item.header();
      // A damaged save that the purge thins further may come to look like a whole model.
      const bool is_worse =
          is_complete(holding) && !header.damage.empty() && header.files <= all.size();
      if (is_worse) continue;
      Files left = all;
      cover(made.item, checkpoint.item ? header.provenance : series.run().provenance_of(header),
            left);
      if (left.empty()) return false;
    }
    return true;
  }

  // Other data is safe if each file that is due has a copy. Returns those without.
  Files files_at_risk(const Bundle& bundle) {
    if (bundle.usage.purge_clock > line_) return {};
    std::vector<std::string> paths;
    for (const std::string& name : bundle.names) paths.push_back(join(bundle.path, name));
    if (paths.empty() && Item::find_usable(context_, bundle.path) &&
        copies_.lasting_copy_of(bundle.path, bundle.path))
      return {};
    Files left = files_at(paths.empty() ? std::vector{bundle.path} : paths, line_);
    std::set<std::string> stems;
    for (auto& [made, from] : copies_of(bundle)) {
      cover(made.item, from, left);
      const ManifestHeader& header = made.item.header();
      if (header.checkpoint && header.checkpoint->is_numbered)
        stems.insert(join(parent_of(from.source), stem_of(header.checkpoint->name)));
    }
    for (const std::string& stem : stems) leave_out_debris(stem, left);
    return left;
  }

  // A log that grows keeps its old atime, and would have its whole folder copied every night.
  bool have_only_grown(const Bundle& bundle, const Files& files) const {
    const auto is_young = [&](const auto& file) {
      return time_from_ns(file.second->stamp.mtime_ns) > line_;
    };
    return std::ranges::all_of(files, is_young) &&
           std::ranges::any_of(copies_of(bundle), [&](const auto& copy) {
             return copy.second.source == bundle.path &&
                    copy.first.record.kind == ItemKind::kRescue;
           });
  }

 private:
  // Each with the paths that its source has now.
  std::vector<std::pair<Copies::Made, Provenance>> copies_of(const Bundle& bundle) const {
    std::vector<std::pair<Copies::Made, Provenance>> copies;
    for (const std::string& path : renames_.paths_until_now(bundle.path)) {
      const std::array rename{Rename{path, bundle.path}};
      for (Copies::Made& made : copies_.made_from(path)) {
        Provenance from = made.item.header().provenance;
        from.source = renamed(rename, from.source);
        from.root = renamed(rename, from.root);
        copies.emplace_back(std::move(made), std::move(from));
      }
    }
    return copies;
  }

  // What the purge has left of a known run's saves, once no layout can tell what they were.
  void leave_out_debris(const std::string& stem, Files& files) const {
    const std::chrono::seconds purge_after =
        context_.tier_of(survey_.tracked().path)->purge_after.value_or(std::chrono::seconds(0));
    const auto is_debris = [&](const auto& file) {
      return file.first.starts_with(stem) && is_digit(file.first[stem.size()]) &&
             may_be_purged(file.second->purge_clock(), purge_after, context_.caller.now());
    };
    if (std::erase_if(files, is_debris) == 0) return;
    context_.reporter.warn("the purge has left no whole save among " + stem +
                           "*; their remains are not rescued");
  }

  Files files_at(const std::vector<std::string>& paths, Time only_older_than) const {
    Files files;
    for (const std::string& path : paths) {
      survey_.snapshot().for_each_leaf(
          path, [&](const std::string& file, const Snapshot::Node& node) {
            if (node.type == FileType::kFile && node.purge_clock() <= only_older_than)
              files.emplace(file, &node);
          });
    }
    return files;
  }

  void cover(Item& item, const Provenance& from, Files& files) const {
    const bool lasts = is_lasting(context_, item.path()) ||
                       std::ranges::count(rescue_tiers_, context_.tier_of(item.path())) > 0;
    if (files.empty() || !lasts || copies_.is_leaving(item.path())) return;
    go_on_after(
        [&] {
          Files left = files;
          if (from.root.empty()) strike_out(context_, item, from.source, left);
          strike_out(context_, item, from.root.empty() ? parent_of(from.source) : from.root, left);
          if (left.size() == files.size()) return;
          if (!item.inspect(Reading::kAsNeeded).has_all()) return;
          item.sync_name();
          files = std::move(left);
        },
        // Then it is no copy.
        [&](const Error& error) { context_.reporter.detail(error.what()); });
  }

  Context& context_;
  Copies& copies_;
  const Survey& survey_;
  const RenameLog renames_ = RenameLog::read(context_);
  const Time line_;
  const std::vector<const Tier*> rescue_tiers_;
};

// The last save of a run that crashed is of no use while the run has a whole one.
bool is_worth_rescuing(Context& context, Holds& holds, const Series& series, const Holding& holding,
                       Time deadline) {
  const Inspection& inspection = *holding.checkpoint->inspection;
  const auto is_pinned = [&](const std::string& path) { return holds.is_pinned(path); };
  // What the purge has left of a teammate's save cannot be dropped with its copy.
  if (!is_complete(holding) && !holding.usage.is_mine && deadline <= context.caller.now() &&
      std::ranges::none_of(holding.paths, is_pinned))
    return false;
  if (is_complete(holding) || inspection.state == CheckpointState::kUnknown ||
      holding.is_stripped || std::ranges::none_of(series.holdings, is_complete) ||
      std::ranges::any_of(holding.paths, is_pinned))
    return true;
  context.reporter.warn("the purge may take " + holding.checkpoint->path + " from " +
                        date_of(deadline) + ". It is not whole (" + inspection.why() +
                        "), so it is not rescued unless it is pinned");
  return false;
}

}  // namespace

Time rescue_line(Context& context, const std::string& path) {
  const Tier* tier = context.tier_of(path);
  if (tier == nullptr || !tier->purge_after) return Time::min();
  return context.caller.now() - *tier->purge_after +
         tier->rescue_before.value_or(std::chrono::seconds(0));
}

bool is_near_purge(Context& context, const Survey& survey, const Series& series) {
  const Time line = rescue_line(context, survey.tracked().path);
  return std::ranges::any_of(
      series.holdings, [&](const Holding& holding) { return holding.usage.purge_clock <= line; });
}

std::vector<Risk> find_risks(const Scope& scope, Holds& holds, Copies& copies, Survey& survey,
                             const Problem& problem) {
  std::vector<Risk> risks;
  const std::optional<std::chrono::seconds> purge_after =
      scope.context.tier_of(survey.tracked().path)->purge_after;
  if (!purge_after) return risks;
  Assessor assessor(scope, copies, survey);
  for (const Series& series : survey.series()) {
    if (!series.is_judged) continue;
    for (const Holding& holding : series.holdings) {
      go_on_after(
          [&] {
            if (!assessor.is_at_risk(series, holding)) return;
            const Time deadline = holding.usage.purge_clock + *purge_after;
            if (!is_worth_rescuing(scope.context, holds, series, holding, deadline)) return;
            risks.push_back(
                {&survey, &series, &holding, nullptr,
                 holding.checkpoint->item ? holding.paths.front() : holding.checkpoint->path,
                 holding.usage.size, deadline});
          },
          problem);
    }
  }
  for (const Bundle& bundle : survey.bundles()) {
    go_on_after(
        [&] {
          const Files files = assessor.files_at_risk(bundle);
          if (files.empty()) return;
          const bool is_partial = assessor.have_only_grown(bundle, files);
          Risk& risk =
              risks.emplace_back(Risk{&survey, nullptr, nullptr, &bundle, bundle.path,
                                      is_partial ? Amount() : bundle.usage.size, Time::max()});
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
