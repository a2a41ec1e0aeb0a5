#include "core/layouts/own_saves.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "core/layouts/members.h"

namespace stage {

std::vector<Save> saves_of_own_layout(const Entries& folder, const Layout& layout) {
  std::vector<std::string> paths = layout.required;
  for (const auto* more :
       {&layout.optimizer, &layout.markers, &layout.optional, &layout.unfinished})
    paths.insert(paths.end(), more->begin(), more->end());
  paths.push_back(layout.step_file);
  std::erase_if(paths, [](const std::string& path) { return !path.starts_with("../"); });
  std::vector<Save> saves;
  std::set<std::string> companions;
  for (const std::string& name : folder.names()) {
    const std::optional<PatternMatch> match = layout.match(name);
    if (!match) continue;
    Save& save = saves.emplace_back(layout.save_at(folder.path(), name, match->key()));
    for (const std::string& path : paths) {
      const std::string beside = layout.path_for(path, save);
      if (!folder.has(beside) || std::ranges::count(save.members, beside) > 0) continue;
      save.members.push_back(beside);
      companions.insert(beside);
    }
  }
  std::erase_if(saves, [&](const Save& save) { return companions.contains(save.name); });
  sort_saves(saves);
  const auto shows_signs = [&](std::size_t i) {
    const Entries own = folder.inner(saves[i].name);
    return layout.has_signs(own, folder) || layout.has_signature(own, folder) ||
           layout.may_have_begun(own);
  };
  const bool is_shown = saves.empty() || (!layout.needs_signs() && layout.signature.empty()) ||
                        shows_signs(0) || shows_signs(saves.size() / 2) ||
                        shows_signs(saves.size() - 1);
  return is_shown ? saves : std::vector<Save>();
}

void let_layouts_find(const Entries& folder, const std::vector<Shape>& shapes, const Layout* rival,
                      FolderSaves& found) {
  for (const Layout& layout : built_in_layouts()) {
    if (&layout == rival) return;
    const auto fits = [&](const Shape& shape) { return layout.match(shape.example()).has_value(); };
    if (layout.code.find == nullptr || std::ranges::none_of(shapes, fits)) continue;
    layout.code.find(folder, layout, found.run);
    std::map<std::pair<bool, std::string>, SaveSeries> by_name;
    for (Save& save : std::exchange(found.run.saves, {})) {
      const bool compares = layout.code.reads_step && save.is_numbered();
      by_name[{!save.is_numbered(), compares ? "" : series_name_of(save.name)}].saves().push_back(
          std::move(save));
    }
    for (auto& one : by_name) sort_saves(found.series.emplace_back(std::move(one.second)).saves());
    if (!found.series.empty()) return;
  }
}

}  // namespace stage
