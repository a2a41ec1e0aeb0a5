#include "core/lifecycle/survey.h"

#include <algorithm>
#include <cerrno>

#include "core/base/escape.h"
#include "core/layouts/recognition.h"
#include "core/tiers/state.h"
#include "io/base/path.h"
#include "io/fs/links.h"

namespace stage {
namespace {

// A data set may be made of links.
constexpr std::size_t kMaxLinksToRuns = 1000;
constexpr std::size_t kMaxDepthOfLinksToRuns = 3;

bool has_state_folder(const Snapshot& snapshot, const std::string& folder) {
  return snapshot.node(join(folder, kStateFolder)) != nullptr;
}

// Empty for a loop, and for what is closed to us.
std::string target_of(const Context& context, const std::string& link) {
  try {
    return resolve_path(context.disk, link).path;
  } catch (const Error& error) {
    if (error.code() != ELOOP && error.failure() != Failure::kDenied) throw;
    return {};
  }
}

}  // namespace

std::vector<const Holding*> sorted_newest_first(const std::vector<const Holding*>& holdings,
                                                Order order) {
  Checkpoints checkpoints;
  for (const Holding* holding : holdings) checkpoints.push_back(holding->checkpoint);
  std::vector<const Holding*> sorted;
  for (const std::size_t i : newest_first(checkpoints, order)) sorted.push_back(holdings[i]);
  return sorted;
}

std::vector<Copies::Made> made_from_run(Copies& copies, const RunId& run, const std::string& path) {
  std::set<std::string> sources{path};
  for (const RunName& name : run.former)
    sources.insert(renamed({{Rename{run.path, name.path}}}, path));
  std::vector<Copies::Made> made;
  for (const std::string& source : sources)
    std::ranges::move(copies.made_from(source), std::back_inserter(made));
  std::erase_if(made, [&](const Copies::Made& one) {
    return !one.item.header().checkpoint || !run.has_copy(*one.item.header().checkpoint);
  });
  return made;
}

Survey::Survey(const Scope& scope, Tracked tracked, Copies& copies, const RunLook& look,
               const Problem& problem)
    : scope_(scope),
      context_(scope.context),
      tracked_(std::move(tracked)),
      problem_(problem),
      snapshot_(context_, tracked_.path,
                look.remember == Remember::kAll ? Snapshot::Purpose::kDecide
                                                : Snapshot::Purpose::kReport),
      layouts_(snapshot_, context_.settings) {
  if (snapshot_.node(tracked_.path) != nullptr && !visit_safely(tracked_.path))
    add_bundle(tracked_.path);
  add_runs(copies, look);
}

bool Survey::visit_safely(const std::string& path) {
  bool is_dealt_with = true;
  go_on_after([&] { is_dealt_with = visit(path); },
              [&](const Error& error) {
                saw_everything_ = false;
                problem_(error);
              });
  return is_dealt_with;
}

bool Survey::follows_other_rules(const std::string& path) const {
  const Tracked* holder = tracked_holding(scope_.all_tracked, path);
  return (holder != nullptr && holder->path.size() > tracked_.path.size()) ||
         context_.tier_of(path) != context_.tier_of(tracked_.path);
}

bool Survey::visit(const std::string& path) {
  if (in_saves_.contains(path) || follows_other_rules(path)) return true;
  if (snapshot_.node(path)->type != FileType::kFolder) return false;
  if (add_item(path)) return true;
  if (!searched_.contains(path)) add_run(path);
  if (in_saves_.contains(path)) return true;

  // A tier's root is never one bundle, and its files have nothing to do with each other.
  const Tier* tier = context_.tier_of(path);
  const bool is_root = tier != nullptr && path == context_.root_of(*tier);
  bool is_mixed = is_root;
  std::vector<std::string> wholes;
  std::vector<std::string> files;
  for (const Snapshot::Node& child : snapshot_.children(path)) {
    if (is_own_name(child.name)) continue;
    const bool is_folder = child.type == FileType::kFolder;
    // Only a folder with saves has files that are not loose.
    if ((is_folder || searched_.contains(path)) && visit_safely(join(path, child.name))) {
      is_mixed = true;
    } else if (is_folder || child.type == FileType::kFile) {
      (is_folder || is_root ? wholes : files).push_back(child.name);
    }
  }
  if (!is_mixed) return false;
  for (const std::string& name : wholes) add_bundle(join(path, name));
  if (!files.empty()) add_bundle(path, std::move(files));
  return true;
}

void Survey::add_bundle(const std::string& path, std::vector<std::string> names) {
  Usage usage = names.empty() ? snapshot_.usage(path) : Usage();
  for (const std::string& name : names) usage += snapshot_.usage(join(path, name));
  bundles_.push_back({path, std::move(names), usage});
}

bool Survey::add_item(const std::string& path) {
  std::optional<Item> item =
      has_state_folder(snapshot_, path) ? Item::find_usable(context_, path) : std::nullopt;
  if (!item || !item->is_immutable()) return false;
  const ManifestHeader header = item->header();
  // A rescue follows the rules of its run, wherever it lies.
  const Tracked* source = tracked_holding(scope_.all_tracked, header.provenance.source);
  const std::optional<ItemRecord> record = Records(context_, path).item_at(path);
  if (record && record->kind == ItemKind::kRescue && source != nullptr) return true;
  if (!header.checkpoint) {
    add_bundle(path);
    return true;
  }
  const CheckpointFacts& facts = *header.checkpoint;
  RunIndex*& index = runs_of_items_[{facts.run, facts.run_generation}];
  if (index == nullptr) {
    const std::optional<Order> order = read_run_record(context_, facts.run).order;
    index = &indexes_.emplace_back(context_, layouts_);
    index->set_record({.run = RunId{facts.run, facts.run_generation}, .order = order});
  }
  const bool is_foreign = facts.is_foreign || !item->is_mine();
  add_holding(*index, parent_of(path), facts.is_numbered, is_foreign,
              {&index->add(std::move(*item), false), {path}, snapshot_.usage(path)});
  return true;
}

void Survey::add_run(const std::string& folder) {
  Run found = folder == tracked_.path ? layouts_.find_run(folder) : layouts_.find_run_alone(folder);
  if (found.saves.empty()) return;
  if (folder == tracked_.path && layouts_.is_part_of_run_above(folder))
    found.ambiguity =
        "its checkpoints have other parts in " + parent_of(folder) + ", which is not tracked";
  const Save& first = found.saves.front();
  if (found.saves.size() == 1 && !is_within(first.folder, folder)) {
    return add_saves(first.is_overwritten_in_place ? folder : run_holding(context_, first.folder),
                     found, first.folder);
  }
  std::set<std::string> folders;
  for (const Save& save : found.saves) folders.insert(save.folder);
  // Lightning starts a new folder each time. Their numbers do not compare.
  for (const std::string& inner : folders) {
    add_saves(run_holding(context_, folder),
              folders.size() == 1 || inner == folder ? found : layouts_.find_run_alone(inner),
              inner);
    searched_.insert(inner);
  }
}

// The layouts look into only a few saves of a series.
bool Survey::is_a_run_itself(const Save& save) const {
  const bool is_any_folder = save.layout->code.is_model || save.layout->name == "general";
  return is_any_folder && save.siblings &&
         holds_other_saves(Entries(snapshot_, save.path()), save.key, save.label);
}

void Survey::add_saves(const std::string& run, const Run& found, const std::string& folder) {
  for (const Save& save : found.saves) {
    const std::string path = save.path();
    if (save.folder != folder || in_saves_.contains(path) || follows_other_rules(path) ||
        is_a_run_itself(save))
      continue;
    if (has_state_folder(snapshot_, path) && add_item(path)) {
      in_saves_.insert(path);
      continue;
    }
    Holding holding;
    for (const std::string& member : save.members) {
      holding.paths.push_back(join(save.folder, member));
      in_saves_.insert(holding.paths.back());
      if (member.find('/') != member.npos) searched_.insert(parent_of(holding.paths.back()));
    }
    const auto count = [&] {
      for (const std::string& member : holding.paths) holding.usage += snapshot_.usage(member);
      Gathered& gathered = gathered_for(run);
      holding.checkpoint = &gathered.index->add(save);
      gathered.saves.push_back(std::move(holding));
      if (!gathered.by_folder.contains(folder))
        gathered.by_folder[folder].pointed_at = found.pointed_at;
      if (found.ambiguity) gathered.by_folder[folder].ambiguity = found.ambiguity;
    };
    go_on_after(count, [&](const Error& error) {
      saw_everything_ = false;
      problem_(error);
    });
  }
}

Survey::Gathered& Survey::gathered_for(const std::string& run) {
  Gathered& gathered = runs_[run];
  if (gathered.index == nullptr) gathered.index = &indexes_.emplace_back(context_, layouts_);
  return gathered;
}

// A run whose saves have all gone is known by its copies.
void Survey::add_runs(Copies& copies, const RunLook& look) {
  const auto is_rescue = [](const Copies::Made& made) {
    const ManifestHeader& header = made.item.header();
    return made.record.kind == ItemKind::kRescue && header.kind == ItemKind::kRescue;
  };
  std::map<std::string, std::vector<Copies::Made>> by_run;
  for (Copies::Made& made : copies.made_from(tracked_.path)) {
    const ManifestHeader& header = made.item.header();
    if (!header.checkpoint || !is_rescue(made) || follows_other_rules(header.provenance.source))
      continue;
    const std::string run = header.checkpoint->run;
    gathered_for(run);
    by_run[run].push_back(std::move(made));
  }
  const CopyFinder find_rescues = [&](const RunRecord& record) {
    std::vector<Copies::Made> all = by_run[record.run.path];
    if (!record.run.former.empty()) all = made_from_run(copies, record.run, record.run.path);
    std::vector<Item> rescues;
    for (Copies::Made& made : all) {
      const std::string source = record.run.provenance_of(made.item.header()).source;
      if (is_rescue(made) && is_within(source, tracked_.path) && !follows_other_rules(source))
        rescues.push_back(std::move(made.item));
    }
    return rescues;
  };
  // Those with copies come first, since another folder may turn out to hold one of them.
  std::vector<std::string> runs;
  for (const bool has_copies : {true, false}) {
    for (const auto& run : runs_) {
      if (by_run.contains(run.first) == has_copies) runs.push_back(run.first);
    }
  }
  for (const std::string& run : runs) {
    go_on_after([&] { add_series(run, runs_.at(run), look, find_rescues); },
                [&](const Error& error) {
                  saw_everything_ = false;
                  problem_(error);
                });
  }
  runs_.clear();
}

void Survey::add_series(const std::string& run, Gathered& gathered, const RunLook& look,
                        const CopyFinder& find_rescues) {
  RunIndex& index = *gathered.index;
  std::vector<Item> rescues = index.identify(run, look, find_rescues);
  for (Holding& holding : gathered.saves) {
    const Save& save = *holding.checkpoint->save;
    const Snapshot::Node* first = snapshot_.node(holding.paths.front());
    Series& series = add_holding(index, save.folder, save.is_numbered(),
                                 first != nullptr && !first->is_mine, std::move(holding));
    const Run& found = gathered.by_folder[save.folder];
    if (series.holdings.size() == 1) series.pointed_at = found.pointed_at;
    if (found.ambiguity) series.doubt = *found.ambiguity;
  }
  for (Item& item : rescues) {
    const ManifestHeader header = item.header();
    const Provenance from = index.run().provenance_of(header);
    const std::string path = item.path();
    add_holding(index, from.root.empty() ? parent_of(from.source) : from.root,
                header.checkpoint->is_numbered, header.checkpoint->is_foreign,
                {&index.add(std::move(item), true),
                 {path},
                 {.size = {header.stored_bytes, header.files}, .last_change = from.time}});
  }
}

bool Survey::holds_tracked_path(const Holding& holding) const {
  return std::ranges::any_of(scope_.all_tracked, [&](const Tracked& other) {
    const auto overlaps = [&](const std::string& path) {
      return is_within(other.path, path) ||
             (holding.checkpoint->save && other.path.size() > tracked_.path.size() &&
              is_within(path, other.path));
    };
    return other.path != tracked_.path && std::ranges::any_of(holding.paths, overlaps);
  });
}

const Survey::LinksByTarget& Survey::links_by_target() const {
  if (links_by_target_) return *links_by_target_;
  std::vector<std::string> links = snapshot_.links();
  const StorageView storage(context_);
  const std::string above = parent_of(tracked_.path);
  // One may be let into a folder without being shown what lies around it.
  go_on_after(
      [&] {
        for (const std::string& name : storage.names(above)) {
          if (storage.link_target(join(above, name))) links.push_back(join(above, name));
        }
      },
      [&](const Error& error) { context_.reporter.detail(error.what()); });
  std::vector<std::string> targets(links.size());
  storage.for_each(links.size(),
                   [&](std::size_t i) { targets[i] = target_of(context_, links[i]); });
  LinksByTarget& by_target = links_by_target_.emplace();
  for (std::size_t i = 0; i < links.size(); ++i) by_target.emplace(targets[i], links[i]);
  return by_target;
}

void Survey::warn_of_linked_runs() const {
  std::size_t asked = 0;
  for (const std::string& link : snapshot_.links()) {
    if (split_path(relative_to(link, tracked_.path)).size() > kMaxDepthOfLinksToRuns) continue;
    if (++asked > kMaxLinksToRuns) return;
    const std::string target = target_of(context_, link);
    const Tier* tier = target.empty() ? nullptr : context_.tier_of(target);
    if (tier == nullptr || !tier->purge_after ||
        tracked_holding(scope_.all_tracked, target) != nullptr)
      continue;
    const bool is_save = in_saves_.contains(link);
    if (!is_save && layouts_.find_run_alone(target).saves.empty()) continue;
    context_.reporter.warn(
        "the link " + link + " leads to " + target +
        ", which is not tracked and will not be rescued; to change that: stage track " +
        shell_quote(is_save ? parent_of(target) : target));
  }
}

Series& Survey::add_holding(RunIndex& index, const std::string& folder, bool is_numbered,
                            bool is_foreign, Holding holding) {
  const bool is_earlier = index.record().seen.earlier_until >= holding.checkpoint->position.saved;
  const auto [at, is_new] = series_by_key_.try_emplace(
      {&index, folder, is_numbered ? "" : holding.checkpoint->name, is_foreign, is_earlier},
      series_.size());
  if (is_new) {
    Series& series = series_.emplace_back(Series{.index = &index, .folder = folder});
    series.order = is_numbered ? index.record().order : Order::kTime;
    if (index.was_renamed()) series.doubt = "it has just been moved here";
    if (!scope_.knows_all_tracked) series.doubt = "the record of a tracked path cannot be read";
  }
  if (!holding.checkpoint->is_copy) holding.state = snapshot_.state_of(holding.usage);
  series_[at->second].holdings.push_back(std::move(holding));
  return series_[at->second];
}

}  // namespace stage
