#include "core/layouts/inspector.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <utility>

#include <cmath>
#include "core/base/escape.h"
#include "core/base/text.h"
#include "core/layouts/layout.h"
#include "core/layouts/names.h"
#include "policies/name_words.h"

namespace stage {
namespace {

// A count of ranks comes from a file, and may be any number.
constexpr std::size_t kMissingRanksMax = 64;
// A trainer that has written nothing for this long is not in the middle of a save.
constexpr std::chrono::hours kAtRestAfter{1};
constexpr std::size_t kSmallTextBytes = 4096;

// Whether the file has a JSON value on each line. Scripts write such files under ".json" too.
bool has_json_lines(const Bytes& bytes) {
  const std::string head = bytes.read(0, 16 * kSmallTextBytes);
  const std::size_t end = head.find('\n');
  return end != head.npos && bytes.read(bytes.size() - 1, 1) == "\n" &&
         parse_python_json(std::string_view(head).substr(0, end));
}

// SpeechBrain keeps a counter as text in a file that it calls ".ckpt".
bool is_small_text(const Bytes& bytes) {
  return bytes.size() <= kSmallTextBytes &&
         std::ranges::none_of(bytes.read(0, kSmallTextBytes),
                              [](char c) { return is_control(c) && c != '\n'; });
}

ContainerCheck check_file(const std::string& name, const Bytes& bytes) {
  if (bytes.size() == 0) return {Soundness::kDamaged, "is empty"};
  if (may_hold_tensors(name) && !name.ends_with(".json")) {
    ContainerCheck check = check_container(may_be_container(name) ? name : name + ".bin", bytes);
    if (check.soundness != Soundness::kUnknown || !is_small_text(bytes)) return check;
  } else if (name.ends_with(".json")) {
    ContainerCheck check = check_json(bytes);
    if (check.soundness == Soundness::kSound || !has_json_lines(bytes)) return check;
  } else if (may_be_container(name)) {
    return check_container(name, bytes);
  }
  return {Soundness::kSound};
}

}  // namespace

Inspector::Inspector(const View& view, const FoundCheckpoint& checkpoint)
    : checkpoint_(checkpoint),
      run_folder_(view, checkpoint.folder),
      beside_(run_folder_.inner(parent_of(checkpoint.entry))),
      files_(view, checkpoint) {
  result_.position = {.step = checkpoint.key.step, .epoch = checkpoint.key.epoch};
}

Inspection Inspector::conclude() {
  result_.was_finished |= result_.faults.empty();
  result_.state = state_with(result_.faults, result_.was_finished);
  result_.loadable = result_.loadable && spares_weights(result_.faults) &&
                     (result_.state != CheckpointState::kWriting || is_at_rest());
  if (!result_.is_complete()) result_.resumable = result_.is_never_resumable = false;
  for (const auto& [name, value] : result_.metrics) {
    if (!std::isfinite(value) && has_word(name, {"loss"})) result_.nan_loss = name;
  }
  return std::move(result_);
}

bool Inspector::is_at_rest() const {
  const Time line = run_folder_.view().now() - kAtRestAfter;
  return std::ranges::all_of(seen_files(),
                             [&](const CheckpointFile& file) { return file.modified < line; });
}

void Inspector::add_layout_name(std::string_view layout) {
  const std::vector<std::string> layers = split(result_.layout, "+");
  if (std::find(layers.begin(), layers.end(), layout) != layers.end()) return;
  result_.layout.append(layers.empty() ? "" : "+").append(layout);
}

bool Inspector::is_broken() const {
  return std::ranges::any_of(result_.faults, &Fault::shows_breakage);
}

void Inspector::mark_finished() { result_.was_finished |= !is_in_part_ && !is_broken(); }

void Inspector::in_part(std::optional<FileRole> role, const std::function<void()>& check) {
  const std::optional<FileRole> outer_role = std::exchange(part_role_, role ? role : part_role_);
  const bool was_in_part = std::exchange(is_in_part_, true);
  check();
  part_role_ = outer_role;
  is_in_part_ = was_in_part;
}

// A file's role goes by its path inside the checkpoint, since the checkpoint's own name is no hint.
FileRole Inspector::role_for(const std::string& path) const {
  if (part_role_) return *part_role_;
  return role_of(relative_to(
      path, is_within(path, checkpoint_.path()) ? checkpoint_.path() : checkpoint_.folder));
}

void Inspector::fault(FaultKind kind, const Entries& folder, std::string_view name,
                      std::string_view what) {
  const std::string path = folder.path_of(name);
  result_.faults.push_back({kind, role_for(path), path, folder.shown(name), std::string(what)});
}

void Inspector::warn(const Entries& folder, std::string_view name, std::string_view what) {
  result_.warnings.push_back(folder.path_of(name).append(" ").append(what));
}

bool Inspector::accept(const Entries& folder, std::string_view name, const ContainerCheck& check) {
  note_seen(folder, name);
  if (check.soundness == Soundness::kSound) return true;
  fault(check.soundness == Soundness::kDamaged ? FaultKind::kCut : FaultKind::kNotUnderstood,
        folder, name, check.why);
  return false;
}

void Inspector::missing(const Entries& folder, std::string_view name) {
  if (has_seen(folder.path_of(name))) return;
  note_seen(folder, name, false);
  fault(FaultKind::kMissing, folder, name, "is missing");
}

void Inspector::absent(const Entries& folder, std::string_view name) {
  const std::string path = folder.path_of(name);
  const bool is_unsure =
      excuses_absent_files_ || (result_.was_finished && files_.do_all_neighbors_lack(path));
  if (!is_unsure || has_seen(path)) return missing(folder, name);
  note_seen(folder, name, false);
  doubt_absence(folder, name);
}

void Inspector::note_seen(const Entries& folder, std::string_view name, bool is_there) {
  const std::string path = folder.path_of(name);
  if (!seen_.try_emplace(path, role_for(path)).second || !is_there) return;
  if (role_of(folder.shown(name)) == FileRole::kOptimizer && !name.ends_with(".json"))
    result_.has_optimizer = true;
}

CheckpointFiles Inspector::seen_files() const {
  std::vector<std::string> paths;
  for (const auto& file : seen_) paths.push_back(relative_to(file.first, checkpoint_.folder));
  CheckpointFiles files = look_at_files(run_folder_, paths, checkpoint_);
  for (CheckpointFile& file : files) file.role = seen_.at(run_folder_.path_of(file.path));
  return files;
}

std::unique_ptr<Bytes> Inspector::open(const Entries& folder, std::string_view name) {
  std::unique_ptr<Bytes> bytes = folder.open(name);
  if (!bytes) {
    absent(folder, name);
  } else if (bytes->size() == 0) {
    accept(folder, name, {Soundness::kDamaged, "is empty"});
    return nullptr;
  }
  return bytes;
}

std::optional<nlohmann::json> Inspector::read_json(const Entries& folder, std::string_view name,
                                                   const JsonElementFilter& keep) {
  const std::unique_ptr<Bytes> bytes = open(folder, name);
  if (!bytes) return std::nullopt;
  JsonFile file = read_json_file(*bytes, keep);
  if (!accept(folder, name, file.check)) return std::nullopt;
  if (file.root.is_object()) return std::make_optional<nlohmann::json>(std::move(file.root));
  fault(FaultKind::kNotUnderstood, folder, name, "is not a JSON object");
  return std::nullopt;
}

PickleValue Inspector::read_torch(const Entries& folder, const std::string& name) {
  const std::unique_ptr<Bytes> bytes = open(folder, name);
  if (!bytes ||
      !accept(folder, name, check_container(may_be_container(name) ? name : name + ".pt", *bytes)))
    return {};
  const Pickle pickle = read_torch_pickle(*bytes);
  // The file is whole, so a pickle that is beyond our reader only leaves its facts unknown.
  if (pickle.check.soundness == Soundness::kDamaged) accept(folder, name, pickle.check);
  return pickle.root;
}

void Inspector::check_files(const Entries& folder, const std::vector<std::string>& names) {
  if (result_.is_skimmed) return;
  std::vector<std::optional<ContainerCheck>> checks(names.size());
  folder.view().for_each(names.size(), [&](std::size_t i) {
    const std::string path = folder.path_of(names[i]);
    const std::unique_ptr<Bytes> bytes = has_seen(path) ? nullptr : folder.view().open(path);
    if (bytes) checks[i] = check_file(name_of(names[i]), *bytes);
  });
  for (std::size_t i = 0; i < names.size(); ++i) {
    const std::string path = folder.path_of(names[i]);
    if (has_seen(path)) continue;
    if (!checks[i]) {
      absent(folder, names[i]);
    } else if (checks[i]->soundness == Soundness::kUnknown && may_trust(path, *checks[i])) {
      note_seen(folder, names[i]);
    } else {
      accept(folder, names[i], *checks[i]);
    }
  }
}

// A file in a format without a reader is trusted if a marker or the user's layout vouches for it,
// or if it is as long as the neighbors' files.
bool Inspector::may_trust(const std::string& path, const ContainerCheck& check) {
  const bool is_vouched_for =
      result_.was_finished || checkpoint_.layout->is_user_defined || !may_hold_tensors(path);
  const bool has_no_reader = check.why == kUncheckedFormat;
  return (has_no_reader && is_vouched_for) ||
         ((has_no_reader || format_of(name_of(path)) == FileFormat::kArrays) &&
          files_.is_as_long_as_usual(path));
}

void Inspector::check_weights(const Entries& folder, const std::string& name) {
  const std::unique_ptr<Bytes> bytes =
      result_.is_skimmed || has_seen(folder.path_of(name)) ? nullptr : open(folder, name);
  if (!bytes) return;
  const ContainerCheck check = check_container(name, *bytes);
  if (accept(folder, name, check) && check.tensor_bytes == 0U)
    fault(FaultKind::kInconsistent, folder, name, "holds no tensors");
}

void Inspector::check_lengths(const Entries& folder,
                              const std::map<std::string, std::uint64_t>& lengths) {
  const std::vector<std::pair<std::string, std::uint64_t>> files(lengths.begin(), lengths.end());
  std::vector<std::optional<FileFacts>> facts(files.size());
  folder.view().for_each(files.size(),
                         [&](std::size_t i) { facts[i] = folder.facts(files[i].first); });
  for (std::size_t i = 0; i < files.size(); ++i) {
    const auto& [name, length] = files[i];
    if (!facts[i] || facts[i]->is_folder) {
      missing(folder, name);
      continue;
    }
    note_seen(folder, name);
    if (facts[i]->size < length)
      fault(FaultKind::kCut, folder, name,
            "is " + count_of(length - facts[i]->size, "byte") + " short");
  }
}

void Inspector::require_ranks(const Entries& folder, const std::string& prefix,
                              const std::string& suffix, std::int64_t count) {
  for (const std::string& name : folder.matching(prefix, suffix)) {
    count = std::max(count, number_between(name, prefix, suffix).value_or(-1) + 1);
  }
  std::size_t gaps = 0;
  for (std::int64_t rank = 0; rank < count && gaps < kMissingRanksMax; ++rank) {
    const std::string name = prefix + std::to_string(rank) + suffix;
    if (folder.has(name)) continue;
    missing(folder, name);
    ++gaps;
  }
}

void Inspector::check_marker_is_last(const Entries& folder, const std::string& marker,
                                     const std::vector<std::string>& payload) {
  std::vector<std::string> names = payload;
  names.push_back(marker);
  CheckpointFiles files =
      is_broken() ? CheckpointFiles() : look_at_files(folder, names, checkpoint_);
  const auto marked = std::ranges::find(files, marker, &CheckpointFile::path);
  if (marked == files.end()) return;
  const Time marked_at = marked->modified;
  std::erase_if(files, [&](const CheckpointFile& file) {
    return file.path != marker && !is_later(file.modified, marked_at);
  });
  // Trainers do not save through links. A link's time, as in a download cache, says nothing.
  if (files.size() == 1 || folder.link_target(marker)) return;
  std::ranges::sort(files, {},
                    [](const CheckpointFile& file) { return std::tie(file.modified, file.path); });
  const std::string what =
      "is newer than " + marker + ", so the checkpoint may be partly overwritten";
  const std::vector<std::size_t> bursts = write_bursts(files);
  if (const auto late = std::ranges::find(bursts, 1U); late != bursts.end())
    return fault(FaultKind::kNotUnderstood, folder, files[late - bursts.begin()].path, what);
  // A short delay only gets a warning. A single file cannot be a mix of two saves, and a numbered
  // checkpoint is copied far more often than it is saved again.
  if (payload.size() > 1 && checkpoint_.is_overwritten_in_place)
    warn(folder, files.back().path, what + ", unless this is a copy");
}

void Inspector::expect_like_neighbors(const Entries& folder,
                                      const std::vector<std::string>& globs) {
  for (const std::string& glob : globs)
    expected_globs_.push_back(join(relative_to(folder.path(), checkpoint_.path()), glob));
}

void Inspector::note_recorded(const Key& counts) {
  result_.recorded = counts;
  if (!result_.position.step) result_.position.step = counts.step;
}

void Inspector::add_beyond_weights(const Entries& folder, const std::vector<std::string>& names) {
  for (const std::string& name : names) {
    result_.beyond_weights.push_back(relative_to(folder.path_of(name), checkpoint_.folder));
  }
}

}  // namespace stage
