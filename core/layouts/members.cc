#include "core/layouts/members.h"

#include <algorithm>
#include <array>
#include <ranges>

namespace stage {
namespace {

constexpr std::size_t kKilledSavesMax = 2;
// With a single save, there is no interval between saves to measure by.
constexpr std::chrono::minutes kOneSave{10};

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

// Whether a family that is neither a save nor training state may be something that a loader reads.
bool may_be_side_files(const Family& family, const SaveSeries& series) {
  const std::string& name = family.example.finished;
  if (names_results(name) || !is_saved_regularly(family, series)) return false;
  if (family.format() == FileFormat::kWeights)
    return !has_word(name, {"best", "merged"}) &&
           (names_part(name) || ends_with_series(family, series));
  if (family.format() == FileFormat::kArrays && !is_one_of(extension_of(name), {".tar", ".zip"}))
    return names_model(name) || has_word(name, {"buffer", "replay"});
  return family.format() == FileFormat::kSide;
}

}  // namespace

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

void add_unnumbered_state(const std::vector<std::string>& paths, FolderSaves& found) {
  for (SaveSeries& series : found.series) {
    Save& first = series.saves().front();
    const std::string tag = tag_in(name_of(paths.front()));
    const bool has_its_tag = !series.is_numbered() && !tag.empty() && tag == tag_in(first.name);
    if (!has_its_tag &&
        (has_word(paths.front(), {"best", "final"}) || has_word(first.name, {"best", "final"})))
      continue;
    std::vector<std::string>& list = has_its_tag ? first.members : series.siblings.shared_state;
    list.insert(list.end(), paths.begin(), paths.end());
  }
}

void add_state_or_side_files(const Entries& folder, const Family& family,
                             const std::string& subfolder, bool is_sure, FolderSaves& found) {
  const std::string& name = family.example.finished;
  const bool is_state = role_of(join(subfolder, name)) != FileRole::kWeights;
  if (!family.is_numbered()) {
    if (is_state && may_hold_tensors(name) && subfolder.empty())
      add_unnumbered_state(family.groups.front().names, found);
    return;
  }
  SaveSeries* series = series_for(family, found);
  if (series == nullptr || (!is_state && !may_be_side_files(family, *series))) return;
  // Training state is useless without its weights, so in its own place it needs no more evidence.
  if (!(is_state && is_sure) && !is_saved_in_step(folder, family, subfolder, *series)) return;
  const bool are_files = may_hold_tensors(name) && may_hold_tensors(series->saves().front().name);
  add_members(family, subfolder, is_state && are_files && subfolder.empty(), *series);
}

bool is_saved_regularly(const Family& family, const SaveSeries& series) {
  const std::string& name = family.example.finished;
  const bool extends_a_name = name.starts_with(without_extension(series.saves().front().name));
  return family.groups.size() > 1 || series.saves().size() == 1 || names_part(name) ||
         family.format() == FileFormat::kSide || (series.saves().size() == 2 && !extends_a_name);
}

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

void add_members_beside(const Entries& folder, FolderSaves& found) {
  for (const Family& family : found.others)
    add_state_or_side_files(folder, family, "", true, found);
}

}  // namespace stage
