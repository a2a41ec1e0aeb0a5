#include <bit>

#include "core/formats/pickle.h"
#include "core/formats/pickle_tree.h"

namespace stage {

using enum PickleKind;

PickleValue::PickleValue(std::shared_ptr<const PickleTree> tree, std::uint32_t id)
    : tree_(std::move(tree)), id_(id) {}

PickleKind PickleValue::kind() const { return tree_ ? tree_->kind(id_) : kAbsent; }

std::size_t PickleValue::size() const {
  if (!exists() || kind() == kGlobal || kind() == kObject) return 0;
  return kind() == kDict ? tree_->size(id_) / 2 : tree_->size(id_);
}

std::optional<bool> PickleValue::boolean() const {
  if (kind() != kBool) return std::nullopt;
  return tree_->bits(id_) != 0;
}

std::optional<std::int64_t> PickleValue::integer() const {
  if (kind() != kInt) return std::nullopt;
  return static_cast<std::int64_t>(tree_->bits(id_));
}

std::optional<double> PickleValue::number() const {
  if (const auto whole = integer()) return static_cast<double>(*whole);
  if (kind() != kFloat) return std::nullopt;
  return std::bit_cast<double>(tree_->bits(id_));
}

std::optional<std::string> PickleValue::text() const {
  if (kind() != kString && kind() != kBytes) return std::nullopt;
  return std::string(tree_->text(id_));
}

std::optional<std::string> PickleValue::text_or_enum() const {
  if (kind() != kObject) return text();
  if (class_name().ends_with(".getattr")) return args().item(1).text();
  return args().size() == 1 ? args().item(0).text() : std::nullopt;
}

PickleValue PickleValue::operator[](std::string_view key) const {
  // The state of an object with __slots__ is a pair of dicts.
  for (const PickleValue& dict :
       {*this, part(PickleTree::kEntries), state(), state().item(0), state().item(1)}) {
    if (PickleValue value = dict.find(key); value.exists()) return value;
  }
  return {};
}

std::vector<std::pair<PickleValue, PickleValue>> PickleValue::entries() const {
  const PickleValue dict = kind() == kDict ? *this : part(PickleTree::kEntries);
  std::vector<std::pair<PickleValue, PickleValue>> all;
  all.reserve(dict.size());
  for (std::size_t i = 0; i < dict.size(); ++i) {
    all.emplace_back(dict.child(2 * i), dict.child(2 * i + 1));
  }
  return all;
}

std::vector<PickleValue> PickleValue::items() const {
  std::vector<PickleValue> all;
  while (item(all.size()).exists()) all.push_back(item(all.size()));
  return all;
}

PickleValue PickleValue::item(std::size_t index) const {
  const PickleValue list = kind() == kList || kind() == kTuple ? *this : part(PickleTree::kItems);
  return index < list.size() ? list.child(index) : PickleValue();
}

std::string PickleValue::class_name() const {
  const PickleValue global = kind() == kGlobal ? *this : part(PickleTree::kCallable);
  if (global.kind() != kGlobal) return {};
  return global.child(0).text().value_or("") + "." + global.child(1).text().value_or("");
}

PickleValue PickleValue::args() const { return part(PickleTree::kArgs); }

PickleValue PickleValue::state() const { return part(PickleTree::kState); }

PickleValue PickleValue::child(std::size_t index) const {
  return {tree_, tree_->child(id_, index)};
}

PickleValue PickleValue::part(std::size_t index) const {
  return kind() == kObject ? child(index) : PickleValue();
}

// From the back, since a key that was set twice has its later value.
PickleValue PickleValue::find(std::string_view key) const {
  if (kind() != kDict) return {};
  for (std::size_t i = size(); i > 0; --i) {
    const PickleTree::Id name = tree_->child(id_, 2 * i - 2);
    if (tree_->kind(name) == kString && tree_->text(name) == key) return child(2 * i - 1);
  }
  return {};
}

}  // namespace stage
