#include "core/layouts/layouts.h"

#include <algorithm>
#include <deque>
#include <utility>

#include "core/layouts/built_in.h"
#include "core/layouts/final_model.h"
#include "core/layouts/members.h"
#include "core/layouts/part_folders.h"
#include "core/layouts/recognition.h"
#include "core/layouts/save_files.h"
#include "io/base/error.h"

namespace stage {
namespace {

constexpr std::size_t kRunFoldersMax = 1024;

bool has_numbered(const Run& run) { return std::ranges::any_of(run.saves, &Save::is_numbered); }

bool has_checkpoints(const Run& run) { return !std::ranges::all_of(run.saves, &Save::is_final); }

// The entries of `folder` below which a trainer puts its run.
std::vector<std::string> run_folders_in(const Entries& folder) {
  if (name_of(folder.path()) == "lightning_logs") return folder.matching("version_");
  std::vector<std::string> names{"checkpoints", "checkpoint", "model_checkpoints",
                                 "lightning_logs"};
  std::erase_if(names, [&](const std::string& name) { return !folder.has(name); });
  return names;
}

void merge(Run from, Run& into) {
  if (!into.ambiguity) into.ambiguity = from.ambiguity;
  std::ranges::move(from.saves, std::back_inserter(into.saves));
  std::ranges::move(from.pointed_at, std::back_inserter(into.pointed_at));
  std::ranges::move(from.warnings, std::back_inserter(into.warnings));
}

void add_model_at_top(const Entries& folder, Run& run) {
  if (std::optional<Save> model = model_at_top(folder, run)) run.saves.push_back(std::move(*model));
}

// A folder such as "last" has the numbered saves for its neighbors.
Run with_siblings(FolderSaves found) {
  for (std::size_t i = found.series.size(); found.has_numbered() && i-- > 1;) {
    std::vector<Save>& numbered = found.series.front().saves();
    const Save& save = found.series[i].saves().front();
    if (!save.is_numbered()) found.series[i].siblings.ranks = ranked_members(numbered.back());
    if (save.is_numbered() || save.layout != numbered.front().layout || save.is_final ||
        found.series[i].saves().size() > 1 || format_of(save.name) != FileFormat::kNone ||
        has_word(save.name, {"best"}))
      continue;
    numbered.push_back(save);
    found.series.erase(found.series.begin() + static_cast<std::ptrdiff_t>(i));
  }
  for (SaveSeries& series : found.series) {
    const auto siblings = std::make_shared<const Siblings>(std::move(series.siblings));
    found.run.saves.reserve(found.run.saves.size() + siblings->saves.size());
    for (std::size_t place = 0; place < siblings->saves.size(); ++place) {
      Save& save = found.run.saves.emplace_back(siblings->saves[place]);
      save.siblings = siblings;
      save.place = place;
    }
  }
  return std::move(found.run);
}

// A save with no key is saved over, if its run has no numbered ones and its name is always the
// same.
void mark_saved_over(Run& run) {
  if (has_numbered(run)) return;
  for (Save& save : run.saves) {
    const Layout& layout = *save.layout;
    const bool has_fixed_name =
        layout.is_users ? std::ranges::count(layout.patterns, save.name) > 0
                        : layout.code.inspect != nullptr && !parse_name(save.name).is_temporary &&
                              (!layout.code.reads_step || run.saves.size() == 1) &&
                              (format_of(save.name) != FileFormat::kNone ||
                               layout.patterns.empty() || layout.code.saves_in_place);
    save.is_overwritten_in_place |= has_fixed_name && !save.is_final && !layout.code.is_model;
  }
}

}  // namespace

Layouts::Layouts(const View& view, const Settings& settings) : view_(view) {
  for (const LayoutDescription& own : settings.layouts)
    own_layouts_.push_back(layout_from(own, true));
}

Run Layouts::find_run(const Entries& folder) const { return find_run(folder, find_save(folder)); }

Run Layouts::find_run_alone(const std::string& folder) const {
  const Entries entries(view_, folder);
  return find_run(entries, find_by_contents(entries));
}

Run Layouts::find_in_run(const Entries& folder) const {
  Run run = find_below(folder);
  add_model_at_top(folder, run);
  settle_final_models(view_, run);
  return run;
}

Run Layouts::find_run(const Entries& folder, std::optional<Save> itself) const {
  // A save in a series is a run all the same if it holds numbered saves.
  const bool may_be_run =
      !itself || itself->layout->code.is_model || itself->layout->name == "general";
  if (!may_be_run ||
      (itself && itself->siblings && !holds_other_saves(folder, itself->key, itself->label)))
    return {.saves = {std::move(*itself)}};
  Run run = find_below(folder);
  if (itself && !has_numbered(run) && !is_trainers_output(folder))
    return {.saves = {std::move(*itself)}};
  if (itself || !run.saves.empty()) add_model_at_top(folder, run);
  settle_final_models(view_, run);
  return run;
}

// Searches `folder`, or else the folders in which trainers put their runs, breadth first.
Run Layouts::find_below(const Entries& folder) const {
  Run run;
  std::string holder;  // The last of the folders below that had checkpoints.
  std::deque<Entries> below;
  for (std::size_t next = 0; next <= below.size(); ++next) {
    if (next == kRunFoldersMax) {
      run.ambiguity = "it holds more than " + std::to_string(kRunFoldersMax) + " folders of runs";
      break;
    }
    const Entries& here = next == 0 ? folder : below[next - 1];
    Run found = find_in(here);
    if (next > 0 && !has_numbered(found)) {
      std::optional<Save> itself = find_by_contents(here);
      if (itself && itself->is_overwritten_in_place) found = {.saves = {std::move(*itself)}};
    }
    if (found.saves.empty()) {
      if (std::optional<Save> save = find_cookbook_save(here)) found.saves = {std::move(*save)};
    }
    const bool is_last = next > 0 ? has_checkpoints(found) : has_numbered(found);
    if (next > 0 && is_last && !holder.empty())
      run.ambiguity = "both " + holder + " and " + here.path() + " hold checkpoints";
    if (next > 0 && is_last) {
      holder = here.path();
      if (has_numbered(found)) add_model_at_top(here, found);
    }
    merge(std::move(found), run);
    // No trainer nests these, but a folder of promoted runs may hold one that is named so.
    if (is_last || name_of(here.path()) == "checkpoints") continue;
    for (const std::string& name : run_folders_in(here)) {
      // A link could lead back up.
      if (next == 0 || !view_.link_target(here.path_of(name))) below.push_back(here.inner(name));
    }
  }
  return run;
}

Run Layouts::find_in(const Entries& folder) const {
  const auto find_here = [&](const Entries& here) {
    const std::vector<Pointer> pointers = pointers_in(here);
    FolderSaves found = find_series(here, own_layouts_, pointers);
    follow_pointers(here, pointers, found);
    if (found.series.empty()) return found;
    add_members_beside(here, found);
    return found;
  };
  FolderSaves found = find_here(folder);
  if (found.series.empty()) {
    for (const std::string& subfolder : folders_of_weights(folder)) {
      FolderSaves inner = find_here(folder.inner(subfolder));
      if (inner.series.empty()) continue;
      move_up(folder, subfolder, inner);
      inner.plain_names = std::move(found.plain_names);
      found = std::move(inner);
      break;
    }
  }
  if (!found.series.empty()) {
    add_members_below(folder, found);
    add_pointers_of_twin(folder, found.run);
  }
  mark_final_saves(view_, found);
  Run run = with_siblings(std::move(found));
  mark_saved_over(run);
  return run;
}

std::optional<Save> Layouts::find_save(const Entries& own) const {
  const std::string& path = own.path();
  if (name_of(path).empty()) return std::nullopt;
  const std::string folder = parent_of(path);
  std::optional<Save> save;
  if (may_be_part_of_run(name_of(folder))) save = find_member(parent_of(folder), path);
  if (!save) save = find_member(folder, path);
  return save ? save : find_by_contents(own);
}

std::optional<Save> Layouts::find_again(const Save& save) const {
  const Entries folder(view_, save.folder);
  const bool is_at_top = save.is_final && !save.siblings;
  std::optional<Save> now =
      is_at_top ? model_at_top(folder, find_below(folder)) : find_save(save.path());
  if (now) now->is_final = save.is_final;
  return now;
}

bool Layouts::is_part_of_run_above(const std::string& folder) const {
  if (!may_be_part_of_run(name_of(folder))) return false;
  const std::optional<Save> save = find_member(parent_of(folder), folder, true);
  return save && std::ranges::any_of(save->members, [&](const std::string& member) {
           return !is_within(member, name_of(folder));
         });
}

std::optional<Save> Layouts::find_by_contents(const Entries& folder) const {
  const Entries beside(view_, parent_of(folder.path()));
  const auto own = std::ranges::find_if(
      own_layouts_, [&](const Layout& layout) { return layout.has_signature(folder, beside); });
  const Layout* layout = own != own_layouts_.end() ? &*own : layout_by_signature(folder);
  if (layout == nullptr) return std::nullopt;
  Save save = layout->save_at(beside.path(), name_of(folder.path()));
  save.is_overwritten_in_place = layout->code.saves_in_place;
  return save;
}

std::optional<Save> Layouts::find_member(const std::string& folder, const std::string& path,
                                         bool is_above) const {
  Run run;
  try {
    run = find_in(Entries(view_, folder));
  } catch (const Error& error) {
    // One may be let into a folder without being shown what lies around it.
    if (error.failure() != Failure::kDenied) throw;
  }
  const std::string wanted = relative_to(path, folder);
  const auto is_it = [&](const std::string& member) {
    return is_above ? parent_of(member) == wanted : member == wanted;
  };
  for (Save& save : run.saves) {
    if (is_it(save.entry) || std::ranges::any_of(save.members, is_it)) return std::move(save);
  }
  return std::nullopt;
}

const Layout* Layouts::named(const std::string& layouts) const {
  for (const std::vector<Layout>* all : {&own_layouts_, &built_in_layouts()}) {
    const auto found = std::ranges::find(*all, layouts.substr(0, layouts.find('+')), &Layout::name);
    if (found != all->end()) return &*found;
  }
  return nullptr;
}

Time Layouts::save_time(const Save& save) const { return stage::save_time(view_, save); }

}  // namespace stage
