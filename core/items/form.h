#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "io/codec/packing.h"

namespace stage {

// Whether a file is stored plain or packed, and under which name.
struct Form {
  Packing packing = Packing::kPlain;
  // Whether the stored name ends in the packing's suffix. In an item, a packed file's always does.
  bool has_suffix = false;
  bool is_in_shard = false;  // It has no name on storage, but lies in a shard of a bundled item.

  bool operator==(const Form&) const = default;

  static Form in_item(Packing packing) { return {packing, packing != Packing::kPlain}; }
  bool is_packed() const { return packing != Packing::kPlain; }
  bool is_plain() const { return !is_packed() && !is_in_shard; }
};

// How an item stores its content. The same content in another form is another version.
struct ItemForm {
  Packing packing = Packing::kPlain;  // Some of its files may be plain all the same.
  bool is_bundled = false;            // Its small files lie in tar shards.

  bool operator==(const ItemForm&) const = default;

  // Only a plain item can be loaded where it lies.
  bool is_plain() const { return *this == ItemForm(); }
};

std::string to_string(ItemForm form);  // As for its packing, or "bundled", or "bundled+zstd".
std::optional<ItemForm> form_named(std::string_view name);

std::string_view to_string(Packing packing);  // "plain", "tensor" or "zstd"
std::optional<Packing> packing_named(std::string_view name);

std::string_view suffix_of(Packing packing);  // "", ".stz" or ".zst"
Packing packing_by_suffix(std::string_view name);

// The path under which the file `path` is stored in `form`.
std::string stored_path(const std::string& path, Form form);

}  // namespace stage
