#include "core/layouts/part_folders.h"

#include <algorithm>
#include <map>

#include "core/layouts/members.h"
#include "core/layouts/save_files.h"

namespace stage {
namespace {

constexpr std::size_t kOtherFoldersMax = 32;
constexpr std::size_t kRankFoldersMax = 8192;

bool is_rank_folder(const std::string& name) {
  if (name.find("rank") == name.npos || format_of(name) != FileFormat::kNone) return false;
  const ParsedName parsed = parse_name(name);
  return parsed.has(NumberKind::kPart) && !parsed.may_have_key() &&
         has_only_words(name, {"rank", "mp", "tp", "pp", "dp", "ep", "global", "local"});
}

bool is_weights_folder(const std::string& name) {
  return has_only_words(name, {"model", "models", "weights", "net", "nets", "networks", "ema",
                               "generator", "discriminator"}) &&
         !parse_name(name).may_have_key() && format_of(name) == FileFormat::kNone;
}

bool is_state_folder(const std::string& name) {
  return format_of(name) == FileFormat::kNone && role_of(name) != FileRole::kWeights &&
         !parse_name(name).may_have_key();
}

// Adds one rank's files. Apart from the rank's number, all ranks' folders hold the same names.
void add_from_rank_folder(const Entries& folder, const std::string& subfolder,
                          FolderSeries& found) {
  const auto without_ranks = [](const std::string& name) {
    const ParsedName parsed = parse_name(name);
    std::string text = parsed.shape;
    for (const NameNumber& number : parsed.numbers) {
      if (number.kind != NumberKind::kPart) text.append(parsed.text_of(number)).append(" ");
    }
    return text;
  };
  std::map<std::string, FoundCheckpoint*> by_name;
  for (CheckpointSeries& series : found.series) {
    series.siblings.rank_folders.push_back(subfolder);
    for (FoundCheckpoint& checkpoint : series.checkpoints()) {
      if (parent_of(checkpoint.entry) == subfolder) return;
      by_name.emplace(without_ranks(checkpoint.name), &checkpoint);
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
      CheckpointSeries* series = family.is_numbered() ? series_for(family, found) : nullptr;
      if (series != nullptr && !names_results(shape.example()))
        add_members(family, subfolder, false, *series);
    }
  }
}

// Adds the members in any other subfolder. One with weights of its own is taken for another run or
// for the user's own copy, unless its name, such as "ema", says that it holds a part.
void add_from_subfolder(const Entries& folder, const std::string& subfolder, FolderSeries& found) {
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
    CheckpointSeries* series = family.is_numbered() ? series_for(family, found) : nullptr;
    if (series == nullptr) continue;
    const bool is_namesake =
        family.example.shape == parse_name(series->checkpoints().back().name).shape;
    if (has_weights ? is_saved_with_series(folder, family, subfolder, *series)
                    : is_namesake && holds(family, false)) {
      add_members(family, subfolder, false, *series);
    } else if (!has_weights &&
               (family.format() != FileFormat::kSide || is_state_folder(subfolder))) {
      add_state_or_side_files(folder, family, subfolder, is_state_folder(subfolder), found);
    }
  }
}

}  // namespace

void move_up(const Entries& folder, const std::string& subfolder, FolderSeries& found) {
  for (CheckpointSeries& series : found.series) {
    for (std::string& path : series.siblings.shared_state) path = join(subfolder, path);
    for (FoundCheckpoint& checkpoint : series.checkpoints()) {
      checkpoint.folder = folder.path();
      checkpoint.entry = join(subfolder, checkpoint.entry);
      for (std::string& member : checkpoint.members) member = join(subfolder, member);
    }
  }
}

void add_members_below(const Entries& folder, FolderSeries& found) {
  const std::string home = parent_of(found.series.front().checkpoints().front().entry);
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

std::vector<std::string> folders_of_weights(const Entries& folder) {
  std::vector<std::string> ranks;
  std::vector<std::string> weights;
  bool has_other_part = false;
  for (const std::string& name : folder.names()) {
    if (format_of(name) != FileFormat::kNone) continue;
    if (is_rank_folder(name)) ranks.push_back(name);
    const bool is_second = name == "ema" || name == "discriminator";
    if (is_weights_folder(name) && !is_second) weights.push_back(name);
    has_other_part = has_other_part || is_state_folder(name) || name == "discriminator";
  }
  if (ranks.empty()) return has_other_part ? weights : std::vector<std::string>();
  ranks.resize(std::min<std::size_t>(ranks.size(), 2));
  return ranks;
}

bool may_be_part_of_run(const std::string& name) {
  return is_rank_folder(name) || is_weights_folder(name) || is_state_folder(name);
}

}  // namespace stage
