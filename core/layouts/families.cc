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
    const auto& left = shape.parsed[a].numbers;
    const auto& right = shape.parsed[b].numbers;
    const auto [x, y] =
        std::ranges::mismatch(left, right, {}, &NameNumber::value, &NameNumber::value);
    return x == left.end() || y == right.end() ? a < b : x->value < y->value;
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
  // A layout without a check is fully described by its pattern, so these names have no key.
  if (match && layout->code.inspect == nullptr) return {};
  NameKeys keys =
      keys_of(shape.parsed, [&](std::size_t i) { return folder.modified(shape.names[i]); });
  if (layout == nullptr || !layout->code.reads_step) return keys;
  // The check reads the step from the file, so the name's numbers count only if they are labelled.
  const bool names_step = shape.parsed.front().has(NumberKind::kStep);
  if (!names_step && !keys.counts_epochs) return {};
  for (Key& key : keys.keys) key = names_step ? key : Key{.epoch = key.step};
  keys.counts_epochs = false;
  return keys;
}

// The text that tells two checkpoints with the same key apart: a metric, the date in a name that
// has no key, or a mark for a temporary file whose finished name exists too.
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
