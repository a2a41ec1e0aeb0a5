#include "core/layouts/pointer.h"

#include <algorithm>

#include "core/base/encoding.h"
#include "core/base/text.h"
#include "core/layouts/names.h"
#include "io/base/error.h"

namespace stage {
namespace {

constexpr std::size_t kPointerMaxBytes = 16 << 10;
constexpr std::size_t kPointersMax = 32;

// The quick test comes first, since a run may have many thousands of names.
bool is_named_like_pointer(const std::string& name) {
  constexpr std::array kParts{"ast", "est", "inal", "AST", "EST", "INAL"};
  return std::ranges::any_of(kParts,
                             [&](const char* part) { return name.find(part) != name.npos; }) &&
         !name.starts_with('.') && has_word(name, {"last", "latest", "best", "final"});
}

// Returns the series that has the checkpoint which `pointer` names, and sets `name` to that
// checkpoint's name. A number in a file such as "best.txt" may be a score, so it is ignored.
CheckpointSeries* series_named_by(const Pointer& pointer, FolderSeries& found, std::string& name) {
  const std::optional<std::int64_t> step =
      has_word(pointer.name, {"best"}) &&
              !has_word(pointer.name, {"step", "iteration", "epoch", "checkpoint"})
          ? std::nullopt
          : parse_digits(pointer.named);
  for (CheckpointSeries& series : found.series) {
    for (const FoundCheckpoint& checkpoint : series.checkpoints()) {
      if (std::ranges::count(checkpoint.members, pointer.named) == 0 &&
          (!step || checkpoint.key.step != step))
        continue;
      name = checkpoint.name;
      return &series;
    }
  }
  return nullptr;
}

}  // namespace

std::optional<std::string> read_small_text(const Entries& folder, std::string_view name) {
  const std::unique_ptr<Bytes> bytes = folder.open(name);
  if (!bytes) return std::nullopt;
  const std::string content = bytes->read(0, kPointerMaxBytes);
  try {
    return decode_text(content, folder.path_of(name));
  } catch (const Error&) {
    // A file name need not be Unicode, so only a binary file counts as having no text.
    return content.find('\0') == std::string::npos ? content : "";
  }
}

std::string name_in_pointer(std::string_view line) {
  line = trim(line);
  if (line.size() >= 2 && line.front() == line.back() && (line[0] == '"' || line[0] == '\'')) {
    line = trim(line.substr(1, line.size() - 2));
  }
  return base_name(line);
}

std::optional<std::string> read_pointer(const Entries& folder, std::string_view name) {
  const std::optional<std::string> text = read_small_text(folder, name);
  if (!text) return std::nullopt;
  for (const std::string& line : split(*text, "\n")) {
    if (!trim(line).empty() && !trim(line).starts_with('#')) return name_in_pointer(line);
  }
  return "";
}

std::vector<Pointer> pointers_in(const Entries& folder) {
  std::vector<Pointer> pointers;
  std::size_t asked = 0;
  for (const std::string& name : folder.names()) {
    if (!is_named_like_pointer(name)) continue;
    if (++asked > kPointersMax) break;
    Pointer pointer{.name = name, .link = folder.link_target(name)};
    if (pointer.link) {
      pointer.named = base_name(*pointer.link);
    } else if (is_one_of(extension_of(name), {"", ".txt"})) {
      pointer.named = read_pointer(folder, name).value_or("");
    }
    if (!pointer.named.empty() && pointer.named != name) pointers.push_back(std::move(pointer));
  }
  return pointers;
}

void follow_pointers(const Entries& folder, const std::vector<Pointer>& pointers,
                     FolderSeries& found) {
  for (const Pointer& pointer : pointers) {
    std::string name = pointer.named;
    CheckpointSeries* series = series_named_by(pointer, found, name);
    const bool is_there = series != nullptr;
    if (is_there && has_word(pointer.name, {"last", "latest"})) {
      for (FoundCheckpoint& checkpoint : series->checkpoints()) checkpoint.label = Label::kStrong;
    }
    // A link to something outside these series may itself be a checkpoint.
    if (!is_there && pointer.link && folder.facts(pointer.name)) continue;
    bool was_listed = false;
    for (CheckpointSeries& one : found.series)
      was_listed |= std::erase_if(one.checkpoints(), [&](const FoundCheckpoint& checkpoint) {
                      return checkpoint.name == pointer.name;
                    }) > 0;
    std::erase_if(found.series,
                  [](const CheckpointSeries& one) { return one.checkpoints().empty(); });
    const ParsedName named = parse_name(name);
    const bool names_a_checkpoint =
        named.has_labelled_count() ||
        (!pointer.link && named.may_have_key() &&
         (has_word(pointer.name, {"checkpoint", "checkpointed"}) || folder.has("zero_to_fp32.py")));
    if (!is_there && !was_listed && !names_a_checkpoint) continue;
    if (!is_there && pointer.link) {
      found.scan.warnings.push_back(folder.path_of(pointer.name) + " is a link to " +
                                    *pointer.link + ", which is gone");
    }
    found.scan.pointed_at.push_back(name);
  }
}

void add_actor_critic_pointers(const Entries& folder, FolderScan& scan) {
  const std::string name = name_of(folder.path());
  if (!has_only_words(name, {"actor", "critic"})) return;
  const std::string twin = has_word(name, {"actor"}) ? replace_all(name, "actor", "critic")
                                                     : replace_all(name, "critic", "actor");
  for (Pointer& pointer : pointers_in(Entries(folder.view(), join(parent_of(folder.path()), twin))))
    scan.pointed_at.push_back(std::move(pointer.named));
}

}  // namespace stage
