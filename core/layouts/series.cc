#include "core/layouts/series.h"

#include <algorithm>
#include <set>
#include <tuple>
#include <utility>

#include "core/layouts/contents.h"
#include "core/layouts/members.h"
#include "core/layouts/own_saves.h"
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
  FileRole role() const { return is_described() ? FileRole::kWeights : family.role(); }
  bool is_folders() const {
    return family.format() == FileFormat::kNone && layout->name != "torch";
  }
};

// The least is what a trainer resumes from, and gives its name to the whole save.
auto rank_of(const Head& head) {
  const std::string& full_name = head.family.example.finished;
  const std::string_view name = without_extension(full_name);
  const bool is_second_network =
      has_word(name, {"ema", "d", "disc", "discriminator", "critic", "adapter"});
  const bool is_index = full_name.ends_with(".json");
  return std::tuple(!head.family.is_numbered(), has_word(name, {"best"}), head.role(),
                    !head.is_described(), head.layout->code.is_model, !head.is_folders(), !is_index,
                    is_second_network, !has_word(name, {"checkpoint", "ckpt"}), !names_model(name),
                    words_in(name).size(), std::string_view(full_name),
                    std::string_view(head.family.training));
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
    const Save& typical = series.saves()[(series.saves().size() - 1) / 2];
    series.siblings.dated_by = file_that_dates(folder.inner(typical.name), typical.key);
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

// A file with an optimizer of its own can be resumed from by itself.
bool holds_optimizer(const Entries& folder, const Head& head) {
  const std::unique_ptr<Bytes> bytes =
      folder.view().open(folder.path_of(head.family.groups.front().names.front()));
  return bytes && has_optimizer_state(read_torch_pickle(*bytes).root);
}

// Whether the entries of `head` are further weights of the saves that `lead` has begun, as a
// discriminator's are. If not, they are another training, or were made from those saves.
bool is_part_of(const Entries& folder, const Head& head, const Head& lead,
                const SaveSeries& series) {
  const std::string& name = head.family.example.finished;
  const bool is_other_training =
      (!head.family.training.empty() && head.family.training != lead.family.training) ||
      words_in(name) == words_in(lead.family.example.finished);
  if (head.is_described() || is_other_training || has_word(name, {"best"}) ||
      !is_saved_regularly(head.family, series))
    return false;
  if (is_derived(head, lead)) {
    if (head.is_folders() && lead.is_folders()) return false;
  } else if (!ends_with_series(head.family, series) ||
             (!names_part(name) && holds_optimizer(folder, head))) {
    return false;
  }
  return is_saved_in_step(folder, head.family, "", series);
}

// Returns false if it belongs to none of the series that `leads` have begun.
bool add_to_a_series(const Entries& folder, const Head& head, const std::vector<const Head*>& leads,
                     FolderSaves& found) {
  // Files that are named like training state lead a series only where there are no weights.
  if (head.role() > leads.front()->role()) {
    found.others.push_back(head.family);
    return true;
  }
  for (std::size_t i = 0; i < leads.size(); ++i) {
    if (do_keys_compare(*leads[i], head)) {
      add_to_described(folder, head, *leads[i], found.series[i]);
      return true;
    }
    if (is_part_of(folder, head, *leads[i], found.series[i])) {
      add_members(head.family, "", !leads[i]->is_folders(), found.series[i]);
      return true;
    }
  }
  return false;
}

void add_numbered(const Entries& folder, const std::vector<Head>& heads, FolderSaves& found) {
  std::vector<const Head*> leads;
  for (const Head& head : heads) {
    if (!head.family.is_numbered()) return;
    if (!leads.empty() &&
        (add_to_a_series(folder, head, leads, found) || is_derived(head, *leads.front())))
      continue;
    leads.push_back(&head);
    found.series.push_back(series_of(folder, head));
    if (leads.size() > kSeriesMax) return found.series.clear();
  }
}

// "G_latest.pth" and "D_latest.pth" have the word in place of a key. Null if there is no such save.
Save* save_with_same_tag(const Head& head, FolderSaves& found) {
  const std::string& name = head.family.example.finished;
  if (head.is_described() || head.is_folders() || tag_in(name).empty()) return nullptr;
  for (SaveSeries& series : found.series) {
    Save& save = series.saves().front();
    if (!save.is_numbered() && save.layout == head.layout &&
        series.training == head.family.training && tag_in(save.name) == tag_in(name) &&
        (names_part(name) || head.role() != FileRole::kWeights))
      return &save;
  }
  return nullptr;
}

void add_unnumbered(const Entries& folder, const std::vector<Head>& heads, FolderSaves& found) {
  // Beside a series of folders, a "best.pt" is something that the user made.
  const bool leaves_out_files = found.has_numbered() && heads.front().is_folders();
  for (const Head& head : heads) {
    if (head.family.is_numbered()) continue;
    const bool is_shared_state = found.has_numbered() && head.role() != FileRole::kWeights;
    if (Save* save = save_with_same_tag(head, found)) {
      std::ranges::copy(head.family.groups.front().names, std::back_inserter(save->members));
    } else if (!head.is_folders() && (is_shared_state || leaves_out_files)) {
      found.others.push_back(head.family);
    } else {
      found.series.push_back(series_of(folder, head));
    }
  }
}

std::optional<std::string> ambiguity_among(const Entries& folder,
                                           const std::vector<SaveSeries>& all) {
  for (std::size_t i = 1; i < all.size(); ++i) {
    const bool differ_in_training = !all[i].training.empty() && !all[i - 1].training.empty() &&
                                    all[i].training != all[i - 1].training;
    if (all[i].is_numbered() || differ_in_training) {
      return all[i - 1].saves().back().name + " and " + all[i].saves().back().name +
             " are named differently, so their numbers may not compare";
    }
  }
  // Lightning adds "-v1" to a name that an earlier run has left.
  std::vector<std::string> lasts = folder.matching("last-v", ".ckpt");
  if (folder.has("last.ckpt")) lasts.emplace_back("last.ckpt");
  if (lasts.size() < 2) return std::nullopt;
  return lasts[0] + " and " + lasts[1] + " come from different runs";
}

// Notes the entries of `shape`, none of which is a save or a member of one so far.
void add_others(const Entries& folder, const Shape& shape, FolderSaves& found) {
  if (format_of(shape.example()) == FileFormat::kNone && !shape.parsed.back().may_have_key())
    std::ranges::copy(shape.names, std::back_inserter(found.plain_names));
  if (!found.series.empty())
    std::ranges::move(families_of(folder, shape), std::back_inserter(found.others));
}

void add_others_than_members(const Entries& folder, const std::vector<Shape>& shapes,
                             FolderSaves& found) {
  std::set<std::string> members;
  for (const SaveSeries& series : found.series) {
    for (const Save& save : series.saves())
      members.insert(save.members.begin(), save.members.end());
  }
  for (const Shape& shape : shapes) {
    const auto is_member = [&](const std::string& name) { return members.contains(name); };
    if (std::ranges::none_of(shape.names, is_member)) add_others(folder, shape, found);
  }
}

}  // namespace

FolderSaves find_series(const Entries& folder, const std::vector<Layout>& own_layouts,
                        const std::vector<Pointer>& pointers) {
  FolderSaves found;
  const std::vector<Shape> shapes = shapes_in(folder);
  for (const Layout& layout : own_layouts) {
    std::vector<Save> saves = saves_of_own_layout(folder, layout);
    if (saves.empty()) continue;
    found.series.push_back({Siblings{std::move(saves)}});
    add_others_than_members(folder, shapes, found);
    return found;
  }
  const std::vector<const Layout*> layouts = Recognizer(folder, shapes, pointers).layouts();
  std::vector<Head> heads;
  for (std::size_t i = 0; i < shapes.size(); ++i) {
    if (layouts[i] == nullptr) continue;
    for (Family& family : families_of(folder, shapes[i], layouts[i]))
      heads.push_back({std::move(family), layouts[i]});
  }
  std::ranges::sort(heads, {}, rank_of);
  const bool has_rival = !heads.empty() && heads.front().family.is_numbered();
  let_layouts_find(folder, shapes, has_rival ? heads.front().layout : nullptr, found);
  if (!found.series.empty()) {
    add_others_than_members(folder, shapes, found);
  } else {
    add_numbered(folder, heads, found);
    add_unnumbered(folder, heads, found);
    for (std::size_t i = 0; i < shapes.size(); ++i) {
      if (layouts[i] == nullptr) add_others(folder, shapes[i], found);
    }
  }
  found.run.ambiguity = ambiguity_among(folder, found.series);
  return found;
}

}  // namespace stage
