#include "core/layouts/described.h"

#include <algorithm>

#include "core/base/text.h"
#include "core/layouts/layout.h"
#include "core/layouts/names.h"
#include "core/layouts/pointer.h"
#include "policies/name_keys.h"

namespace stage {
namespace {

// A path from the description with its fields filled in, and the folder that it starts at.
struct DescribedPath {
  DescribedPath(const std::string& path, const Entries& own, const Inspector& inspector)
      : folder(path.starts_with("../") ? inspector.beside() : own),
        name(inspector.checkpoint().layout->filled(path.substr(path.starts_with("../") ? 3 : 0),
                                                   inspector.checkpoint())) {}

  bool exists() const { return folder.facts(name).has_value(); }

  const Entries& folder;
  std::string name;
};

// Returns the first marker that exists. If none does, returns the first that the layout lists.
DescribedPath marker_of(const Entries& own, const Inspector& inspector) {
  const std::vector<std::string>& markers = inspector.checkpoint().layout->markers;
  const auto found = std::ranges::find_if(markers, [&](const std::string& marker) {
    return markers.size() == 1 || DescribedPath(marker, own, inspector).exists();
  });
  return {found != markers.end() ? *found : markers.front(), own, inspector};
}

// Unlike any other file a marker may be empty, as `touch` leaves it.
void check_marker(const DescribedPath& marker, Inspector& inspector) {
  if (marker.name.ends_with(".json") || may_be_container(marker.name)) {
    inspector.check_files(marker.folder, {marker.name});
  } else if (!marker.exists()) {
    inspector.absent(marker.folder, marker.name);
  }
  inspector.mark_finished();
}

// Whether a pointer with the text `named` names this checkpoint or a later one. Returns nothing if
// the two cannot be compared.
std::optional<bool> has_reached(const std::string& named, const FoundCheckpoint& checkpoint) {
  if (named == checkpoint.name) return true;
  Key key{.step = parse_digits(named)};
  const ParsedName parsed = parse_name(named);
  if (const std::optional<PatternMatch> match = checkpoint.layout->match(named)) {
    key = match->key();
  } else if (parsed.shape == parse_name(checkpoint.name).shape && parsed.may_have_key()) {
    key = keys_of({&parsed, 1}, {}).keys.front();
  }
  if (!key.step || !checkpoint.key.step ||
      key.epoch.has_value() != checkpoint.key.epoch.has_value())
    return std::nullopt;
  return checkpoint.key <= key;
}

// An empty pointer is being rewritten after a save. It proves nothing, and the files decide.
void check_pointer(Inspector& inspector) {
  const FoundCheckpoint& checkpoint = inspector.checkpoint();
  const Layout& layout = *checkpoint.layout;
  const Entries& beside = inspector.beside();

  const std::string named = read_pointer(beside, layout.pointer).value_or("");
  const std::optional<bool> is_reached = has_reached(named, checkpoint);
  if (is_reached == true) inspector.mark_finished();
  if (is_reached == false)
    inspector.fault(FaultKind::kUnfinished, beside, layout.pointer, "still names " + named);
  if (layout.pointer_text.empty()) return;

  const std::string step =
      checkpoint.key.step ? std::to_string(*checkpoint.key.step) : checkpoint.name;
  const std::string text =
      layout.filled(replace_all(layout.pointer_text, "{step}", step), checkpoint);
  Inspection& result = inspector.result();
  result.side_files[layout.pointer] = text;
  result.loads_from_folder = true;
  // The text must be exact. Loaders do not accept quotes and comments, as read_pointer() does.
  const std::unique_ptr<Bytes> bytes = beside.open(layout.pointer);
  result.is_pointed_at =
      bytes && bytes->size() <= text.size() + 2 && trim(bytes->read(0, bytes->size())) == text;
}

// Requires and checks a path or glob from the description. Returns the entries that it matches.
std::vector<std::string> require(const std::string& path, const Entries& own,
                                 Inspector& inspector) {
  const Layout& layout = *inspector.checkpoint().layout;
  const DescribedPath wanted(path, own, inspector);
  const Entries& folder = wanted.folder;
  const bool is_glob = path.find_first_of("*?[") != path.npos;
  const std::vector<std::string> found =
      is_glob ? folder.expand(wanted.name) : std::vector{wanted.name};
  std::vector<std::string> files = found;
  std::erase_if(files, [&](const std::string& name) {
    return folder.has_folder(name) && !folder.inner(name).names().empty();
  });
  // A file that the user requires is missing for certain. A file that a built-in layout requires
  // only raises a doubt, since another release of the trainer may not write it.
  if (found.empty() || (!is_glob && !wanted.exists())) {
    if (layout.is_user_defined) inspector.missing(folder, wanted.name);
    inspector.excuse_absent_files();
    inspector.absent(folder, wanted.name);
  }
  if (is_glob && wanted.name == path) inspector.expect_like_neighbors(folder, {path});
  inspector.check_files(folder, files);
  if (layout.is_user_defined && !layout.markers.empty()) {
    const DescribedPath marker = marker_of(own, inspector);
    if (&marker.folder == &folder) inspector.check_marker_is_last(folder, marker.name, files);
  }
  return found;
}

void read_step(const Entries& own, Inspector& inspector) {
  const Layout& layout = *inspector.checkpoint().layout;
  const DescribedPath file(layout.step_file, own, inspector);
  std::optional<std::int64_t>& step = inspector.result().position.step;
  if (layout.step_key.empty()) {
    const auto text = read_pointer(file.folder, file.name);
    if (!text) return inspector.missing(file.folder, file.name);
    step = parse_digits(*text);
  } else if (may_be_container(file.name)) {
    step = inspector.read_torch(file.folder, file.name)[layout.step_key].integer();
  } else if (const auto json = inspector.read_json(file.folder, file.name)) {
    if (const auto value = json_integer(*json, layout.step_key)) step = value;
  }
  if (step) return;
  inspector.fault(
      FaultKind::kNotUnderstood, file.folder, file.name,
      "holds no whole number" + (layout.step_key.empty() ? "" : " under " + layout.step_key));
}

}  // namespace

void check_end_of_save(const Entries& own, Inspector& inspector) {
  const Layout& layout = *inspector.checkpoint().layout;
  for (const std::string& path : layout.unfinished) {
    const DescribedPath sign(path, own, inspector);
    if (sign.exists())
      inspector.fault(FaultKind::kUnfinished, sign.folder, sign.name,
                      "marks the checkpoint as unfinished");
  }
  if (!layout.pointer.empty()) check_pointer(inspector);
  if (!layout.markers.empty() && !layout.code.checks_marker)
    check_marker(marker_of(own, inspector), inspector);
}

void check_described_files(const Entries& own, Inspector& inspector) {
  const FoundCheckpoint& checkpoint = inspector.checkpoint();
  const Layout& layout = *checkpoint.layout;
  for (const std::string& path : layout.optimizer) {
    const Entries& folder = DescribedPath(path, own, inspector).folder;
    inspector.in_part(FileRole::kOptimizer,
                      [&] { inspector.add_beyond_weights(folder, require(path, own, inspector)); });
  }
  for (const std::string& path : layout.required) require(path, own, inspector);
  if (!layout.step_file.empty()) read_step(own, inspector);
  inspector.expect_like_neighbors(own, layout.optional);
  if (layout.code.inspect != nullptr) return;

  if (!inspector.run_folder().has_folder(checkpoint.entry)) {
    inspector.check_files(inspector.beside(), {name_of(checkpoint.entry)});
  } else if (layout.markers.empty() && layout.required.empty() && layout.optimizer.empty()) {
    inspector.fault(FaultKind::kNotUnderstood, inspector.beside(), name_of(checkpoint.entry),
                    "is a folder, and its layout names no marker and no required file");
  }
  Inspection& result = inspector.result();
  result.metrics = metrics_in(checkpoint.name);
  result.loadable = true;
  result.resumable = true;
  if (layout.optimizer.empty()) {
    result.why_inseparable =
        "the layout " + layout.name + " does not say which files are the optimizer's";
  }
}

}  // namespace stage
