#include "core/layouts/series.h"

#include <algorithm>
#include <map>
#include <set>
#include <tuple>
#include <utility>

#include "core/layouts/members.h"
#include "core/layouts/names.h"
#include "core/layouts/recognition.h"
#include "core/layouts/save_files.h"

namespace stage {
namespace {

// A folder with more is a collection of models.
constexpr std::size_t kSeriesMax = 16;

// A family whose entries are saves.
struct Head {
  Family family;
  const Layout* layout;

  bool is_described() const {
    return layout->needs_signs() && layout->match(family.example.finished);
  }
  bool is_folders() const {
    return family.format() == FileFormat::kNone && layout->name != "torch";
  }
};

// The least is what a trainer resumes from, and gives its name to the whole save.
auto rank_of(const Head& head) {
  const std::string_view name = without_extension(head.family.example.finished);
  const int form = head.is_described()          ? 0
                   : head.layout->code.is_model ? 3
                   : head.is_folders()          ? 1
                                                : 2;
  return std::tuple(
      !head.family.is_numbered(), has_word(name, {"best"}),
      !head.is_described() && head.family.role() != FileRole::kWeights ? head.family.role()
                                                                       : FileRole::kWeights,
      form, !head.family.example.finished.ends_with(".json"),
      has_word(name, {"ema", "d", "disc", "discriminator", "critic", "adapter"}),
      !has_word(name, {"checkpoint", "ckpt"}), !names_model(name), words_in(name).size());
}

// "checkpoint-100-merged" and "best_epoch_3" are made from the saves, and are not another run's.
bool is_derived(const Head& other, const Head& lead) {
  const auto stem = [](const Head& head) {
    const ParsedName& name = head.family.example;
    return name.shape.substr(0, name.shape.size() - extension_of(name.finished).size());
  };
  const bool is_export = lead.layout->code.is_model != other.layout->code.is_model ||
                         lead.is_folders() != other.is_folders();
  const bool has_longer_name = stem(other).starts_with(stem(lead)) &&
                               other.family.training == lead.family.training &&
                               other.family.example.shape != lead.family.example.shape;
  return is_export || has_longer_name || has_word(other.family.example.finished, {"best", "ema"});
}

SaveSeries series_of(const Entries& folder, const Head& head) {
  SaveSeries series{.training = head.family.training};
  series.saves().reserve(head.family.groups.size());
  for (const Family::Group& group : head.family.groups) {
    Save& save = series.saves().emplace_back(
        head.layout->save_at(folder.path(), group.names.front(), group.key));
    if (group.names.size() > 1) save.members = group.names;
    save.label = head.family.label;
  }
  if (head.is_folders() && head.layout->markers.empty()) {
    const std::string& typical = series.saves()[(series.saves().size() - 1) / 2].name;
    series.siblings.dated_by =
        file_that_dates(folder.inner(typical), series.saves()[(series.saves().size() - 1) / 2].key);
  }
  return series;
}

// fairseq names some saves by their epoch alone, and others by their epoch and step.
void add_to_described(const Entries& folder, const Head& head, const Head& lead,
                      SaveSeries& series) {
  const auto count_epochs_as_such = [](std::vector<Save>& saves) {
    for (Save& save : saves) save.key = save.key.epoch ? save.key : Key{.epoch = save.key.step};
  };
  std::vector<Save> more = series_of(folder, head).saves();
  if (more.front().key.epoch && lead.family.counts_epochs) count_epochs_as_such(series.saves());
  if (series.saves().front().key.epoch && head.family.counts_epochs) count_epochs_as_such(more);
  std::ranges::move(more, std::back_inserter(series.saves()));
  sort_saves(series.saves());
}

bool do_keys_compare(const Head& a, const Head& b) {
  return a.is_described() && a.layout == b.layout && a.family.training == b.family.training &&
         (a.layout->code.reads_step ||
          series_name_of(a.family.example.finished) == series_name_of(b.family.example.finished));
}

void add_numbered(const Entries& folder, const std::vector<Head>& heads, FolderSaves& found) {
  std::vector<const Head*> leads;
  for (const Head& head : heads) {
    if (!head.family.is_numbered()) break;
    const auto takes_it = [&](std::size_t i) {
      const Head& lead = *leads[i];
      if (do_keys_compare(lead, head)) {
        add_to_described(folder, head, lead, found.series[i]);
        return true;
      }
      if (head.is_described() ||
          (!head.family.training.empty() && head.family.training != lead.family.training) ||
          (head.is_folders() && lead.is_folders() && is_derived(head, lead)) ||
          has_word(head.family.example.finished, {"best"}) ||
          !(is_derived(head, lead) || ends_with_series(head.family, found.series[i])) ||
          !is_saved_in_step(folder, head.family, "", found.series[i]))
        return false;
      add_members(head.family, "", !lead.is_folders(), found.series[i]);
      return true;
    };
    // Files that are named like training state lead a series only where there are no weights.
    if (!leads.empty() && !head.is_described() && head.family.role() != FileRole::kWeights &&
        leads.front()->family.example.shape != head.family.example.shape &&
        head.family.role() != leads.front()->family.role()) {
      found.others.push_back(head.family);
      continue;
    }
    bool is_taken = false;
    for (std::size_t i = 0; i < leads.size() && !is_taken; ++i) is_taken = takes_it(i);
    if (is_taken || (!leads.empty() && is_derived(head, *leads.front()))) continue;
    leads.push_back(&head);
    found.series.push_back(series_of(folder, head));
    if (leads.size() > kSeriesMax) return found.series.clear();
  }
}

void add_unnumbered(const Entries& folder, const std::vector<Head>& heads, FolderSaves& found) {
  // Beside a series of folders, a "best.pt" is something that the user made.
  const bool leaves_out_files =
      found.has_numbered() && heads.front().is_folders() && !heads.front().layout->code.reads_step;
  for (const Head& head : heads) {
    if (head.family.is_numbered()) continue;
    const bool is_shared_state = found.has_numbered() && !head.is_described() &&
                                 !head.is_folders() && head.family.role() != FileRole::kWeights;
    if (is_shared_state || (leaves_out_files && !head.is_folders())) {
      found.others.push_back(head.family);
    } else {
      found.series.push_back(series_of(folder, head));
    }
  }
}

// What the description names beside a save is part of it, even if the pattern fits that too.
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

// For a layout that finds its saves by itself. It wins over `rival` if it comes earlier.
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

std::optional<std::string> ambiguity_among(const std::vector<SaveSeries>& all) {
  for (std::size_t i = 1; i < all.size(); ++i) {
    const std::string& a = all[i - 1].saves().back().name;
    const std::string& b = all[i].saves().back().name;
    if (all[i].is_numbered() || (!all[i].training.empty() && !all[i - 1].training.empty() &&
                                 all[i].training != all[i - 1].training))
      return a + " and " + b + " are named differently, so their numbers may not compare";
    // Lightning adds "-v1" to a name that an earlier run has left.
    for (std::size_t j = 0; j < all.size(); ++j) {
      const std::string& other = all[j].saves().back().name;
      for (const auto& [one, two] : {std::pair(b, other), std::pair(other, b)}) {
        if (one.starts_with("last-v") && two == "last.ckpt")
          return one + " and " + two + " come from different runs";
      }
    }
  }
  return std::nullopt;
}

}  // namespace

FolderSaves find_series(const Entries& folder, const std::vector<Layout>& own_layouts,
                        const std::vector<Pointer>& pointers) {
  FolderSaves found;
  for (const Layout& layout : own_layouts) {
    std::vector<Save> saves = saves_of_own_layout(folder, layout);
    if (saves.empty()) continue;
    found.series.push_back({{std::move(saves)}});
    break;
  }
  const std::vector<Shape> shapes = shapes_in(folder);
  const std::vector<const Layout*> layouts = found.series.empty()
                                                 ? Recognizer(folder, shapes, pointers).layouts()
                                                 : std::vector<const Layout*>(shapes.size());
  std::vector<Head> heads;
  for (std::size_t i = 0; i < shapes.size(); ++i) {
    if (layouts[i] == nullptr) continue;
    for (Family& family : families_of(folder, shapes[i], layouts[i]))
      heads.push_back({std::move(family), layouts[i]});
  }
  std::ranges::stable_sort(heads, {}, rank_of);
  const bool has_rival = !heads.empty() && heads.front().family.is_numbered();
  if (found.series.empty())
    let_layouts_find(folder, shapes, has_rival ? heads.front().layout : nullptr, found);
  const bool has_own_members = !found.series.empty();
  if (!has_own_members) {
    add_numbered(folder, heads, found);
    add_unnumbered(folder, heads, found);
  }
  found.run.ambiguity = ambiguity_among(found.series);

  std::set<std::string> members;
  for (std::size_t i = 0; has_own_members && i < found.series.size(); ++i) {
    for (const Save& save : found.series[i].saves())
      members.insert(save.members.begin(), save.members.end());
  }
  for (std::size_t i = 0; i < shapes.size(); ++i) {
    const auto is_member = [&](const std::string& name) { return members.contains(name); };
    if ((layouts[i] != nullptr && !has_own_members) ||
        std::ranges::any_of(shapes[i].names, is_member))
      continue;
    if (format_of(shapes[i].example()) == FileFormat::kNone &&
        !shapes[i].parsed.back().may_have_key())
      std::ranges::copy(shapes[i].names, std::back_inserter(found.plain_names));
    if (!found.series.empty())
      std::ranges::move(families_of(folder, shapes[i]), std::back_inserter(found.others));
  }
  return found;
}

}  // namespace stage
