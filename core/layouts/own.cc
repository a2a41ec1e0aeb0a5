#include "core/layouts/own.h"

#include <fnmatch.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <utility>

#include "core/layouts/names.h"
#include "core/layouts/pointer.h"
#include "core/layouts/series.h"
#include "core/settings/text.h"
#include "io/path.h"

namespace stage {
namespace {

constexpr std::string_view kStep = "{step}";
constexpr std::string_view kBeside = "../";

bool matches(const std::string& glob, const std::string& name) {
  return fnmatch(glob.c_str(), name.c_str(), FNM_PERIOD) == 0;
}

// The digits that {step} stands for in `name`: empty if `pattern` has none, nothing if it does not
// match. Of several ways to match, the last number counts.
std::optional<std::string> match(const std::string& pattern, const std::string& name) {
  const std::size_t at = pattern.find(kStep);
  if (at == pattern.npos)
    return matches(pattern, name) ? std::optional<std::string>("") : std::nullopt;
  std::optional<std::string> found;
  for (std::size_t start = name.find_first_of(kDigits); start != name.npos;) {
    const std::size_t end = std::min(name.find_first_not_of(kDigits, start), name.size());
    const std::string digits = name.substr(start, end - start);
    const std::string rest = "x" + name.substr(end);  // Here a dot does not hide a file.
    if (whole_number(digits) && matches(pattern.substr(0, at), name.substr(0, start)) &&
        matches("x" + pattern.substr(at + kStep.size()), rest)) {
      found = digits;
    }
    start = name.find_first_of(kDigits, end);
  }
  return found;
}

class DescribedLayout final : public Layout {
 public:
  explicit DescribedLayout(OwnLayout description) : described_(std::move(description)) {}

  std::string name() const override { return described_.name; }

  void find(const Entries& folder, Run& run) const override {
    std::vector<Save> saves;
    std::vector<std::string> companions;
    for (const std::string& name : folder.names()) {
      const std::optional<std::string> digits = match(described_.pattern, name);
      if (!digits) continue;
      Save save = save_at(folder.path(), name, whole_number(*digits));
      for (const std::string& path : all_paths()) {
        const std::string beside = path.starts_with(kBeside) ? path_in_folder(path, save) : "";
        if (beside == name || !folder.has(beside)) continue;
        if (std::ranges::count(save.members, beside) == 0) save.members.push_back(beside);
        companions.push_back(beside);
      }
      save.is_overwritten_in_place = described_.pattern.find_first_of("{*?[") == std::string::npos;
      saves.push_back(std::move(save));
    }
    // A pattern that ends in * also matches the files beside a save.
    std::ranges::sort(companions);
    std::erase_if(
        saves, [&](const Save& save) { return std::ranges::binary_search(companions, save.name); });
    add_series(std::move(saves), run);
  }

  std::vector<std::string> markers(const Save& save) const override {
    if (described_.marker.empty()) return {};
    return {path_in_folder(described_.marker, save)};
  }

  void inspect(const Entries& folder, Inspector& inspector) const override {
    const Save& save = inspector.save();
    if (!described_.marker.empty()) {
      check_marker(folder, inspector);
      inspector.mark_finished();
    }
    if (!inspector.beside().has_folder(save.name)) {
      inspector.check_files(inspector.beside(), {save.name});
    } else if (described_.marker.empty() && described_.required.empty() &&
               described_.optimizer.empty()) {
      inspector.doubt(inspector.beside(), save.name,
                      "is a folder, and its layout names no marker and no required file");
    }
    for (const std::string& path : described_.required) require(folder, path, inspector);
    for (const std::string& path : described_.optimizer) {
      inspector.add_beyond_weights(holder_of(folder, path, inspector),
                                   require(folder, path, inspector));
    }
    if (!described_.step_file.empty()) read_step(folder, inspector);
    Inspection& result = inspector.result();
    result.metrics = metrics_in(save.name);
    result.loadable = true;
    result.resumable = true;
    if (described_.optimizer.empty()) {
      result.why_inseparable =
          "the layout " + name() + " does not say which files are the optimizer's";
    }
  }

 private:
  std::vector<std::string> all_paths() const {
    std::vector<std::string> paths = described_.required;
    paths.insert(paths.end(), described_.optimizer.begin(), described_.optimizer.end());
    paths.insert(paths.end(), {described_.marker, described_.step_file});
    return paths;
  }

  // With {name} and {step} filled in, and from the folder that holder_of() gives.
  std::string filled(std::string_view path, const Save& save) const {
    if (path.starts_with(kBeside)) path.remove_prefix(kBeside.size());
    const std::string digits = match(described_.pattern, save.name).value_or("");
    return replace_all(replace_all(path, kStep, digits), "{name}", save.name);
  }

  std::string path_in_folder(const std::string& path, const Save& save) const {
    return join(path.starts_with(kBeside) ? "" : save.name, filled(path, save));
  }

  static const Entries& holder_of(const Entries& folder, const std::string& path,
                                  const Inspector& inspector) {
    // NOLINTNEXTLINE(bugprone-return-const-ref-from-parameter): `folder` is never a temporary.
    return path.starts_with(kBeside) ? inspector.beside() : folder;
  }

  // Unlike any other file it may be empty, as `touch` leaves it.
  void check_marker(const Entries& folder, Inspector& inspector) const {
    const Entries& holder = holder_of(folder, described_.marker, inspector);
    const std::string marker = filled(described_.marker, inspector.save());
    if (marker.ends_with(".json") || may_be_container(marker))
      return inspector.check_files(holder, {marker});
    if (!holder.view().facts(holder.path_of(marker))) inspector.missing(holder, marker);
  }

  // Returns the files that `path` stands for.
  std::vector<std::string> require(const Entries& folder, const std::string& path,
                                   Inspector& inspector) const {
    const Entries& holder = holder_of(folder, path, inspector);
    const std::string wanted = filled(path, inspector.save());
    std::vector<std::string> files;
    if (path.find_first_of("*?[") == path.npos) {
      if (holder.has_folder(wanted) && !holder.inner(wanted).names().empty()) return {wanted};
      files.push_back(wanted);
    } else {
      const Entries parent = holder.inner(parent_of(wanted));
      for (const std::string& name : parent.names()) {
        if (matches(name_of(wanted), name)) files.push_back(join(parent_of(wanted), name));
      }
      if (files.empty()) inspector.missing(holder, wanted);
      const std::string head = name_of(wanted.substr(0, wanted.find_first_of("*?[")));
      if (wanted == path && !head.empty()) inspector.compare_with_neighbor(parent, {head});
    }
    inspector.check_files(holder, files);
    if (!described_.marker.empty() && &holder == &holder_of(folder, described_.marker, inspector)) {
      inspector.check_marker_is_last(holder, filled(described_.marker, inspector.save()), files);
    }
    return files;
  }

  void read_step(const Entries& folder, Inspector& inspector) const {
    const Entries& holder = holder_of(folder, described_.step_file, inspector);
    const std::string file = filled(described_.step_file, inspector.save());
    std::optional<std::int64_t>& step = inspector.result().step;
    if (described_.step_key.empty()) {
      const std::optional<std::string> text = read_pointer(holder.view(), holder.path_of(file));
      if (!text) return inspector.missing(holder, file);
      step = whole_number(*text);
    } else if (may_be_container(file)) {
      step = inspector.read_torch(holder, file)[described_.step_key].integer();
    } else if (const std::optional<nlohmann::json> json = inspector.read_json(holder, file)) {
      const auto value = json->find(described_.step_key);
      if (value != json->end() && value->is_number_integer()) step = value->get<std::int64_t>();
    }
    if (step) return;
    inspector.fault(holder, file,
                    "holds no whole number" +
                        (described_.step_key.empty() ? "" : " under " + described_.step_key));
  }

  OwnLayout described_;
};

}  // namespace

std::unique_ptr<Layout> own_layout(const OwnLayout& description) {
  return std::make_unique<DescribedLayout>(description);
}

}  // namespace stage
