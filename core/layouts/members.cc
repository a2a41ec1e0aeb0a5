#include "core/layouts/members.h"

#include <algorithm>
#include <map>
#include <ranges>

#include "core/layouts/save_files.h"

namespace stage {
namespace {

constexpr std::size_t kOtherFoldersMax = 32;
constexpr std::size_t kRankFoldersMax = 8192;
constexpr std::size_t kKilledSavesMax = 2;
// With a single save, there is no interval between saves to measure by.
constexpr std::chrono::minutes kOneSave{10};

bool has_only_words(std::string_view name, Words words) {
  const std::vector<std::string> all = words_in(name);
  return !all.empty() &&
         std::ranges::all_of(all, [&](const auto& word) { return is_one_of(word, words); });
}

bool is_rank_folder(const std::string& name) {
  if (name.find("rank") == name.npos || format_of(name) != FileFormat::kNone) return false;
  const ParsedName parsed = parse_name(name);
  return parsed.has(NumberKind::kPart) && !parsed.may_have_key() &&
         has_only_words(name, {"rank", "mp", "tp", "pp", "dp", "ep", "global", "local"});
}

bool is_weights_folder(const std::string& name) {
  return has_only_words(name, {"model", "models", "weights", "net", "nets", "networks", "ema"}) &&
         !parse_name(name).may_have_key() && format_of(name) == FileFormat::kNone;
}

bool is_state_folder(const std::string& name) {
  return format_of(name) == FileFormat::kNone && role_of(name) != FileRole::kWeights &&
         !parse_name(name).may_have_key();
}

// The one with this key. A name that has only a step finds a save that has an epoch too.
template <typename Saves>
auto* save_with(Saves& saves, const Key& key) {
  auto same = std::ranges::equal_range(saves, key, {}, &Save::key);
  if (same.empty() && key.epoch.has_value() != saves.front().key.epoch.has_value()) {
    const auto has_step = [&](const Save& save) { return save.key.step == key.step; };
    const auto found = std::ranges::find_if(saves, has_step);
    if (found != saves.end() && std::none_of(found + 1, saves.end(), has_step)) return &*found;
  }
  return same.empty() ? nullptr : &same.front();
}

// The series that a family's entries may belong to, or null.
SaveSeries* series_for(const Family& family, FolderSaves& found) {
  SaveSeries* match = nullptr;
  for (SaveSeries& series : found.series) {
    if (!series.is_numbered() || (!family.training.empty() && family.training != series.training))
      continue;
    if (match != nullptr) return nullptr;
    match = &series;
  }
  return match;
}

// "optimizer_last.pt" belongs to "model_last.pt", and "optimizer.pt" to whichever is the newest.
void add_unnumbered_state(const std::vector<std::string>& paths, FolderSaves& found) {
  const auto tag_of = [](const std::string& name) {
    std::vector<std::string> words = words_in(name);
    std::erase_if(words, [](const auto& word) {
      return !is_one_of(word, {"last", "latest", "best", "final"});
    });
    return words;
  };
  for (SaveSeries& series : found.series) {
    Save& first = series.saves().front();
    const std::vector<std::string> tag = tag_of(name_of(paths.front()));
    const bool has_its_tag = !series.is_numbered() && !tag.empty() && tag == tag_of(first.name);
    if (!has_its_tag &&
        (has_word(paths.front(), {"best", "final"}) || has_word(first.name, {"best", "final"})))
      continue;
    std::vector<std::string>& list = has_its_tag ? first.members : series.siblings.shared_state;
    list.insert(list.end(), paths.begin(), paths.end());
  }
}

void add_state_or_side_files(const Entries& folder, const Family& family,
                             const std::string& subfolder, FolderSaves& found) {
  const std::string& name = family.example.finished;
  const bool is_state = role_of(join(subfolder, name)) != FileRole::kWeights;
  if (!family.is_numbered()) {
    if (is_state && may_hold_tensors(name) && subfolder.empty())
      add_unnumbered_state(family.groups.front().names, found);
    return;
  }
  SaveSeries* series = series_for(family, found);
  if (series == nullptr || (names_results(name) && !is_state)) return;
  const bool is_side_file =
      family.format() == FileFormat::kSide ||
      (family.format() == FileFormat::kWeights && !has_word(name, {"best", "merged"}) &&
       (has_word(name, {"ema"}) || ends_with_series(family, *series))) ||
      (family.format() == FileFormat::kArrays && !is_one_of(extension_of(name), {".tar", ".zip"}) &&
       (names_model(name) || has_word(name, {"buffer", "replay"})));
  // Training state beside the weights needs no more evidence, since it is useless without them.
  if ((is_state && (subfolder.empty() || is_state_folder(subfolder))) ||
      ((is_state || is_side_file) && is_saved_in_step(folder, family, subfolder, *series))) {
    const bool are_files = may_hold_tensors(name) && may_hold_tensors(series->saves().front().name);
    add_members(family, subfolder, is_state && are_files && subfolder.empty(), *series);
  }
}

// Each rank's folder has the same names, but for the rank.
void add_from_rank_folder(const Entries& folder, const std::string& subfolder, FolderSaves& found) {
  const auto without_ranks = [](const std::string& name) {
    const ParsedName parsed = parse_name(name);
    std::string text = parsed.shape;
    for (const NameNumber& number : parsed.numbers) {
      if (number.kind != NumberKind::kPart) text.append(parsed.text_of(number)).append(" ");
    }
    return text;
  };
  std::map<std::string, Save*> by_name;
  for (SaveSeries& series : found.series) {
    series.siblings.rank_folders.push_back(subfolder);
    for (Save& save : series.saves()) {
      if (parent_of(save.entry) == subfolder) return;
      by_name.emplace(without_ranks(save.name), &save);
    }
  }
  const Entries inner = folder.inner(subfolder);
  for (const Shape& shape : shapes_in(inner)) {
    for (Family& family : families_of(inner, shape)) {
      for (Family::Group& group : family.groups) {
        std::erase_if(group.names, [&](const std::string& name) {
          const auto same = by_name.find(without_ranks(name));
          if (same != by_name.end()) same->second->members.push_back(join(subfolder, name));
          return same != by_name.end();
        });
      }
      SaveSeries* series = family.is_numbered() ? series_for(family, found) : nullptr;
      if (series != nullptr && !names_results(shape.example()))
        add_members(family, subfolder, false, *series);
    }
  }
}

// A subfolder with weights of its own is another run, or the user's own copy, unless its name says
// that it holds a part.
void add_from_subfolder(const Entries& folder, const std::string& subfolder, FolderSaves& found) {
  const Entries inner = folder.inner(subfolder);
  std::vector<Family> families;
  for (const Shape& shape : shapes_in(inner)) {
    if (is_state_folder(subfolder) && !shape.parsed.back().may_have_key() &&
        may_hold_tensors(shape.example()))
      return add_unnumbered_state({subfolder}, found);
    if (shape.parsed.back().may_have_key() && families.size() < kOtherFoldersMax)
      std::ranges::move(families_of(inner, shape), std::back_inserter(families));
  }
  const auto holds = [&](const Family& family, bool wants_weights) {
    const std::string path = join(subfolder, family.groups.back().names.front());
    return std::ranges::any_of(files_under(folder, {path}, 64), [&](const std::string& file) {
      return may_hold_tensors(file) && (role_of(file) == FileRole::kWeights) == wants_weights;
    });
  };
  const bool has_weights =
      std::ranges::any_of(families, [&](const Family& one) { return holds(one, true); });
  if (has_weights && !is_weights_folder(subfolder)) return;
  for (const Family& family : families) {
    SaveSeries* series = family.is_numbered() ? series_for(family, found) : nullptr;
    if (series == nullptr) continue;
    const bool is_namesake = family.example.shape == parse_name(series->saves().back().name).shape;
    if (has_weights ? is_saved_in_step(folder, family, subfolder, *series)
                    : is_namesake && holds(family, false)) {
      add_members(family, subfolder, false, *series);
    } else if (!has_weights &&
               (family.format() != FileFormat::kSide || is_state_folder(subfolder))) {
      add_state_or_side_files(folder, family, subfolder, found);
    }
  }
}

}  // namespace

void sort_saves(std::vector<Save>& saves) {
  const auto order = [](const Save& save) { return std::tie(save.key, save.name); };
  if (!std::ranges::is_sorted(saves, {}, order)) std::ranges::sort(saves, {}, order);
}

bool ends_with_series(const Family& family, const SaveSeries& series) {
  const auto is_among_last = [](const auto& all, const Key& key) {
    return std::ranges::count(all | std::views::reverse | std::views::take(kKilledSavesMax + 1),
                              key.step, [](const auto& one) { return one.key.step; }) > 0;
  };
  return is_among_last(series.saves(), family.groups.back().key) ||
         is_among_last(family.groups, series.saves().back().key);
}

bool is_saved_in_step(const Entries& folder, const Family& family, const std::string& subfolder,
                      const SaveSeries& series) {
  const std::vector<Save>& saves = series.saves();
  std::vector<std::pair<const Family::Group*, const Save*>> pairs;
  for (const Family::Group& group : family.groups) {
    if (const Save* save = save_with(saves, group.key)) pairs.emplace_back(&group, save);
  }
  if (pairs.empty()) return false;
  const auto time_of = [&](const std::string& path) {
    return folder.view().facts(folder.path_of(path)).value_or(FileFacts()).modified;
  };
  return std::ranges::all_of(
      std::array{pairs.front(), pairs[pairs.size() / 2]}, [&](const auto& pair) {
        const Time own = time_of(join(subfolder, pair.first->names.front()));
        const Time saved = time_of(pair.second->entry);
        const Save* next = pair.second == &saves.front() ? pair.second + 1 : pair.second - 1;
        const Time::duration interval =
            saves.size() > 1 ? std::chrono::abs(time_of(next->entry) - saved) : 2 * kOneSave;
        return !is_later(std::max(own, saved), std::min(own, saved) + interval / 2);
      });
}

void add_members(const Family& family, const std::string& subfolder, bool adds_saves,
                 SaveSeries& series) {
  std::vector<Save> added;
  for (const Family::Group& group : family.groups) {
    Save* save = save_with(series.saves(), group.key);
    // Where a single name has several numbers, nothing has told which of them is the key.
    for (const NameNumber& number : family.example.numbers) {
      if (save == nullptr && family.groups.size() == 1 && family.label == Label::kNone &&
          number.may_be_key())
        save = save_with(series.saves(), {.step = number.value});
    }
    if (save == nullptr && (!adds_saves || group.names.empty())) continue;
    if (save == nullptr) {
      const Save& like = series.saves().front();
      save = &added.emplace_back(like.layout->save_at(like.folder, group.names.front(), group.key));
      save->label = like.label;
      save->members.clear();
    }
    for (const std::string& name : group.names) save->members.push_back(join(subfolder, name));
  }
  std::ranges::move(added, std::back_inserter(series.saves()));
  sort_saves(series.saves());
}

void add_members_below(const Entries& folder, FolderSaves& found) {
  const std::string home = parent_of(found.series.front().saves().front().entry);
  std::vector<std::string> subfolders;
  std::size_t ranks = 0;
  for (const std::string& name : found.plain_names) {
    if (is_rank_folder(name) && ++ranks <= kRankFoldersMax) {
      if (folder.has_folder(name)) add_from_rank_folder(folder, name, found);
    } else if (name != home && !names_results(name) && subfolders.size() < kOtherFoldersMax) {
      subfolders.push_back(name);
    }
  }
  for (const std::string& name : subfolders) add_from_subfolder(folder, name, found);
}

void add_members_beside(const Entries& folder, FolderSaves& found) {
  for (const Family& family : found.others) add_state_or_side_files(folder, family, "", found);
}

std::vector<std::string> folders_of_weights(const Entries& folder) {
  std::vector<std::string> ranks;
  std::vector<std::string> weights;
  bool has_state = false;
  for (const std::string& name : folder.names()) {
    if (format_of(name) != FileFormat::kNone) continue;
    if (is_rank_folder(name)) ranks.push_back(name);
    if (is_weights_folder(name) && name != "ema") weights.push_back(name);
    has_state = has_state || is_state_folder(name);
  }
  if (ranks.empty()) return has_state ? weights : std::vector<std::string>();
  ranks.resize(std::min<std::size_t>(ranks.size(), 2));
  return ranks;
}

bool may_be_part_of_run(const std::string& name) {
  return is_rank_folder(name) || is_weights_folder(name) || is_state_folder(name);
}

}  // namespace stage
