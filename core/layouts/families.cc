#include "core/layouts/families.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <utility>

#include "policies/name_keys.h"

namespace stage {
namespace {

void sort_by_numbers(Shape& shape) {
  std::vector<std::size_t> order(shape.names.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, [&](std::size_t a, std::size_t b) {
    if (std::ranges::equal(shape.parsed[a].numbers, shape.parsed[b].numbers, {}, &NameNumber::value,
                           &NameNumber::value))
      return a < b;
    return std::ranges::lexicographical_compare(shape.parsed[a].numbers, shape.parsed[b].numbers,
                                                {}, &NameNumber::value, &NameNumber::value);
  });
  Shape sorted;
  for (const std::size_t i : order) {
    sorted.names.push_back(std::move(shape.names[i]));
    sorted.parsed.push_back(std::move(shape.parsed[i]));
  }
  shape = std::move(sorted);
}

NameKeys keys_for(const Entries& folder, const Shape& shape, const Layout* layout) {
  const std::optional<PatternMatch> match =
      layout != nullptr ? layout->match(shape.example()) : std::nullopt;
  if (match && match->key().is_set()) {
    NameKeys keys{.label = Label::kStrong, .counts_epochs = match->step.empty()};
    for (const ParsedName& name : shape.parsed)
      keys.keys.push_back(layout->match(name.finished).value_or(PatternMatch()).key());
    return keys;
  }
  // A description that says nothing more about its saves says that their names have no count.
  if (match && layout->code.inspect == nullptr) return {};
  NameKeys keys = keys_of(shape.parsed, [&](std::size_t i) {
    return folder.view().facts(folder.path_of(shape.names[i])).value_or(FileFacts()).modified;
  });
  if (layout == nullptr || !layout->code.reads_step) return keys;
  // The step in the file counts, so of the name only a labelled step or epoch may.
  const bool names_step = shape.parsed.front().has(NumberKind::kStep);
  if (!names_step && !keys.counts_epochs) return {};
  for (Key& key : keys.keys) key = names_step ? key : Key{.epoch = key.step};
  keys.counts_epochs = false;
  return keys;
}

// What tells apart two saves with the same key: a metric, the date in a name that has no key, or
// that one is a temporary file beside its finished twin.
std::string variant_of(const Entries& folder, const ParsedName& name, bool is_numbered) {
  std::string variant = name.is_temporary && folder.has(name.finished) ? "/" : "";
  for (const NameNumber& number : name.numbers) {
    if (number.kind == NumberKind::kMetric || (!is_numbered && number.may_be_key()))
      variant.append(name.text_of(number)).append(" ");
  }
  return variant;
}

}  // namespace

std::vector<Shape> shapes_in(const Entries& folder) {
  std::map<std::string, Shape> by_shape;
  for (const std::string& name : folder.names()) {
    if (name.starts_with('.')) continue;
    if (format_of(name) == FileFormat::kOther && !has_temporary_mark(name)) continue;
    ParsedName parsed = parse_name(name);
    if (parsed.is_temporary && format_of(parsed.finished) == FileFormat::kOther) continue;
    Shape& shape = by_shape[parsed.shape];
    shape.names.push_back(name);
    shape.parsed.push_back(std::move(parsed));
  }
  std::vector<Shape> shapes;
  for (auto& one : by_shape) sort_by_numbers(shapes.emplace_back(std::move(one.second)));
  return shapes;
}

const Family::Group* Family::find(const Key& key) const {
  const auto found = std::ranges::lower_bound(groups, key, {}, &Group::key);
  return found != groups.end() && found->key == key ? &*found : nullptr;
}

std::vector<Family> families_of(const Entries& folder, const Shape& shape, const Layout* layout) {
  const NameKeys keys = keys_for(folder, shape, layout);
  std::map<std::string, std::map<std::pair<Key, std::string>, std::vector<std::string>>> grouped;
  for (std::size_t i = 0; i < shape.names.size(); ++i) {
    const Key key = keys.keys.empty() ? Key() : keys.keys[i];
    auto& groups = grouped[keys.trainings.empty() ? "" : keys.trainings[i]];
    groups.try_emplace(groups.end(), {key, variant_of(folder, shape.parsed[i], key.is_set())})
        ->second.push_back(shape.names[i]);
  }
  std::string identity;
  for (const NameNumber& number : shape.parsed.back().numbers) {
    if (number.kind == NumberKind::kIdentity)
      identity.append(shape.parsed.back().text_of(number)).append(" ");
  }
  std::vector<Family> families;
  for (auto& [training, groups] : grouped) {
    Family& family = families.emplace_back(
        Family{shape.parsed.back(), identity + training, keys.label, keys.counts_epochs});
    family.groups.reserve(groups.size());
    for (auto& [key, names] : groups) family.groups.push_back({key.first, std::move(names)});
  }
  return families;
}

}  // namespace stage
