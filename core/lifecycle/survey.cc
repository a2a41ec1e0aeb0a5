#include "core/lifecycle/survey.h"

#include <algorithm>
#include <cerrno>

#include "core/layouts/recognition.h"
#include "core/places/state.h"
#include "core/text.h"
#include "io/path.h"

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

Survey::Survey(const Scope& scope, Tracked tracked, Copies& copies, const Problem& problem)
    : scope_(scope),
      context_(scope.context),
      tracked_(std::move(tracked)),
      problem_(problem),
      snapshot_(context_, tracked_.path),
      layouts_(snapshot_, context_.settings) {
  if (snapshot_.node(tracked_.path) != nullptr && !visit_safely(tracked_.path))
    add_bundle(tracked_.path);
  add_rescues(copies);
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
  series_for({facts.run, facts.run_generation}, parent_of(path), facts.is_numbered, facts.name)
      .holdings.push_back({checkpoint_of(std::move(*item), false), {path}, snapshot_.usage(path)});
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
  const RunId id{run, record_of(run).generation};
  for (const Save& save : found.saves) {
    const std::string path = save.path();
    if (save.folder != folder || in_saves_.contains(path) || follows_other_rules(path) ||
        is_a_run_itself(save))
      continue;
    if (has_state_folder(snapshot_, path) && add_item(path)) {
      in_saves_.insert(path);
      continue;
    }
    Holding holding{checkpoint_of(save)};
    for (const std::string& member : save.members) {
      holding.paths.push_back(join(save.folder, member));
      in_saves_.insert(holding.paths.back());
      if (member.find('/') != member.npos) searched_.insert(parent_of(holding.paths.back()));
    }
    const auto count = [&] {
      for (const std::string& member : holding.paths) holding.usage += snapshot_.usage(member);
      Series& series = series_for(id, save.folder, save.is_numbered(), save.name);
      if (series.holdings.empty()) series.pointed_at = found.pointed_at;
      if (found.ambiguity) series.doubt = *found.ambiguity;
      series.holdings.push_back(std::move(holding));
    };
    go_on_after(count, [&](const Error& error) {
      saw_everything_ = false;
      problem_(error);
    });
  }
}

void Survey::add_rescues(Copies& copies) {
  for (Copies::Made& made : copies.made_from(tracked_.path)) {
    const ManifestHeader header = made.item.header();
    const std::string& source = header.provenance.source;
    if (made.record.kind != ItemKind::kRescue || header.kind != ItemKind::kRescue ||
        !header.checkpoint || follows_other_rules(source))
      continue;
    const CheckpointFacts& facts = *header.checkpoint;
    if (facts.run_generation != record_of(facts.run).generation)
      continue;  // `forget` cut it loose.
    const std::string& root = header.provenance.root;
    series_for({facts.run, facts.run_generation}, root.empty() ? parent_of(source) : root,
               facts.is_numbered, facts.name)
        .holdings.push_back(
            {checkpoint_of(made.item, true),
             {made.item.path()},
             {.size = {header.stored_bytes, header.files}, .last_change = header.provenance.time}});
  }
}

bool Survey::holds_tracked_path(const Holding& holding) const {
  return std::ranges::any_of(scope_.all_tracked, [&](const Tracked& other) {
    const auto overlaps = [&](const std::string& path) {
      return is_within(other.path, path) ||
             (holding.checkpoint.save && other.path.size() > tracked_.path.size() &&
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

Series& Survey::series_for(const RunId& run, const std::string& folder, bool is_numbered,
                           const std::string& name) {
  const std::optional<Order> order = is_numbered ? record_of(run.path).order : Order::kTime;
  const auto [at, is_new] = series_by_key_.try_emplace(
      {run.path, run.generation, folder, is_numbered ? "" : name}, series_.size());
  if (is_new)
    series_.push_back(
        {.run = run,
         .folder = folder,
         .order = order,
         .doubt = scope_.knows_all_tracked ? "" : "the record of a tracked path cannot be read"});
  return series_[at->second];
}

const RunRecord& Survey::record_of(const std::string& run) {
  const auto found = records_.find(run);
  return found != records_.end()
             ? found->second
             : records_.emplace(run, read_run_record(context_, run)).first->second;
}

}  // namespace stage
