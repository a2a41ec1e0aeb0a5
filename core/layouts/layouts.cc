#include "core/layouts/layouts.h"

#include <algorithm>
#include <deque>
#include <utility>

#include "core/layouts/checks.h"
#include "core/layouts/final_model.h"
#include "core/layouts/members.h"
#include "core/layouts/part_folders.h"
#include "core/layouts/recognition.h"
#include "core/layouts/save_files.h"
#include "io/base/error.h"

namespace stage {
namespace {

constexpr std::size_t kRunFoldersMax = 1024;

bool has_numbered(const FolderScan& scan) {
  return std::ranges::any_of(scan.saves, &FoundCheckpoint::is_numbered);
}

bool has_non_final(const FolderScan& scan) {
  return !std::ranges::all_of(scan.saves, &FoundCheckpoint::is_final);
}

// The entries of `folder` below which a trainer puts its run.
std::vector<std::string> run_folders_in(const Entries& folder) {
  if (name_of(folder.path()) == "lightning_logs") return folder.matching("version_");
  std::vector<std::string> names{"checkpoints", "checkpoint", "model_checkpoints",
                                 "lightning_logs"};
  std::erase_if(names, [&](const std::string& name) { return !folder.has(name); });
  return names;
}

void merge(FolderScan from, FolderScan& into) {
  if (!into.ambiguity) into.ambiguity = from.ambiguity;
  std::ranges::move(from.saves, std::back_inserter(into.saves));
  std::ranges::move(from.pointed_at, std::back_inserter(into.pointed_at));
  std::ranges::move(from.warnings, std::back_inserter(into.warnings));
}

void add_model_at_top(const Entries& folder, FolderScan& scan) {
  if (std::optional<FoundCheckpoint> model = model_at_top(folder, scan))
    scan.saves.push_back(std::move(*model));
}

// Gives each checkpoint its siblings, and moves them all into the scan. A folder such as "last"
// first joins the numbered series, so that it has neighbors to be compared with.
FolderScan with_siblings(FolderSeries found) {
  for (std::size_t i = found.series.size(); found.has_numbered() && i-- > 1;) {
    std::vector<FoundCheckpoint>& numbered = found.series.front().checkpoints();
    const FoundCheckpoint& checkpoint = found.series[i].checkpoints().front();
    if (!checkpoint.is_numbered()) found.series[i].siblings.ranks = ranked_members(numbered.back());
    if (checkpoint.is_numbered() || checkpoint.layout != numbered.front().layout ||
        checkpoint.is_final || found.series[i].checkpoints().size() > 1 ||
        format_of(checkpoint.name) != FileFormat::kNone || has_word(checkpoint.name, {"best"}))
      continue;
    numbered.push_back(checkpoint);
    found.series.erase(found.series.begin() + static_cast<std::ptrdiff_t>(i));
  }
  for (CheckpointSeries& series : found.series) {
    const auto siblings = std::make_shared<const Siblings>(std::move(series.siblings));
    found.scan.saves.reserve(found.scan.saves.size() + siblings->checkpoints.size());
    for (std::size_t place = 0; place < siblings->checkpoints.size(); ++place) {
      FoundCheckpoint& checkpoint = found.scan.saves.emplace_back(siblings->checkpoints[place]);
      checkpoint.siblings = siblings;
      checkpoint.place = place;
    }
  }
  return std::move(found.scan);
}

// Whether the trainer uses this name for every save. `is_alone` says that its run has no other.
bool has_fixed_name(const std::string& name, const Layout& layout, bool is_alone) {
  if (layout.is_user_defined) return std::ranges::count(layout.patterns, name) > 0;
  const LayoutCheck& code = layout.code;
  return code.inspect != nullptr && !parse_name(name).is_temporary &&
         (!code.reads_step || is_alone) &&
         (format_of(name) != FileFormat::kNone || layout.patterns.empty() || code.saves_in_place);
}

// A checkpoint without a key is saved over if its run has no numbered ones and its name is fixed.
void mark_saved_over(FolderScan& scan) {
  if (has_numbered(scan)) return;
  for (FoundCheckpoint& one : scan.saves) {
    one.is_overwritten_in_place |= !one.is_final && !one.layout->code.is_model &&
                                   has_fixed_name(one.name, *one.layout, scan.saves.size() == 1);
  }
}

}  // namespace

Layouts::Layouts(const View& view, const Settings& settings) : view_(view) {
  for (const LayoutDescription& description : settings.layouts)
    user_layouts_.push_back(layout_from(description, true));
}

FolderScan Layouts::find_run(const Entries& folder) const {
  return find_run(folder, find_save(folder));
}

FolderScan Layouts::find_run_alone(const std::string& folder) const {
  const Entries entries(view_, folder);
  return find_run(entries, find_by_contents(entries));
}

FolderScan Layouts::find_in_run(const Entries& folder) const {
  FolderScan scan = find_below(folder);
  add_model_at_top(folder, scan);
  settle_final_models(view_, scan);
  return scan;
}

FolderScan Layouts::find_run(const Entries& folder, std::optional<FoundCheckpoint> itself) const {
  // `itself` is the checkpoint that the folder is, if any. A folder that only looks like a model or
  // like one of a series may still be a run, and is searched for checkpoints of its own.
  const bool may_be_run =
      !itself || itself->layout->code.is_model || itself->layout->name == "general";
  if (!may_be_run ||
      (itself && itself->siblings && !holds_other_saves(folder, itself->key, itself->label)))
    return {.saves = {std::move(*itself)}};
  FolderScan scan = find_below(folder);
  if (itself && !has_numbered(scan) && !is_trainers_output(folder))
    return {.saves = {std::move(*itself)}};
  if (itself || !scan.saves.empty()) add_model_at_top(folder, scan);
  settle_final_models(view_, scan);
  return scan;
}

// Searches `folder`, or else the folders in which trainers put their runs, breadth first.
FolderScan Layouts::find_below(const Entries& folder) const {
  FolderScan scan;
  std::string holder;  // The last folder below `folder` that had checkpoints.
  std::deque<Entries> below;
  for (std::size_t next = 0; next <= below.size(); ++next) {
    if (next == kRunFoldersMax) {
      scan.ambiguity = "it holds more than " + std::to_string(kRunFoldersMax) + " folders of runs";
      break;
    }
    const Entries& here = next == 0 ? folder : below[next - 1];
    FolderScan found = find_in(here);
    if (next > 0 && !has_numbered(found)) {
      std::optional<FoundCheckpoint> itself = find_by_contents(here);
      if (itself && itself->is_overwritten_in_place) found = {.saves = {std::move(*itself)}};
    }
    if (found.saves.empty()) {
      if (std::optional<FoundCheckpoint> checkpoint = find_cookbook_checkpoint(here))
        found.saves = {std::move(*checkpoint)};
    }
    const bool ends_search = next > 0 ? has_non_final(found) : has_numbered(found);
    if (next > 0 && ends_search && !holder.empty())
      scan.ambiguity = "both " + holder + " and " + here.path() + " hold checkpoints";
    if (next > 0 && ends_search) {
      holder = here.path();
      if (has_numbered(found)) add_model_at_top(here, found);
    }
    merge(std::move(found), scan);
    // No trainer nests runs in "checkpoints", but promoted runs lie in a folder of that name.
    if (ends_search || name_of(here.path()) == "checkpoints") continue;
    for (const std::string& name : run_folders_in(here)) {
      // A link could lead back up.
      if (next == 0 || !view_.link_target(here.path_of(name))) below.push_back(here.inner(name));
    }
  }
  return scan;
}

// Finds the checkpoints of this one folder, including their members in its subfolders.
FolderScan Layouts::find_in(const Entries& folder) const {
  const auto find_here = [&](const Entries& here) {
    const std::vector<Pointer> pointers = pointers_in(here);
    FolderSeries found = find_series(here, user_layouts_, pointers);
    follow_pointers(here, pointers, found);
    if (!found.series.empty()) add_members_beside(here, found);
    return found;
  };
  FolderSeries found = find_here(folder);
  if (found.series.empty()) {
    for (const std::string& subfolder : folders_of_weights(folder)) {
      FolderSeries inner = find_here(folder.inner(subfolder));
      if (inner.series.empty()) continue;
      move_up(folder, subfolder, inner);
      inner.plain_names = std::move(found.plain_names);
      found = std::move(inner);
      break;
    }
  }
  if (!found.series.empty()) {
    add_members_below(folder, found);
    add_actor_critic_pointers(folder, found.scan);
  }
  mark_final_checkpoints(view_, found);
  FolderScan scan = with_siblings(std::move(found));
  mark_saved_over(scan);
  return scan;
}

std::optional<FoundCheckpoint> Layouts::find_save(const Entries& own) const {
  const std::string& path = own.path();
  if (name_of(path).empty()) return std::nullopt;
  const std::string folder = parent_of(path);
  std::optional<FoundCheckpoint> checkpoint;
  if (may_be_part_of_run(name_of(folder))) checkpoint = find_member(parent_of(folder), path);
  if (!checkpoint) checkpoint = find_member(folder, path);
  return checkpoint ? checkpoint : find_by_contents(own);
}

std::optional<FoundCheckpoint> Layouts::find_again(const FoundCheckpoint& checkpoint) const {
  const Entries folder(view_, checkpoint.folder);
  const bool is_at_top = checkpoint.is_final && !checkpoint.siblings;
  std::optional<FoundCheckpoint> now =
      is_at_top ? model_at_top(folder, find_below(folder)) : find_save(checkpoint.path());
  if (now) now->is_final = checkpoint.is_final;
  return now;
}

bool Layouts::is_part_of_run_above(const std::string& folder) const {
  if (!may_be_part_of_run(name_of(folder))) return false;
  const std::optional<FoundCheckpoint> checkpoint = find_member(parent_of(folder), folder, true);
  return checkpoint && std::ranges::any_of(checkpoint->members, [&](const std::string& member) {
           return !is_within(member, name_of(folder));
         });
}

std::optional<FoundCheckpoint> Layouts::find_by_contents(const Entries& folder) const {
  const Entries beside(view_, parent_of(folder.path()));
  for (const std::vector<Layout>* all : {&user_layouts_, &built_in_layouts()}) {
    for (const Layout& layout : *all) {
      if (!layout.has_signature(folder, beside)) continue;
      FoundCheckpoint checkpoint = layout.checkpoint_at(beside.path(), name_of(folder.path()));
      checkpoint.is_overwritten_in_place = layout.code.saves_in_place;
      return checkpoint;
    }
  }
  return std::nullopt;
}

std::optional<FoundCheckpoint> Layouts::find_member(const std::string& folder,
                                                    const std::string& path, bool is_above) const {
  FolderScan scan;
  try {
    scan = find_in(Entries(view_, folder));
  } catch (const Error& error) {
    // A user may be allowed into a folder without being allowed to list its parent.
    if (error.failure() != Failure::kDenied) throw;
  }
  const std::string wanted = relative_to(path, folder);
  const auto is_it = [&](const std::string& member) {
    return is_above ? parent_of(member) == wanted : member == wanted;
  };
  for (FoundCheckpoint& checkpoint : scan.saves) {
    if (is_it(checkpoint.entry) || std::ranges::any_of(checkpoint.members, is_it))
      return std::move(checkpoint);
  }
  return std::nullopt;
}

const Layout* Layouts::named(const std::string& layouts) const {
  for (const std::vector<Layout>* all : {&user_layouts_, &built_in_layouts()}) {
    const auto found = std::ranges::find(*all, layouts.substr(0, layouts.find('+')), &Layout::name);
    if (found != all->end()) return &*found;
  }
  return nullptr;
}

Time Layouts::save_time(const FoundCheckpoint& checkpoint) const {
  return stage::save_time(view_, checkpoint);
}

}  // namespace stage
