#include "policies/neighbors.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>

#include "policies/name_numbers.h"
#include "policies/name_words.h"

namespace stage {
namespace {

constexpr std::chrono::seconds kPauseInBurst{60};
constexpr std::chrono::hours kLongestSave{1};
constexpr std::uint64_t kSlowBytesPerSecond = 20 << 20;
// A longer number in a name is a date or a process id.
constexpr std::size_t kPartMaxDigits = 7;

using FilesByKind = std::map<std::string, std::vector<const CheckpointFile*>>;

FilesByKind by_kind(const CheckpointFiles& files) {
  FilesByKind kinds;
  for (const CheckpointFile& file : files) kinds[file.kind].push_back(&file);
  return kinds;
}

// The files that the trainer wrote, as opposed to those added later. These are the first burst, and
// all bursts up to the optimizer's, since nobody adds an optimizer afterwards.
std::vector<const CheckpointFile*> saved_together(const CheckpointFiles& all) {
  const std::vector<std::size_t> bursts = write_bursts(all);
  std::size_t last_burst = 0;
  for (std::size_t i = 0; i < bursts.size(); ++i) {
    if (all[i].role == FileRole::kOptimizer) last_burst = std::max(last_burst, bursts[i]);
  }
  std::vector<const CheckpointFile*> files;
  for (std::size_t i = 0; i < bursts.size(); ++i) {
    if (bursts[i] <= last_burst) files.push_back(&all[i]);
  }
  return files;
}

// The number of ranks, if some kind of file holds as much in fewer, larger shards.
std::optional<std::int64_t> ranks_after_resharding(const FilesByKind& own,
                                                   const FilesByKind& other) {
  const auto bytes = [](const std::vector<const CheckpointFile*>& files) {
    double sum = 0;
    for (const CheckpointFile* file : files) sum += static_cast<double>(file->size);
    return sum;
  };
  for (const auto& [kind, files] : own) {
    const auto before = other.find(kind);
    if (before == other.end() || files.size() >= before->second.size()) continue;
    // A checkpoint that merely lacks one shard of N holds (N - 1) / N as much.
    const auto shards = static_cast<double>(before->second.size());
    if (bytes(files) >= bytes(before->second) * (1 - 0.25 / shards)) return std::ssize(files);
  }
  return std::nullopt;
}

// The weights that were written in a later burst than some of the training state. In a checkpoint
// that `is_saved_over`, every file of tensors that is later than the first burst.
std::vector<const CheckpointFile*> files_after_rest(const CheckpointFiles& files,
                                                    bool is_saved_over) {
  const std::vector<std::size_t> bursts = write_bursts(files);
  std::size_t first = files.size();
  for (std::size_t i = 0; i < files.size(); ++i) {
    if (files[i].role != FileRole::kWeights || (is_saved_over && may_hold_tensors(files[i].path)))
      first = std::min(first, bursts[i]);
  }
  std::vector<const CheckpointFile*> late;
  for (std::size_t i = 0; i < files.size(); ++i) {
    if ((files[i].role == FileRole::kWeights || is_saved_over) && bursts[i] > first &&
        may_hold_tensors(files[i].path))
      late.push_back(&files[i]);
  }
  return late;
}

// Whether the two checkpoints before this one have just as many files of this kind. It is unlikely
// that three saves in a row are killed at the same rank.
bool has_become_usual(const std::string& kind, std::int64_t count,
                      std::span<const Neighbor> neighbors) {
  return neighbors.size() >= 2 && std::ranges::all_of(neighbors.first(2), [&](const Neighbor& one) {
           return one.is_earlier &&
                  std::ranges::count(one.files, kind, &CheckpointFile::kind) == count;
         });
}

}  // namespace

CheckpointFile describe_file(const std::string& path, const Key& key) {
  CheckpointFile file{.path = path, .role = role_of(path)};
  bool has_met_key = false;
  for (std::size_t start = 0; start < path.size();) {
    const std::size_t end = std::min(path.find('/', start), path.size());
    const ParsedName name = parse_name(std::string_view(path).substr(start, end - start));
    const bool states_count = name.has(NumberKind::kPartCount);
    const bool may_be_key = !has_met_key;
    std::size_t copied = 0;
    for (const NameNumber& number : name.numbers) {
      // Below the name that has the key, a small number that equals the key is only a rank's.
      const bool is_key = number.may_be_key() && (may_be_key || number.value >= 10) &&
                          (number.value == key.step || number.value == key.epoch);
      has_met_key = has_met_key || is_key;
      const bool varies = is_key || states_count || number.kind == NumberKind::kMetric ||
                          number.kind >= NumberKind::kEpoch || number.size > kPartMaxDigits;
      const std::string text = name.finished.substr(copied, number.start - copied);
      file.pattern.append(text).append(varies ? "#" : name.text_of(number));
      file.kind.append(text).append("#");
      copied = number.start + number.size;
    }
    for (std::string* text : {&file.pattern, &file.kind})
      text->append(name.finished, copied).append("/");
    start = end + 1;
  }
  return file;
}

std::vector<std::size_t> write_bursts(const CheckpointFiles& files) {
  std::vector<std::size_t> in_order(files.size());
  std::iota(in_order.begin(), in_order.end(), 0);
  std::ranges::sort(in_order, {}, [&](std::size_t i) { return files[i].modified; });
  std::vector<std::size_t> bursts(files.size());
  for (std::size_t at = 1; at < in_order.size(); ++at) {
    const CheckpointFile& file = files[in_order[at]];
    const auto pause = std::chrono::floor<std::chrono::seconds>(file.modified) -
                       std::chrono::floor<std::chrono::seconds>(files[in_order[at - 1]].modified);
    const bool is_new =
        pause > kPauseInBurst + std::chrono::seconds(file.size / kSlowBytesPerSecond);
    bursts[in_order[at]] = bursts[in_order[at - 1]] + (is_new ? 1 : 0);
  }
  return bursts;
}

std::vector<MissingFile> lacking_files(const CheckpointFiles& own,
                                       std::span<const Neighbor> neighbors,
                                       std::optional<std::int64_t> world_size) {
  const FilesByKind own_kinds = by_kind(own);
  std::set<std::string> settled;  // The patterns that are present, or have been reported.
  for (const CheckpointFile& file : own) settled.insert(file.pattern);
  std::map<std::string, std::size_t> holders;  // How many neighbors have each kind.
  for (const Neighbor& neighbor : neighbors) {
    for (const auto& kind : by_kind(neighbor.files)) ++holders[kind.first];
  }
  const bool has_earlier = std::ranges::any_of(neighbors, &Neighbor::is_earlier);
  const bool is_export = std::ranges::any_of(own, [](const CheckpointFile& file) {
    return file.role == FileRole::kWeights && file.path_inside.ends_with(".safetensors");
  });

  std::vector<MissingFile> lacks;
  for (const Neighbor& neighbor : neighbors) {
    const FilesByKind its_kinds = by_kind(neighbor.files);
    // An export in another format, such as torchtitan's last checkpoint, cannot be compared.
    const auto is_shared = [&](const auto& kind) { return own_kinds.contains(kind.first); };
    if (is_export && std::ranges::none_of(its_kinds, is_shared)) continue;
    const std::optional<std::int64_t> resharded = ranks_after_resharding(own_kinds, its_kinds);
    for (const CheckpointFile* file : saved_together(neighbor.files)) {
      const auto kind = own_kinds.find(file->kind);
      bool is_missed = false;
      if (kind != own_kinds.end()) {
        const std::int64_t ranks = std::ssize(kind->second);
        is_missed = (neighbor.is_earlier || !has_earlier) && ranks != world_size &&
                    ranks != resharded && kind->second.size() < its_kinds.at(file->kind).size() &&
                    !has_become_usual(file->kind, ranks, neighbors);
      } else {
        // An export that only every tenth checkpoint gets is missed by none of the others.
        is_missed =
            file->role != FileRole::kWeights ||
            ((neighbor.is_earlier || !has_earlier) && 2 * holders[file->kind] >= neighbors.size());
      }
      if (is_missed && settled.insert(file->pattern).second) lacks.push_back({&neighbor, file});
    }
  }
  return lacks;
}

const CheckpointFile* file_of_too_few_ranks(const CheckpointFiles& own,
                                            std::span<const Neighbor> neighbors,
                                            std::int64_t world_size) {
  for (const auto& [kind, files] : by_kind(own)) {
    const std::vector<std::string> words = words_in(kind);
    // With more labels, as in "dp_rank", the ranks are those of one group.
    if (files.front()->role == FileRole::kWeights || std::ssize(files) >= world_size ||
        std::ranges::count(words, "rank") != 1 || has_word(kind, {"dp", "mp", "tp", "pp"}))
      continue;
    const auto has_as_few = [&, &kind = kind, count = std::ssize(files)](const Neighbor& neighbor) {
      return std::ranges::count(neighbor.files, kind, &CheckpointFile::kind) == count;
    };
    if (std::ranges::none_of(neighbors, has_as_few)) return files.front();
  }
  return nullptr;
}

std::vector<const CheckpointFile*> added_files(const CheckpointFiles& own,
                                               std::span<const Neighbor> neighbors) {
  const std::vector<const CheckpointFile*> saved = saved_together(own);
  const std::set<const CheckpointFile*> is_saved(saved.begin(), saved.end());
  std::set<std::string> usual;
  for (const Neighbor& neighbor : neighbors) {
    for (const CheckpointFile& file : neighbor.files) usual.insert(file.kind);
  }
  std::vector<const CheckpointFile*> added;
  for (const CheckpointFile& file : own) {
    if (!is_saved.contains(&file) && !usual.contains(file.kind)) added.push_back(&file);
  }
  return added;
}

bool was_saved_with(Time state, Time saved, std::optional<Time> before, std::optional<Time> after) {
  const auto distance = [&](Time time) { return std::chrono::abs(state - time); };
  return distance(saved) <= kLongestSave && (!before || distance(saved) <= distance(*before)) &&
         (!after || distance(saved) < distance(*after));
}

bool is_as_long_as_usual(const CheckpointFile& file, std::span<const Neighbor> neighbors) {
  // A number that is stored in the file may take a few bytes more or less.
  constexpr std::uint64_t kSlackBytes = 64;
  const bool has_earlier = std::ranges::any_of(neighbors, &Neighbor::is_earlier);
  std::optional<std::uint64_t> usual;
  for (const Neighbor& neighbor : neighbors) {
    const auto like = std::ranges::find(neighbor.files, file.pattern, &CheckpointFile::pattern);
    if (like != neighbor.files.end() && neighbor.is_earlier == has_earlier)
      usual = std::max(usual.value_or(0), like->size);
  }
  return usual && file.size + std::min(kSlackBytes, *usual / 100) >= *usual;
}

std::vector<const CheckpointFile*> late_weights(const CheckpointFiles& own,
                                                std::span<const Neighbor> neighbors,
                                                bool is_saved_over) {
  std::vector<const CheckpointFile*> late = files_after_rest(own, is_saved_over);
  std::set<std::string> timely_kinds;
  for (const CheckpointFile& file : own) {
    if (file.role == FileRole::kWeights && may_hold_tensors(file.path) &&
        std::ranges::count(late, &file) == 0)
      timely_kinds.insert(file.kind);
  }
  const bool are_all_late = timely_kinds.empty();
  std::set<std::string> late_kinds;
  for (const Neighbor& neighbor : neighbors) {
    const std::vector<const CheckpointFile*> its_late =
        files_after_rest(neighbor.files, is_saved_over);
    for (const CheckpointFile& file : neighbor.files)
      (std::ranges::count(its_late, &file) > 0 ? late_kinds : timely_kinds).insert(file.kind);
  }
  std::erase_if(late, [&](const CheckpointFile* file) {
    const bool was_added = file->is_inside() && file->role == FileRole::kWeights && !are_all_late &&
                           !timely_kinds.contains(file->kind);
    return was_added || late_kinds.contains(file->kind);
  });
  return late;
}

}  // namespace stage
