#include "core/layouts/inspector.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <utility>

#include "core/formats/python_json.h"
#include "core/layouts/names.h"
#include "core/settings/text.h"
#include "core/text.h"
#include "io/path.h"

namespace stage {
namespace {

using std::chrono::seconds;

// A longer JSON file whose content is not needed, such as a tokenizer, is judged by its end.
constexpr std::uint64_t kParsedJsonMaxBytes = 64 << 10;
constexpr std::size_t kJsonTailBytes = 64;
constexpr std::string_view kBadJson = "is cut short or is not JSON";

// A copy gives each file the time at which it was done, in any order. So one file may follow
// another by as long as it takes to copy, and a pause.
constexpr seconds kClockSkew{2};
constexpr seconds kPauseInCopy{60};
constexpr std::uint64_t kSlowCopyBytesPerSecond = 20 << 20;

ContainerCheck check_json_file(const Bytes& bytes) {
  bool is_whole = false;
  if (bytes.size() <= kParsedJsonMaxBytes) {
    is_whole = parse_python_json(bytes.read(0, bytes.size())).has_value();
  } else {
    const std::string tail = bytes.read(bytes.size() - kJsonTailBytes, kJsonTailBytes);
    const std::size_t last = tail.find_last_not_of(" \t\r\n");
    // An indented bracket closes only an inner value.
    is_whole = last != tail.npos && last > 0 && (tail[last] == '}' || tail[last] == ']') &&
               tail[last - 1] != ' ';
  }
  if (is_whole) return {Soundness::kSound};
  return {Soundness::kDamaged, std::string(kBadJson)};
}

ContainerCheck check_file(const std::string& name, const Bytes& bytes) {
  if (bytes.size() == 0) return {Soundness::kDamaged, "is empty"};
  if (name.ends_with(".json")) return check_json_file(bytes);
  if (may_be_container(name)) return check_container(name, bytes);
  return {Soundness::kSound};
}

}  // namespace

Inspector::Inspector(const View& view, const Save& save) : save_(save), beside_(view, save.folder) {
  result_.step = save.step;
}

Inspection Inspector::conclude() {
  if (result_.why.empty()) {
    result_.state = CheckpointState::kComplete;
    result_.was_finished = true;
    return std::move(result_);
  }
  return {.layout = result_.layout,
          .state = result_.state,
          .why = result_.why,
          .warnings = result_.warnings,
          .was_finished = result_.was_finished,
          .step = result_.step,
          .side_members = result_.side_members,
          .side_files = result_.side_files,
          .loads_from_folder = result_.loads_from_folder};
}

void Inspector::add_layer(std::string_view layout) {
  const std::vector<std::string> layers = split(result_.layout, "+");
  if (std::find(layers.begin(), layers.end(), layout) != layers.end()) return;
  result_.layout.append(layers.empty() ? "" : "+").append(layout);
}

void Inspector::mark_finished() { result_.was_finished = result_.was_finished || !is_broken_; }

void Inspector::fault(const Entries& folder, std::string_view name, std::string_view what) {
  if (std::exchange(is_broken_, true)) return;
  result_.state = result_.was_finished ? CheckpointState::kDamaged : CheckpointState::kWriting;
  result_.why = folder.shown(name).append(" ").append(what);
}

void Inspector::doubt(const Entries& folder, std::string_view name, std::string_view what) {
  if (result_.why.empty()) result_.why = folder.shown(name).append(" ").append(what);
}

void Inspector::warn(const Entries& folder, std::string_view name, std::string_view what) {
  result_.warnings.push_back(folder.path_of(name).append(" ").append(what));
}

bool Inspector::accept(const Entries& folder, std::string_view name, const ContainerCheck& check) {
  if (check.soundness == Soundness::kDamaged) fault(folder, name, check.why);
  if (check.soundness == Soundness::kUnknown) doubt(folder, name, check.why);
  return check.soundness == Soundness::kSound;
}

void Inspector::missing(const Entries& folder, std::string_view name) {
  if (excuses_missing_files_) return doubt(folder, name, "is missing");
  fault(folder, name, "is missing");
}

std::unique_ptr<Bytes> Inspector::open(const Entries& folder, std::string_view name) {
  std::unique_ptr<Bytes> bytes = folder.view().open(folder.path_of(name));
  if (!bytes) {
    missing(folder, name);
  } else if (bytes->size() == 0) {
    fault(folder, name, "is empty");
    return nullptr;
  }
  return bytes;
}

std::optional<nlohmann::json> Inspector::read_json(const Entries& folder, std::string_view name) {
  const std::unique_ptr<Bytes> bytes = open(folder, name);
  if (!bytes) return std::nullopt;
  bool is_past_bounds = bytes->size() > kMaxJsonBytes;
  std::optional<nlohmann::json> json;
  if (!is_past_bounds) json = parse_python_json(bytes->read(0, bytes->size()), &is_past_bounds);
  if (json && json->is_object()) return json;
  if (is_past_bounds) {
    doubt(folder, name, past_json_bounds());
  } else {
    fault(folder, name, json ? "is not a JSON object" : kBadJson);
  }
  return std::nullopt;
}

PickleValue Inspector::read_torch(const Entries& folder, const std::string& name) {
  const std::unique_ptr<Bytes> bytes = open(folder, name);
  if (!bytes || !accept(folder, name, check_container(name, *bytes))) return {};
  const Pickle pickle = read_torch_pickle(*bytes);
  // The file is whole, so a pickle that is beyond our reader only leaves its facts unknown.
  if (pickle.check.soundness == Soundness::kDamaged) fault(folder, name, pickle.check.why);
  return pickle.root;
}

void Inspector::check_files(const Entries& folder, const std::vector<std::string>& names) {
  if (is_broken_) return;
  std::vector<std::optional<ContainerCheck>> checks(names.size());
  folder.view().for_each(names.size(), [&](std::size_t i) {
    const std::unique_ptr<Bytes> bytes = folder.view().open(folder.path_of(names[i]));
    if (bytes) checks[i] = check_file(name_of(names[i]), *bytes);
  });
  for (std::size_t i = 0; i < names.size(); ++i) {
    if (checks[i]) {
      accept(folder, names[i], *checks[i]);
    } else {
      missing(folder, names[i]);
    }
  }
}

void Inspector::check_weights(const Entries& folder, const std::string& name) {
  const std::unique_ptr<Bytes> bytes = open(folder, name);
  if (!bytes) return;
  const ContainerCheck check = check_container(name, *bytes);
  if (accept(folder, name, check) && check.tensor_bytes == 0U) {
    fault(folder, name, kHoldsNoTensors);
  }
}

void Inspector::check_json(const Entries& folder, const std::string& name) {
  if (const std::unique_ptr<Bytes> bytes = open(folder, name))
    accept(folder, name, check_json_file(*bytes));
}

void Inspector::check_lengths(const Entries& folder,
                              const std::map<std::string, std::uint64_t>& lengths) {
  const std::vector<std::pair<std::string, std::uint64_t>> files(lengths.begin(), lengths.end());
  std::vector<std::optional<FileFacts>> facts(files.size());
  folder.view().for_each(files.size(), [&](std::size_t i) {
    facts[i] = folder.view().facts(folder.path_of(files[i].first));
  });
  for (std::size_t i = 0; i < files.size(); ++i) {
    const auto& [name, length] = files[i];
    if (!facts[i] || facts[i]->is_folder) return missing(folder, name);
    if (facts[i]->size < length) {
      return fault(folder, name, "is " + count_of(length - facts[i]->size, "byte") + " short");
    }
  }
}

void Inspector::require_ranks(const Entries& folder, const std::string& prefix,
                              const std::string& suffix, std::int64_t count) {
  for (const std::string& name : folder.matching(prefix, suffix)) {
    count = std::max(count, number_between(name, prefix, suffix).value_or(-1) + 1);
  }
  for (std::int64_t rank = 0; rank < count; ++rank) {
    const std::string name = prefix + std::to_string(rank) + suffix;
    if (!folder.has(name)) return missing(folder, name);
  }
}

void Inspector::compare_with_neighbor(const Entries& folder,
                                      const std::vector<std::string_view>& prefixes) {
  if (save_.neighbor.empty() || !result_.why.empty()) return;
  const Entries neighbor = beside_.inner(save_.neighbor).inner(folder.shown(""));
  for (const std::string& name : neighbor.matching_any(prefixes)) {
    if (folder.has(name)) continue;
    return doubt(folder, name, "is missing, though " + save_.neighbor + " has one");
  }
}

void Inspector::check_marker_is_last(const Entries& folder, const std::string& marker,
                                     const std::vector<std::string>& payload) {
  if (is_broken_) return;
  const View& view = folder.view();
  const std::optional<FileFacts> marked = view.facts(folder.path_of(marker));
  if (!marked && save_.is_overwritten_in_place) missing(folder, marker);
  if (!marked) return;
  std::vector<std::pair<FileFacts, std::string>> later;
  view.for_each(payload.size(), [&](std::size_t i) {
    const std::optional<FileFacts> facts = view.facts(folder.path_of(payload[i]));
    if (facts && facts->modified > marked->modified + kClockSkew) {
      later.emplace_back(*facts, payload[i]);
    }
  });
  // Links, as in a download cache, are not how a trainer saves.
  if (later.empty() || view.link_target(folder.path_of(marker))) return;
  std::ranges::sort(later, {},
                    [](const auto& file) { return std::pair(file.first.modified, file.second); });
  const std::string what = "is newer than " + marker + ": a later save may have been cut short";
  Time previous = marked->modified;
  for (const auto& [facts, name] : later) {
    const seconds pause = std::chrono::duration_cast<seconds>(facts.modified - previous);
    if (pause > kPauseInCopy + seconds(facts.size / kSlowCopyBytesPerSecond)) {
      return doubt(folder, name, what);
    }
    previous = facts.modified;
  }
  // One whole file cannot be a mix of two saves, and a numbered save is copied more often than
  // redone.
  if (payload.size() > 1 && save_.is_overwritten_in_place)
    warn(folder, later.back().second, what + ", unless this is a copy");
}

void Inspector::add_beyond_weights(const Entries& folder, const std::vector<std::string>& names) {
  for (const std::string& name : names) {
    result_.beyond_weights.push_back(relative_to(folder.path_of(name), save_.folder));
  }
}

}  // namespace stage
