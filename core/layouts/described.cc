#include "core/layouts/described.h"

#include <algorithm>

#include "core/base/text.h"
#include "core/layouts/layout.h"
#include "core/layouts/names.h"
#include "core/layouts/pointer.h"
#include "policies/name_keys.h"

namespace stage {
namespace {

// A path of the description, split into the folder that it starts at and the rest.
struct DescribedPath {
  DescribedPath(const std::string& path, const Entries& own, const Inspector& inspector)
      : folder(path.starts_with("../") ? inspector.beside() : own),
        name(inspector.save().layout->filled(path.substr(path.starts_with("../") ? 3 : 0),
                                             inspector.save())) {}

  bool exists() const { return folder.view().facts(folder.path_of(name)).has_value(); }

  const Entries& folder;
  std::string name;
};

// The first of the markers that is there, or else the first of all.
DescribedPath marker_of(const Entries& own, const Inspector& inspector) {
  const std::vector<std::string>& markers = inspector.save().layout->markers;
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

// Whether a pointer that names `named` has reached the save. Nothing if it does not tell.
std::optional<bool> has_reached(const std::string& named, const Save& save) {
  if (named == save.name) return true;
  Key key{.step = whole_number(named)};
  const ParsedName parsed = parse_name(named);
  if (const std::optional<PatternMatch> match = save.layout->match(named)) {
    key = match->key();
  } else if (parsed.shape == parse_name(save.name).shape && parsed.may_have_key()) {
    key = keys_of({&parsed, 1}, {}).keys.front();
  }
  if (!key.step || !save.key.step || key.epoch.has_value() != save.key.epoch.has_value())
    return std::nullopt;
  return save.key <= key;
}

// A pointer that names nothing is being rewritten after a save, and then the files decide.
void check_pointer(Inspector& inspector) {
  const Save& save = inspector.save();
  const Layout& layout = *save.layout;
  const Entries& beside = inspector.beside();
  const std::string path = beside.path_of(layout.pointer);
  const std::string named = read_pointer(beside.view(), path).value_or("");
  const std::optional<bool> is_reached = has_reached(named, save);
  if (is_reached == true) inspector.mark_finished();
  if (is_reached == false)
    inspector.fault(FaultKind::kUnfinished, beside, layout.pointer, "still names " + named);
  if (layout.pointer_text.empty()) return;

  const std::string step = save.key.step ? std::to_string(*save.key.step) : save.name;
  const std::string text = layout.filled(replace_all(layout.pointer_text, "{step}", step), save);
  Inspection& result = inspector.result();
  result.side_files[layout.pointer] = text;
  result.loads_from_folder = true;
  // A loader does not forgive the quotes, comments and paths that read_pointer() does.
  const std::unique_ptr<Bytes> bytes = beside.view().open(path);
  result.is_pointed_at =
      bytes && bytes->size() <= text.size() + 2 && trim(bytes->read(0, bytes->size())) == text;
}

// Returns the files that `path` stands for.
std::vector<std::string> require(const std::string& path, const Entries& own,
                                 Inspector& inspector) {
  const Layout& layout = *inspector.save().layout;
  const DescribedPath wanted(path, own, inspector);
  const Entries& folder = wanted.folder;
  const bool is_glob = path.find_first_of("*?[") != path.npos;
  const std::vector<std::string> found =
      is_glob ? folder.expand(wanted.name) : std::vector{wanted.name};
  std::vector<std::string> files = found;
  std::erase_if(files, [&](const std::string& name) {
    return folder.has_folder(name) && !folder.inner(name).names().empty();
  });
  // The user vouches for a file, whereas a built-in layout may have met another release.
  if (found.empty() || (!is_glob && !wanted.exists())) {
    if (layout.is_users) inspector.missing(folder, wanted.name);
    inspector.excuse_absent_files();
    inspector.absent(folder, wanted.name);
  }
  if (is_glob && wanted.name == path) inspector.expect_like_neighbors(folder, {path});
  inspector.check_files(folder, files);
  if (layout.is_users && !layout.markers.empty()) {
    const DescribedPath marker = marker_of(own, inspector);
    if (&marker.folder == &folder) inspector.check_marker_is_last(folder, marker.name, files);
  }
  return found;
}

void read_step(const Entries& own, Inspector& inspector) {
  const Layout& layout = *inspector.save().layout;
  const DescribedPath file(layout.step_file, own, inspector);
  std::optional<std::int64_t>& step = inspector.result().position.step;
  if (layout.step_key.empty()) {
    const auto text = read_pointer(own.view(), file.folder.path_of(file.name));
    if (!text) return inspector.missing(file.folder, file.name);
    step = whole_number(*text);
  } else if (may_be_container(file.name)) {
    step = inspector.read_torch(file.folder, file.name)[layout.step_key].integer();
  } else if (const auto json = inspector.read_json(file.folder, file.name)) {
    const auto value = json->find(layout.step_key);
    if (value != json->end() && value->is_number_integer()) step = value->get<std::int64_t>();
  }
  if (step) return;
  inspector.fault(
      FaultKind::kNotUnderstood, file.folder, file.name,
      "holds no whole number" + (layout.step_key.empty() ? "" : " under " + layout.step_key));
}

}  // namespace

void check_end_of_save(const Entries& own, Inspector& inspector) {
  const Layout& layout = *inspector.save().layout;
  for (const std::string& path : layout.unfinished) {
    const DescribedPath sign(path, own, inspector);
    if (sign.exists())
      inspector.fault(FaultKind::kUnfinished, sign.folder, sign.name, "is still there");
  }
  if (!layout.pointer.empty()) check_pointer(inspector);
  if (!layout.markers.empty() && !layout.code.checks_marker)
    check_marker(marker_of(own, inspector), inspector);
}

void check_described_files(const Entries& own, Inspector& inspector) {
  const Save& save = inspector.save();
  const Layout& layout = *save.layout;
  for (const std::string& path : layout.optimizer) {
    const Entries& folder = DescribedPath(path, own, inspector).folder;
    inspector.in_part(FileRole::kOptimizer,
                      [&] { inspector.add_beyond_weights(folder, require(path, own, inspector)); });
  }
  for (const std::string& path : layout.required) require(path, own, inspector);
  if (!layout.step_file.empty()) read_step(own, inspector);
  inspector.expect_like_neighbors(own, layout.optional);
  if (layout.code.inspect != nullptr) return;

  if (!inspector.top().has_folder(save.entry)) {
    inspector.check_files(inspector.beside(), {name_of(save.entry)});
  } else if (layout.markers.empty() && layout.required.empty() && layout.optimizer.empty()) {
    inspector.fault(FaultKind::kNotUnderstood, inspector.beside(), name_of(save.entry),
                    "is a folder, and its layout names no marker and no required file");
  }
  Inspection& result = inspector.result();
  result.metrics = metrics_in(save.name);
  result.loadable = true;
  result.resumable = true;
  if (layout.optimizer.empty()) {
    result.why_inseparable =
        "the layout " + layout.name + " does not say which files are the optimizer's";
  }
}

}  // namespace stage
