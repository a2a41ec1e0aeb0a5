#include "core/layouts/series.h"

#include <algorithm>
#include <map>
#include <set>
#include <tuple>
#include <utility>

#include "core/layouts/contents.h"
#include "core/layouts/members.h"
#include "core/layouts/recognition.h"
#include "core/layouts/save_files.h"

namespace stage {
namespace {

// A folder with more series than this is a collection of models.
constexpr std::size_t kSeriesMax = 16;

// A family whose entries a layout has recognised as checkpoints. It may begin a series, whose lead
// it then is, or add members to another family's series.
struct Recognized {
  Family family;
  const Layout* layout;

  // Whether the layout's own pattern and signs vouch for these names, and not only the general
  // rule.
  bool is_described() const {
    return layout->needs_signs() && layout->match(family.example.finished);
  }
  FileRole role() const { return is_described() ? FileRole::kWeights : family.role(); }
  bool is_folders() const {
    return family.format() == FileFormat::kNone && layout->name != "torch";
  }
};

// Ranks the families. The lowest is what a trainer resumes from, and names the whole checkpoint.
auto rank_of(const Recognized& one) {
  const std::string& full_name = one.family.example.finished;
  const std::string_view name = without_extension(full_name);
  const bool is_second_network =
      has_word(name, {"ema", "d", "disc", "discriminator", "critic", "adapter"});
  const bool is_index = full_name.ends_with(".json");
  return std::tuple(!one.family.is_numbered(), has_word(name, {"best"}), one.role(),
                    !one.is_described(), one.layout->code.is_model, !one.is_folders(), !is_index,
                    is_second_network, !has_word(name, {"checkpoint", "ckpt"}), !names_model(name),
                    words_in(name).size(), std::string_view(full_name),
                    std::string_view(one.family.training));
}

// Whether `other` was made from the lead's checkpoints, as "checkpoint-100-merged" and
// "best_epoch_3" are. It is then not another run.
bool is_derived(const Recognized& other, const Recognized& lead) {
  const auto stem = [](const Recognized& one) {
    const ParsedName& name = one.family.example;
    return name.shape.substr(0, name.shape.size() - extension_of(name.finished).size());
  };
  const bool is_export = lead.layout->code.is_model != other.layout->code.is_model ||
                         lead.is_folders() != other.is_folders();
  const bool has_longer_name = stem(other).starts_with(stem(lead)) &&
                               other.family.training == lead.family.training &&
                               other.family.example.shape != lead.family.example.shape;
  return is_export || has_longer_name || has_word(other.family.example.finished, {"best", "ema"});
}

CheckpointSeries series_of(const Entries& folder, const Recognized& one) {
  CheckpointSeries series{.training = one.family.training};
  series.checkpoints().reserve(one.family.groups.size());
  for (const Family::Group& group : one.family.groups) {
    FoundCheckpoint& checkpoint = series.checkpoints().emplace_back(
        one.layout->checkpoint_at(folder.path(), group.names.front(), group.key));
    if (group.names.size() > 1) checkpoint.members = group.names;
    checkpoint.label = one.family.label;
  }
  if (one.is_folders() && one.layout->markers.empty()) {
    const FoundCheckpoint& typical = series.checkpoints()[(series.checkpoints().size() - 1) / 2];
    series.siblings.dated_by = choose_dating_file(folder.inner(typical.name), typical.key);
  }
  return series;
}

// Merges a family into a series of the same layout. fairseq names some checkpoints by their epoch
// alone and others by epoch and step, so a lone count may have to become an epoch.
void add_to_described(const Entries& folder, const Recognized& one, const Recognized& lead,
                      CheckpointSeries& series) {
  const auto count_epochs_as_such = [](std::vector<FoundCheckpoint>& checkpoints) {
    for (FoundCheckpoint& checkpoint : checkpoints)
      checkpoint.key = checkpoint.key.epoch ? checkpoint.key : Key{.epoch = checkpoint.key.step};
  };
  std::vector<FoundCheckpoint> more = series_of(folder, one).checkpoints();
  if (more.front().key.epoch && lead.family.counts_epochs)
    count_epochs_as_such(series.checkpoints());
  if (series.checkpoints().front().key.epoch && one.family.counts_epochs)
    count_epochs_as_such(more);
  std::ranges::move(more, std::back_inserter(series.checkpoints()));
  sort_checkpoints(series.checkpoints());
}

bool do_keys_compare(const Recognized& a, const Recognized& b) {
  return a.is_described() && a.layout == b.layout && a.family.training == b.family.training &&
         (a.layout->code.reads_step ||
          series_name_of(a.family.example.finished) == series_name_of(b.family.example.finished));
}

// Whether `family` holds further weights of the checkpoints that `lead` has begun, as a
// discriminator's files do. A file with an optimizer of its own can be resumed alone, and is
// another training's.
bool is_part_of(const Entries& folder, const Recognized& one, const Recognized& lead,
                const CheckpointSeries& series) {
  const std::string& name = one.family.example.finished;
  const bool is_other_training =
      (!one.family.training.empty() && one.family.training != lead.family.training) ||
      words_in(name) == words_in(lead.family.example.finished);
  if (one.is_described() || is_other_training || has_word(name, {"best"}) ||
      !is_saved_regularly(one.family, series))
    return false;
  if (is_derived(one, lead)) {
    if (one.is_folders() && lead.is_folders()) return false;
  } else if (!ends_with_series(one.family, series) ||
             (!has_network_word(name) &&
              has_optimizer_state(folder.torch_state(one.family.groups.front().names.front())))) {
    return false;
  }
  return is_saved_with_series(folder, one.family, "", series);
}

// Adds the family to one of the series that `leads` have begun. Returns false if it fits none.
bool add_to_a_series(const Entries& folder, const Recognized& one,
                     const std::vector<const Recognized*>& leads, FolderSeries& found) {
  // Files that are named like training state lead a series only where there are no weights.
  if (one.role() > leads.front()->role()) {
    found.others.push_back(one.family);
    return true;
  }
  for (std::size_t i = 0; i < leads.size(); ++i) {
    if (do_keys_compare(*leads[i], one)) {
      add_to_described(folder, one, *leads[i], found.series[i]);
      return true;
    }
    if (is_part_of(folder, one, *leads[i], found.series[i])) {
      add_members(one.family, "", !leads[i]->is_folders(), found.series[i]);
      return true;
    }
  }
  return false;
}

// Makes a series of each numbered family, unless it belongs to an earlier family's series.
void add_numbered(const Entries& folder, const std::vector<Recognized>& recognized,
                  FolderSeries& found) {
  std::vector<const Recognized*> leads;
  for (const Recognized& one : recognized) {
    if (!one.family.is_numbered()) return;
    if (!leads.empty() &&
        (add_to_a_series(folder, one, leads, found) || is_derived(one, *leads.front())))
      continue;
    leads.push_back(&one);
    found.series.push_back(series_of(folder, one));
    if (leads.size() > kSeriesMax) return found.series.clear();
  }
}

// "G_latest.pth" and "D_latest.pth" have a word in place of a key. Returns the checkpoint found so
// far that has the same word, or null.
FoundCheckpoint* checkpoint_with_same_word(const Recognized& one, FolderSeries& found) {
  const std::string& name = one.family.example.finished;
  if (one.is_described() || one.is_folders() || key_words_in(name).empty()) return nullptr;
  for (CheckpointSeries& series : found.series) {
    FoundCheckpoint& checkpoint = series.checkpoints().front();
    if (!checkpoint.is_numbered() && checkpoint.layout == one.layout &&
        series.training == one.family.training &&
        key_words_in(checkpoint.name) == key_words_in(name) &&
        (has_network_word(name) || one.role() != FileRole::kWeights))
      return &checkpoint;
  }
  return nullptr;
}

// Does the same for families without a key, such as "last.pt". Each is a series of one.
void add_unnumbered(const Entries& folder, const std::vector<Recognized>& recognized,
                    FolderSeries& found) {
  // Beside a series of folders, a "best.pt" is something that the user made.
  const bool leaves_out_files = found.has_numbered() && recognized.front().is_folders();
  for (const Recognized& one : recognized) {
    if (one.family.is_numbered()) continue;
    const bool is_shared_state = found.has_numbered() && one.role() != FileRole::kWeights;
    if (FoundCheckpoint* checkpoint = checkpoint_with_same_word(one, found)) {
      std::ranges::copy(one.family.groups.front().names, std::back_inserter(checkpoint->members));
    } else if (!one.is_folders() && (is_shared_state || leaves_out_files)) {
      found.others.push_back(one.family);
    } else {
      found.series.push_back(series_of(folder, one));
    }
  }
}

// Returns a message if the series seem to come from more than one run.
std::optional<std::string> ambiguity_among(const Entries& folder,
                                           const std::vector<CheckpointSeries>& all) {
  for (std::size_t i = 1; i < all.size(); ++i) {
    const bool differ_in_training = !all[i].training.empty() && !all[i - 1].training.empty() &&
                                    all[i].training != all[i - 1].training;
    if (all[i].is_numbered() || differ_in_training) {
      return all[i - 1].checkpoints().back().name + " and " + all[i].checkpoints().back().name +
             " are named differently, so their numbers may not compare";
    }
  }
  // Lightning adds "-v1" to a name that an earlier run has left.
  std::vector<std::string> lasts = folder.matching("last-v", ".ckpt");
  if (folder.has("last.ckpt")) lasts.emplace_back("last.ckpt");
  if (lasts.size() < 2) return std::nullopt;
  return lasts[0] + " and " + lasts[1] + " come from different runs";
}

// Notes the entries of `shape`, none of which is a checkpoint or a member so far.
void add_others(const Entries& folder, const Shape& shape, FolderSeries& found) {
  if (format_of(shape.example()) == FileFormat::kNone && !shape.parsed.back().may_have_key())
    std::ranges::copy(shape.names, std::back_inserter(found.plain_names));
  if (!found.series.empty())
    std::ranges::move(families_of(folder, shape), std::back_inserter(found.others));
}

void add_non_members(const Entries& folder, const std::vector<Shape>& shapes, FolderSeries& found) {
  std::set<std::string> members;
  for (const CheckpointSeries& series : found.series) {
    for (const FoundCheckpoint& checkpoint : series.checkpoints())
      members.insert(checkpoint.members.begin(), checkpoint.members.end());
  }
  for (const Shape& shape : shapes) {
    const auto is_member = [&](const std::string& name) { return members.contains(name); };
    if (std::ranges::none_of(shape.names, is_member)) add_others(folder, shape, found);
  }
}

// Finds the checkpoints of one of the user's layouts. A file that the description names beside a
// checkpoint is a member of it, even if the pattern fits that file too.
std::vector<FoundCheckpoint> find_by_user_layout(const Entries& folder, const Layout& layout) {
  std::vector<std::string> paths = layout.required;
  for (const auto* more :
       {&layout.optimizer, &layout.markers, &layout.optional, &layout.unfinished})
    paths.insert(paths.end(), more->begin(), more->end());
  paths.push_back(layout.step_file);
  std::erase_if(paths, [](const std::string& path) { return !path.starts_with("../"); });
  std::vector<FoundCheckpoint> checkpoints;
  std::set<std::string> companions;
  for (const std::string& name : folder.names()) {
    const std::optional<PatternMatch> match = layout.match(name);
    if (!match) continue;
    FoundCheckpoint& checkpoint =
        checkpoints.emplace_back(layout.checkpoint_at(folder.path(), name, match->key()));
    for (const std::string& path : paths) {
      const std::string beside = layout.path_for(path, checkpoint);
      if (!folder.has(beside) || std::ranges::count(checkpoint.members, beside) > 0) continue;
      checkpoint.members.push_back(beside);
      companions.insert(beside);
    }
  }
  std::erase_if(checkpoints, [&](const FoundCheckpoint& checkpoint) {
    return companions.contains(checkpoint.name);
  });
  sort_checkpoints(checkpoints);
  const auto shows_signs = [&](std::size_t i) {
    const Entries own = folder.inner(checkpoints[i].name);
    return layout.has_signs(own, folder) || layout.has_signature(own, folder) ||
           layout.may_have_begun(own);
  };
  const bool is_shown = checkpoints.empty() ||
                        (!layout.needs_signs() && layout.signature.empty()) || shows_signs(0) ||
                        shows_signs(checkpoints.size() / 2) || shows_signs(checkpoints.size() - 1);
  return is_shown ? checkpoints : std::vector<FoundCheckpoint>();
}

// Adds the checkpoints of the first built-in layout whose check has a `find` that finds any.
// `rival` has claimed entries already, so only the layouts before it are asked.
void find_by_checks(const Entries& folder, const std::vector<Shape>& shapes, const Layout* rival,
                    FolderSeries& found) {
  for (const Layout& layout : built_in_layouts()) {
    if (&layout == rival) return;
    const auto fits = [&](const Shape& shape) { return layout.match(shape.example()).has_value(); };
    if (layout.code.find == nullptr || std::ranges::none_of(shapes, fits)) continue;
    layout.code.find(folder, layout, found.scan);
    std::map<std::pair<bool, std::string>, CheckpointSeries> by_name;
    for (FoundCheckpoint& checkpoint : std::exchange(found.scan.saves, {})) {
      const bool compares = layout.code.reads_step && checkpoint.is_numbered();
      by_name[{!checkpoint.is_numbered(), compares ? "" : series_name_of(checkpoint.name)}]
          .checkpoints()
          .push_back(std::move(checkpoint));
    }
    for (auto& one : by_name)
      sort_checkpoints(found.series.emplace_back(std::move(one.second)).checkpoints());
    if (!found.series.empty()) return;
  }
}

}  // namespace

FolderSeries find_series(const Entries& folder, const std::vector<Layout>& user_layouts,
                         const std::vector<Pointer>& pointers) {
  FolderSeries found;
  const std::vector<Shape> shapes = shapes_in(folder);
  for (const Layout& layout : user_layouts) {
    std::vector<FoundCheckpoint> checkpoints = find_by_user_layout(folder, layout);
    if (checkpoints.empty()) continue;
    found.series.push_back({Siblings{std::move(checkpoints)}});
    add_non_members(folder, shapes, found);
    return found;
  }
  const std::vector<const Layout*> layouts = recognize_layouts(folder, shapes, pointers);
  std::vector<Recognized> recognized;
  for (std::size_t i = 0; i < shapes.size(); ++i) {
    if (layouts[i] == nullptr) continue;
    for (Family& family : families_of(folder, shapes[i], layouts[i]))
      recognized.push_back({std::move(family), layouts[i]});
  }
  std::ranges::sort(recognized, {}, rank_of);
  const bool has_rival = !recognized.empty() && recognized.front().family.is_numbered();
  find_by_checks(folder, shapes, has_rival ? recognized.front().layout : nullptr, found);
  if (!found.series.empty()) {
    add_non_members(folder, shapes, found);
  } else {
    add_numbered(folder, recognized, found);
    add_unnumbered(folder, recognized, found);
    for (std::size_t i = 0; i < shapes.size(); ++i) {
      if (layouts[i] == nullptr) add_others(folder, shapes[i], found);
    }
  }
  found.scan.ambiguity = ambiguity_among(folder, found.series);
  return found;
}

}  // namespace stage
