#include "core/layouts/layouts.h"

#include <algorithm>
#include <deque>
#include <utility>

#include "core/layouts/layout.h"
#include "core/layouts/names.h"
#include "core/layouts/own.h"
#include "core/layouts/series.h"
#include "io/error.h"
#include "io/path.h"

namespace stage {
namespace {

constexpr std::size_t kLinksMax = 32;
constexpr std::size_t kRunFoldersMax = 1024;

// Only names such as last.ckpt and best are asked whether they are links.
void follow_links(const Entries& folder, Run& run) {
  std::size_t asked = 0;
  for (const std::string& name : folder.names()) {
    if (!has_word(name, {"last", "latest", "best", "final"})) continue;
    if (++asked > kLinksMax) return;
    const std::optional<std::string> link = folder.view().link_target(folder.path_of(name));
    const std::string target = base_name(link.value_or(""));
    if (target.empty() || target == name) continue;
    const bool is_save = std::ranges::count(run.saves, target, &Save::name) > 0;
    if (!is_save && folder.view().facts(folder.path_of(name))) continue;
    const std::optional<NumberedName> numbered = split_number(target);
    const bool was_listed =
        std::erase_if(run.saves, [&](const Save& save) { return save.name == name; }) > 0;
    if (!is_save && !was_listed && !(numbered && is_step_prefix(numbered->prefix))) continue;
    if (!is_save)
      run.warnings.push_back(folder.path_of(name) + " is a link to " + *link + ", which is gone");
    std::erase(run.pointed_at, name);
    run.pointed_at.push_back(target);
  }
}

void merge(Run from, Run& into) {
  if (!from.saves.empty() && !into.saves.empty()) {
    into.ambiguity = "both " + into.saves.back().folder + " and " + from.saves.back().folder +
                     " hold checkpoints";
  }
  if (!into.ambiguity) into.ambiguity = from.ambiguity;
  for (Save& save : from.saves) into.saves.push_back(std::move(save));
  for (std::string& name : from.pointed_at) into.pointed_at.push_back(std::move(name));
  for (std::string& warning : from.warnings) into.warnings.push_back(std::move(warning));
}

bool has_steps(const Run& run) {
  return std::ranges::any_of(run.saves, [](const Save& save) { return save.step.has_value(); });
}

}  // namespace

Layouts::Layouts(const View& view, const Settings& settings) : view_(view) {
  for (const OwnLayout& own : settings.layouts) own_layouts_.push_back(own_layout(own));
  layouts_ = built_in_layouts();
}

Layouts::~Layouts() = default;

Run Layouts::find_run(const std::string& folder) const {
  return find_run(Entries(view_, folder), find_save(folder));
}

Run Layouts::find_run_alone(const std::string& folder) const {
  const Entries entries(view_, folder);
  return find_run(entries, find_by_contents(entries));
}

Run Layouts::find_run(const Entries& folder, std::optional<Save> itself) const {
  if (itself && !itself->layout->may_hold_run()) return {.saves = {std::move(*itself)}};
  Run run = find_below(folder);
  if (itself && !has_steps(run)) return {.saves = {std::move(*itself)}};
  return run;
}

// Searches `folder`, or else the folders in which trainers put their runs, breadth first.
Run Layouts::find_below(const Entries& folder) const {
  Run run;
  std::deque<Entries> folders{folder};
  for (std::size_t next = 0; next < folders.size(); ++next) {
    if (next == kRunFoldersMax) {
      run.ambiguity = "it holds more than " + std::to_string(kRunFoldersMax) + " folders of runs";
      break;
    }
    const Entries& here = folders[next];
    Run found = find_in(here);
    if (next > 0 && !has_steps(found)) {
      std::optional<Save> itself = find_by_contents(here);
      if (itself && itself->is_overwritten_in_place) found = {.saves = {std::move(*itself)}};
    }
    const bool has_saves = !found.saves.empty();
    merge(std::move(found), run);
    // No trainer nests these, but a folder of promoted runs may hold one that is named so.
    if (has_saves || name_of(here.path()) == "checkpoints") continue;
    for (const std::unique_ptr<Layout>& layout : layouts_) {
      for (const std::string& name : layout->run_folders(here)) {
        // A link could lead back up.
        if (here.has(name) && (next == 0 || !view_.link_target(here.path_of(name)))) {
          folders.push_back(here.inner(name));
        }
      }
    }
  }
  return run;
}

Run Layouts::find_in(const Entries& folder) const {
  Run run;
  const auto let_find = [&](const std::vector<std::unique_ptr<Layout>>& layouts) {
    for (const std::unique_ptr<Layout>& layout : layouts) {
      const bool has_others = std::ranges::any_of(
          run.saves, [&](const Save& save) { return save.layout != layout.get(); });
      if (!has_others) layout->find(folder, run);
    }
  };
  let_find(own_layouts_);
  if (run.saves.empty()) {
    run = find_series(folder, layouts_);
    let_find(layouts_);
  }
  follow_links(folder, run);
  return run;
}

std::optional<Save> Layouts::find_save(const std::string& path) const {
  if (name_of(path).empty()) return std::nullopt;
  if (std::optional<Save> save = find_among_siblings(path)) return save;
  return find_by_contents(Entries(view_, path));
}

std::optional<Save> Layouts::find_by_contents(const Entries& folder) const {
  for (const std::unique_ptr<Layout>& layout : layouts_) {
    if (!layout->holds_save(folder)) continue;
    Save save = layout->save_at(parent_of(folder.path()), name_of(folder.path()), std::nullopt);
    save.is_overwritten_in_place = layout->saves_in_place();
    return save;
  }
  return std::nullopt;
}

std::optional<Save> Layouts::find_among_siblings(const std::string& path) const {
  Run run;
  try {
    run = find_in(Entries(view_, parent_of(path)));
  } catch (const Error& error) {
    // One may be let into a folder without being shown what lies around it.
    if (error.failure() != Failure::kDenied) throw;
  }
  for (Save& save : run.saves) {
    if (save.folder != parent_of(path)) continue;
    const std::string name = name_of(path);
    if (save.name == name || std::ranges::count(save.members, name) > 0) return std::move(save);
  }
  return std::nullopt;
}

Time Layouts::save_time(const Save& save) const {
  std::vector<std::string> paths = save.layout->markers(save);
  paths.insert(paths.end(), save.members.begin(), save.members.end());
  for (const std::string& path : paths) {
    if (const std::optional<FileFacts> facts = view_.facts(join(save.folder, path))) {
      return facts->modified;
    }
  }
  return view_.now();  // The trainer has just renamed or removed it.
}

Inspection Layouts::inspect(const Save& save) const {
  Inspector inspector(view_, save);
  inspector.add_layer(save.layout->name());
  save.layout->inspect(Entries(view_, join(save.folder, save.name)), inspector);
  Inspection inspection = inspector.conclude();
  inspection.saved = save_time(save);
  return inspection;
}

}  // namespace stage
