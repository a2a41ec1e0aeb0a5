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

// These bound the search for links to runs, since a data set may consist of links.
constexpr std::size_t kMaxLinksToRuns = 1000;
constexpr std::size_t kMaxDepthOfLinksToRuns = 3;

bool has_state_folder(const Snapshot& snapshot, const std::string& folder) {
  return snapshot.node(join(folder, kStateFolder)) != nullptr;
}

// Resolves `link`. Returns the empty string for a loop, or a path that the caller may not search.
std::string target_of(const Context& context, const std::string& link) {
  try {
    return resolve_path(context.disk, link).path;
  } catch (const Error& error) {
    if (error.code() != ELOOP && error.failure() != Failure::kDenied) throw;
    return {};
  }
}

}  // namespace

std::vector<CopyIndex::Made> made_from_run(CopyIndex& copies, const RunId& run,
                                           const std::string& path) {
  std::set<std::string> sources{path};
  for (const RunName& name : run.former)
    sources.insert(renamed({{Rename{run.path, name.path}}}, path));
  std::vector<CopyIndex::Made> made;
  for (const std::string& source : sources)
    std::ranges::move(copies.made_from(source), std::back_inserter(made));
  std::erase_if(made, [&](const CopyIndex::Made& one) {
    return !one.item.header().checkpoint || !run.has_copy(*one.item.header().checkpoint);
  });
  return made;
}

Survey::Survey(const Scope& scope, Tracked tracked, CopyIndex& copies,
               const IdentifyOptions& options, const Problem& problem)
    : scope_(scope),
      context_(scope.context),
      tracked_(std::move(tracked)),
      problem_([this, problem](const Error& error) {
        saw_everything_ = false;
        problem(error);
      }),
      snapshot_(context_, tracked_.path,
                options.remember == Remember::kAll ? Snapshot::Purpose::kDecide
                                                   : Snapshot::Purpose::kReport),
      layouts_(snapshot_, context_.settings) {
  if (snapshot_.node(tracked_.path) != nullptr && !visit_safely(tracked_.path))
    add_other_data(tracked_.path);
  add_runs(copies, options);
}

bool Survey::visit_safely(const std::string& path) {
  bool is_dealt_with = true;
  go_on_after([&] { is_dealt_with = visit(path); }, problem_);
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

  // A tier's root is never rescued as a whole, and its files have nothing to do with each other.
  const Tier* tier = context_.tier_of(path);
  const bool is_root = tier != nullptr && path == context_.root_of(*tier);
  bool is_mixed = is_root;
  std::vector<std::string> wholes;
  std::vector<std::string> files;
  for (const Snapshot::Node& child : snapshot_.children(path)) {
    if (is_own_name(child.name)) continue;
    const bool is_folder = child.type == FileType::kFolder;
    // A file can be the member of a save only in a folder in which saves were found.
    if ((is_folder || searched_.contains(path)) && visit_safely(join(path, child.name))) {
      is_mixed = true;
    } else if (is_folder || child.type == FileType::kFile) {
      (is_folder || is_root ? wholes : files).push_back(child.name);
    }
  }
  if (!is_mixed) return false;
  for (const std::string& name : wholes) add_other_data(join(path, name));
  if (!files.empty()) add_other_data(path, std::move(files));
  return true;
}

void Survey::add_other_data(const std::string& path, std::vector<std::string> names) {
  Usage usage = names.empty() ? snapshot_.usage(path) : Usage();
  for (const std::string& name : names) usage += snapshot_.usage(join(path, name));
  other_data_.push_back({path, std::move(names), usage});
}

bool Survey::add_item(const std::string& path) {
  std::optional<Item> item =
      has_state_folder(snapshot_, path) ? Item::find_usable(context_, path) : std::nullopt;
  if (!item || !item->is_immutable()) return false;
  const ManifestHeader header = item->header();
  // A rescue follows the rules of its run, wherever it lies.
  const std::optional<ItemRecord> record = Records(context_, path).item_at(path);
  if (record && record->kind == ItemKind::kRescue && is_tracked(context_, header.provenance.source))
    return true;
  if (!header.checkpoint) {
    add_other_data(path);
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
  add_entry(*index, parent_of(path), facts.is_numbered, is_foreign,
            {&index->add(std::move(*item), false), {path}, snapshot_.usage(path)});
  return true;
}

void Survey::add_run(const std::string& folder) {
  FolderScan found =
      folder == tracked_.path ? layouts_.find_run(folder) : layouts_.find_run_alone(folder);
  if (found.saves.empty()) return;
  if (folder == tracked_.path && layouts_.is_part_of_run_above(folder))
    found.ambiguity =
        "its checkpoints have other parts in " + parent_of(folder) + ", which is not tracked";
  const FoundCheckpoint& first = found.saves.front();
  if (found.saves.size() == 1 && !is_within(first.folder, folder)) {
    return add_saves(first.is_overwritten_in_place ? folder : run_holding(context_, first.folder),
                     found, first.folder);
  }
  std::set<std::string> folders;
  for (const FoundCheckpoint& save : found.saves) folders.insert(save.folder);
  // Lightning starts a new folder for each attempt, and the numbers in two folders do not compare.
  for (const std::string& inner : folders) {
    add_saves(run_holding(context_, folder),
              folders.size() == 1 || inner == folder ? found : layouts_.find_run_alone(inner),
              inner);
    searched_.insert(inner);
  }
}

// Whether what was taken for a save holds saves of its own. The layouts open only a few saves of a
// series, and so can miss that.
bool Survey::is_a_run_itself(const FoundCheckpoint& save) const {
  const bool is_any_folder = save.layout->code.is_model || save.layout->name == "general";
  return is_any_folder && save.siblings &&
         holds_other_saves(Entries(snapshot_, save.path()), save.key, save.label);
}

void Survey::add_saves(const std::string& run, const FolderScan& found, const std::string& folder) {
  for (const FoundCheckpoint& save : found.saves) {
    const std::string path = save.path();
    if (save.folder != folder || in_saves_.contains(path) || follows_other_rules(path) ||
        is_a_run_itself(save))
      continue;
    if (has_state_folder(snapshot_, path) && add_item(path)) {
      in_saves_.insert(path);
      continue;
    }
    SeriesEntry entry;
    for (const std::string& member : save.members) {
      entry.paths.push_back(join(save.folder, member));
      in_saves_.insert(entry.paths.back());
      if (member.find('/') != member.npos) searched_.insert(parent_of(entry.paths.back()));
    }
    const auto count = [&] {
      for (const std::string& member : entry.paths) entry.usage += snapshot_.usage(member);
      UnsortedRun& gathered = gathered_for(run);
      entry.checkpoint = &gathered.index->add(save);
      gathered.saves.push_back(std::move(entry));
      if (!gathered.by_folder.contains(folder))
        gathered.by_folder[folder].pointed_at = found.pointed_at;
      if (found.ambiguity) gathered.by_folder[folder].ambiguity = found.ambiguity;
    };
    go_on_after(count, problem_);
  }
}

Survey::UnsortedRun& Survey::gathered_for(const std::string& run) {
  UnsortedRun& gathered = runs_[run];
  if (gathered.index == nullptr) gathered.index = &indexes_.emplace_back(context_, layouts_);
  return gathered;
}

// Identifies each run and forms its series. A run whose saves have all gone is found by its copies.
void Survey::add_runs(CopyIndex& copies, const IdentifyOptions& options) {
  const auto is_rescue = [](const CopyIndex::Made& made) {
    const ManifestHeader& header = made.item.header();
    return made.record.kind == ItemKind::kRescue && header.kind == ItemKind::kRescue;
  };
  std::map<std::string, std::vector<CopyIndex::Made>> by_run;
  for (CopyIndex::Made& made : copies.rescues_of(tracked_.path)) {
    const ManifestHeader& header = made.item.header();
    if (!header.checkpoint || !is_rescue(made) || follows_other_rules(header.provenance.source))
      continue;
    const std::string run = header.checkpoint->run;
    gathered_for(run);
    by_run[run].push_back(std::move(made));
  }
  const CopyFinder find_rescues = [&](const RunRecord& record) {
    std::vector<CopyIndex::Made> all = by_run[record.run.path];
    if (!record.run.former.empty()) all = made_from_run(copies, record.run, record.run.path);
    std::vector<Item> rescues;
    for (CopyIndex::Made& made : all) {
      const std::string source = record.run.provenance_of(made.item.header()).source;
      if (is_rescue(made) && is_within(source, tracked_.path) && !follows_other_rules(source))
        rescues.push_back(std::move(made.item));
    }
    return rescues;
  };
  // Runs with copies come first, since another folder may turn out to be one of them, renamed.
  std::vector<std::string> runs;
  for (const bool has_copies : {true, false}) {
    for (const auto& run : runs_) {
      if (by_run.contains(run.first) == has_copies) runs.push_back(run.first);
    }
  }
  for (const std::string& run : runs)
    go_on_after([&] { add_series(run, runs_.at(run), options, find_rescues); }, problem_);
  runs_.clear();
}

void Survey::add_series(const std::string& run, UnsortedRun& gathered,
                        const IdentifyOptions& options, const CopyFinder& find_rescues) {
  RunIndex& index = *gathered.index;
  std::vector<Item> rescues = index.identify(run, options, find_rescues);
  for (SeriesEntry& entry : gathered.saves) {
    const FoundCheckpoint& save = *entry.checkpoint->save;
    const Snapshot::Node* first = snapshot_.node(entry.paths.front());
    Series& series = add_entry(index, save.folder, save.is_numbered(),
                               first != nullptr && !first->is_mine, std::move(entry));
    const FolderScan& found = gathered.by_folder[save.folder];
    if (series.entries.size() == 1) series.pointed_at = found.pointed_at;
    if (found.ambiguity) series.doubt = *found.ambiguity;
  }
  for (Item& item : rescues) {
    const ManifestHeader header = item.header();
    const Provenance from = index.run().provenance_of(header);
    const std::string path = item.path();
    add_entry(index, from.source_folder(), header.checkpoint->is_numbered,
              header.checkpoint->is_foreign,
              {&index.add(std::move(item), true),
               {path},
               {.size = {header.stored_bytes, header.stored_files}, .last_change = from.time}});
  }
}

bool Survey::holds_tracked_path(const SeriesEntry& entry) const {
  return std::ranges::any_of(scope_.all_tracked, [&](const Tracked& other) {
    const auto overlaps = [&](const std::string& path) {
      return is_within(other.path, path) ||
             (entry.checkpoint->save && other.path.size() > tracked_.path.size() &&
              is_within(path, other.path));
    };
    return other.path != tracked_.path && std::ranges::any_of(entry.paths, overlaps);
  });
}

const Survey::LinksByTarget& Survey::links_by_target() const {
  if (links_by_target_) return *links_by_target_;
  std::vector<std::string> links = snapshot_.links();
  const StorageView storage(context_);
  const std::string above = parent_of(tracked_.path);
  // The caller may be allowed to enter the folder above, but not to list it.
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
    if (tier == nullptr || !tier->purge_after || is_within(target, tracked_.path) ||
        is_tracked(context_, target))
      continue;
    const bool is_save = in_saves_.contains(link);
    if (!is_save && layouts_.find_run_alone(target).saves.empty()) continue;
    context_.reporter.warn(
        "the link " + link + " leads to " + target +
        ", which is not tracked and will not be rescued; to have it rescued, run: stage track " +
        shell_quote(is_save ? parent_of(target) : target));
  }
}

Series& Survey::add_entry(RunIndex& index, const std::string& folder, bool is_numbered,
                          bool is_foreign, SeriesEntry entry) {
  const bool is_earlier = index.record().seen.earlier_until >= entry.checkpoint->position.saved;
  const auto [at, is_new] = series_by_key_.try_emplace(
      {&index, folder, is_numbered ? "" : entry.checkpoint->name, is_foreign, is_earlier},
      series_.size());
  if (is_new) {
    Series& series = series_.emplace_back(Series{.index = &index, .folder = folder});
    series.order = is_numbered ? index.record().order : Order::kTime;
    if (index.was_renamed()) series.doubt = "the run has just been moved here";
    if (!scope_.knows_all_tracked)
      series.doubt = "stage cannot read the rules of one of your tracked folders";
  }
  if (!entry.checkpoint->is_copy) entry.state = snapshot_.state_of(entry.usage);
  series_[at->second].entries.push_back(std::move(entry));
  return series_[at->second];
}

}  // namespace stage
