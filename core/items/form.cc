#include "core/items/form.h"

#include <algorithm>
#include <array>

namespace stage {
namespace {

struct Names {
  Packing packing;
  std::string_view word;
  std::string_view suffix;
};

constexpr std::array kNames{Names{Packing::kTensor, "tensor", ".stz"},
                            Names{Packing::kZstd, "zstd", ".zst"},
                            Names{Packing::kPlain, "plain", ""}};

const Names& names_of(Packing packing) {
  return *std::ranges::find(kNames, packing, &Names::packing);
}

}  // namespace

std::string_view to_string(Packing packing) { return names_of(packing).word; }

std::optional<Packing> packing_named(std::string_view name) {
  const auto* found = std::ranges::find(kNames, name, &Names::word);
  return found != kNames.end() ? std::optional(found->packing) : std::nullopt;
}

std::string to_string(ItemForm form) {
  std::string packing(to_string(form.packing));
  if (!form.is_bundled) return packing;
  return form.packing == Packing::kPlain ? "bundled" : "bundled+" + packing;
}

std::optional<ItemForm> form_named(std::string_view name) {
  for (const Names& names : kNames) {
    for (const ItemForm form : {ItemForm{names.packing, false}, ItemForm{names.packing, true}}) {
      if (to_string(form) == name) return form;
    }
  }
  return std::nullopt;
}

std::string_view suffix_of(Packing packing) { return names_of(packing).suffix; }

Packing packing_by_suffix(std::string_view name) {
  return std::ranges::find_if(kNames, [&](const Names& one) { return name.ends_with(one.suffix); })
      ->packing;
}

std::string stored_path(const std::string& path, Form form) {
  return form.has_suffix ? path + std::string(suffix_of(form.packing)) : path;
}

}  // namespace stage
