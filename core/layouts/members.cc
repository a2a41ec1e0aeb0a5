#include "core/layouts/members.h"

#include <algorithm>
#include <array>
#include <ranges>

namespace stage {
namespace {

constexpr std::size_t kKilledSavesMax = 2;
// How long a save may take, if a run has no second checkpoint to show the interval between saves.
constexpr std::chrono::minutes kOneSave{10};

// Returns the checkpoint with this key, or null. A key with only a step also finds the one
// checkpoint that has this step and an epoch.
template <typename Saves>
auto* checkpoint_with(Saves& checkpoints, const Key& key) {
  auto same = std::ranges::equal_range(checkpoints, key, {}, &FoundCheckpoint::key);
  if (same.empty() && key.epoch.has_value() != checkpoints.front().key.epoch.has_value()) {
    const auto has_step = [&](const FoundCheckpoint& checkpoint) {
      return checkpoint.key.step == key.step;
    };
    const auto found = std::ranges::find_if(checkpoints, has_step);
    if (found != checkpoints.end() && std::none_of(found + 1, checkpoints.end(), has_step))
      return &*found;
  }
  return same.empty() ? nullptr : &same.front();
}

// Whether a loader may read a family that is neither the checkpoints' entries nor training state.
bool may_be_side_files(const Family& family, const CheckpointSeries& series) {
  const std::string& name = family.example.finished;
  if (names_results(name) || !is_saved_regularly(family, series)) return false;
  if (family.format() == FileFormat::kWeights)
    return !has_word(name, {"best", "merged"}) &&
           (has_network_word(name) || ends_with_series(family, series));
  if (family.format() == FileFormat::kArrays && !is_one_of(extension_of(name), {".tar", ".zip"}))
    return names_model(name) || has_word(name, {"buffer", "replay"});
  return family.format() == FileFormat::kSide;
}

}  // namespace

CheckpointSeries* series_for(const Family& family, FolderSeries& found) {
  CheckpointSeries* match = nullptr;
  for (CheckpointSeries& series : found.series) {
    if (!series.is_numbered() || (!family.training.empty() && family.training != series.training))
      continue;
    if (match != nullptr) return nullptr;
    match = &series;
  }
  return match;
}

void add_unnumbered_state(const std::vector<std::string>& paths, FolderSeries& found) {
  for (CheckpointSeries& series : found.series) {
    FoundCheckpoint& first = series.checkpoints().front();
    const std::string tag = key_words_in(name_of(paths.front()));
    const bool has_its_word =
        !series.is_numbered() && !tag.empty() && tag == key_words_in(first.name);
    if (!has_its_word &&
        (has_word(paths.front(), {"best", "final"}) || has_word(first.name, {"best", "final"})))
      continue;
    std::vector<std::string>& list = has_its_word ? first.members : series.siblings.shared_state;
    list.insert(list.end(), paths.begin(), paths.end());
  }
}

void add_state_or_side_files(const Entries& folder, const Family& family,
                             const std::string& subfolder, bool is_sure, FolderSeries& found) {
  const std::string& name = family.example.finished;
  const bool is_state = role_of(join(subfolder, name)) != FileRole::kWeights;
  if (!family.is_numbered()) {
    if (is_state && may_hold_tensors(name) && subfolder.empty())
      add_unnumbered_state(family.groups.front().names, found);
    return;
  }
  CheckpointSeries* series = series_for(family, found);
  if (series == nullptr || (!is_state && !may_be_side_files(family, *series))) return;
  // Training state is useless without its weights, so inside the run it needs no more evidence.
  if (!(is_state && is_sure) && !is_saved_with_series(folder, family, subfolder, *series)) return;
  const bool are_files =
      may_hold_tensors(name) && may_hold_tensors(series->checkpoints().front().name);
  add_members(family, subfolder, is_state && are_files && subfolder.empty(), *series);
}

bool is_saved_regularly(const Family& family, const CheckpointSeries& series) {
  const std::string& name = family.example.finished;
  const bool extends_a_name =
      name.starts_with(without_extension(series.checkpoints().front().name));
  return family.groups.size() > 1 || series.checkpoints().size() == 1 || has_network_word(name) ||
         family.format() == FileFormat::kSide ||
         (series.checkpoints().size() == 2 && !extends_a_name);
}

void sort_checkpoints(std::vector<FoundCheckpoint>& checkpoints) {
  const auto order = [](const FoundCheckpoint& checkpoint) {
    return std::tie(checkpoint.key, checkpoint.name);
  };
  if (!std::ranges::is_sorted(checkpoints, {}, order)) std::ranges::sort(checkpoints, {}, order);
}

bool ends_with_series(const Family& family, const CheckpointSeries& series) {
  const auto is_among_last = [](const auto& all, const Key& key) {
    return std::ranges::count(all | std::views::reverse | std::views::take(kKilledSavesMax + 1),
                              key.step, [](const auto& one) { return one.key.step; }) > 0;
  };
  return is_among_last(series.checkpoints(), family.groups.back().key) ||
         is_among_last(family.groups, series.checkpoints().back().key);
}

bool is_saved_with_series(const Entries& folder, const Family& family, const std::string& subfolder,
                          const CheckpointSeries& series) {
  const std::vector<FoundCheckpoint>& checkpoints = series.checkpoints();
  std::vector<std::pair<const Family::Group*, const FoundCheckpoint*>> pairs;
  for (const Family::Group& group : family.groups) {
    if (const FoundCheckpoint* checkpoint = checkpoint_with(checkpoints, group.key))
      pairs.emplace_back(&group, checkpoint);
  }
  if (pairs.empty()) return false;

  // Two samples are enough. Each must lie nearer to its own checkpoint than to the next one.
  return std::ranges::all_of(
      std::array{pairs.front(), pairs[pairs.size() / 2]}, [&](const auto& pair) {
        const Time own = folder.modified(join(subfolder, pair.first->names.front()));
        const Time saved = folder.modified(pair.second->entry);
        const FoundCheckpoint* next =
            pair.second == &checkpoints.front() ? pair.second + 1 : pair.second - 1;
        const Time::duration interval = checkpoints.size() > 1
                                            ? std::chrono::abs(folder.modified(next->entry) - saved)
                                            : 2 * kOneSave;
        return !is_later(std::max(own, saved), std::min(own, saved) + interval / 2);
      });
}

void add_members(const Family& family, const std::string& subfolder, bool adds_checkpoints,
                 CheckpointSeries& series) {
  std::vector<FoundCheckpoint> added;
  for (const Family::Group& group : family.groups) {
    FoundCheckpoint* checkpoint = checkpoint_with(series.checkpoints(), group.key);
    // A lone name with several bare numbers gives no hint which is the key, so each is tried.
    for (const NameNumber& number : family.example.numbers) {
      if (checkpoint == nullptr && family.groups.size() == 1 && family.label == Label::kNone &&
          number.may_be_key())
        checkpoint = checkpoint_with(series.checkpoints(), {.step = number.value});
    }
    if (checkpoint == nullptr && (!adds_checkpoints || group.names.empty())) continue;
    if (checkpoint == nullptr) {
      const FoundCheckpoint& like = series.checkpoints().front();
      checkpoint = &added.emplace_back(
          like.layout->checkpoint_at(like.folder, group.names.front(), group.key));
      checkpoint->label = like.label;
      checkpoint->members.clear();
    }
    for (const std::string& name : group.names)
      checkpoint->members.push_back(join(subfolder, name));
  }
  std::ranges::move(added, std::back_inserter(series.checkpoints()));
  sort_checkpoints(series.checkpoints());
}

void add_members_beside(const Entries& folder, FolderSeries& found) {
  for (const Family& family : found.others)
    add_state_or_side_files(folder, family, "", true, found);
}

}  // namespace stage
