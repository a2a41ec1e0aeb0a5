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

SaveSeries* series_named_by(const Pointer& pointer, FolderSaves& found, std::string& name) {
  const std::optional<std::int64_t> step =
      has_word(pointer.name, {"best"}) &&
              !has_word(pointer.name, {"step", "iteration", "epoch", "checkpoint"})
          ? std::nullopt
          : whole_number(pointer.named);
  for (SaveSeries& series : found.series) {
    for (const Save& save : series.saves()) {
      if (std::ranges::count(save.members, pointer.named) == 0 && (!step || save.key.step != step))
        continue;
      name = save.name;
      return &series;
    }
  }
  return nullptr;
}

}  // namespace

std::optional<std::string> read_small_text(const View& view, const std::string& path) {
  const std::unique_ptr<Bytes> bytes = view.open(path);
  if (!bytes) return std::nullopt;
  const std::string content = bytes->read(0, kPointerMaxBytes);
  try {
    return decode_text(content, path);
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

std::optional<std::string> read_pointer(const View& view, const std::string& path) {
  const std::optional<std::string> text = read_small_text(view, path);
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
    Pointer pointer{.name = name, .link = folder.view().link_target(folder.path_of(name))};
    if (pointer.link) {
      pointer.named = base_name(*pointer.link);
    } else if (is_one_of(extension_of(name), {"", ".txt"})) {
      pointer.named = read_pointer(folder.view(), folder.path_of(name)).value_or("");
    }
    if (!pointer.named.empty() && pointer.named != name) pointers.push_back(std::move(pointer));
  }
  return pointers;
}

void follow_pointers(const Entries& folder, const std::vector<Pointer>& pointers,
                     FolderSaves& found) {
  for (const Pointer& pointer : pointers) {
    std::string name = pointer.named;
    SaveSeries* series = series_named_by(pointer, found, name);
    const bool is_there = series != nullptr;
    if (is_there && has_word(pointer.name, {"last", "latest"})) {
      for (Save& save : series->saves()) save.label = Label::kStrong;
    }
    // A link to something else that is there may well be a save itself.
    if (!is_there && pointer.link && folder.view().facts(folder.path_of(pointer.name))) continue;
    bool was_listed = false;
    for (SaveSeries& one : found.series)
      was_listed |= std::erase_if(one.saves(),
                                  [&](const Save& save) { return save.name == pointer.name; }) > 0;
    std::erase_if(found.series, [](const SaveSeries& one) { return one.saves().empty(); });
    const ParsedName named = parse_name(name);
    const bool names_a_save =
        named.has(NumberKind::kCounter) || named.has(NumberKind::kStep) ||
        named.has(NumberKind::kEpoch) ||
        (!pointer.link && named.may_have_key() &&
         (has_word(pointer.name, {"checkpoint", "checkpointed"}) || folder.has("zero_to_fp32.py")));
    if (!is_there && !was_listed && !names_a_save) continue;
    if (!is_there && pointer.link) {
      found.run.warnings.push_back(folder.path_of(pointer.name) + " is a link to " + *pointer.link +
                                   ", which is gone");
    }
    found.run.pointed_at.push_back(name);
  }
}

void add_pointers_of_twin(const Entries& folder, Run& run) {
  const std::string name = name_of(folder.path());
  if (!has_only_words(name, {"actor", "critic"})) return;
  const std::string twin = has_word(name, {"actor"}) ? replace_all(name, "actor", "critic")
                                                     : replace_all(name, "critic", "actor");
  for (Pointer& pointer : pointers_in(Entries(folder.view(), join(parent_of(folder.path()), twin))))
    run.pointed_at.push_back(std::move(pointer.named));
}

}  // namespace stage
