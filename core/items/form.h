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

  bool operator==(const Form&) const = default;

  static Form in_item(Packing packing) { return {packing, packing != Packing::kPlain}; }
  bool is_packed() const { return packing != Packing::kPlain; }
};

std::string_view to_string(Packing packing);  // "plain", "tensor" or "zstd"
std::optional<Packing> packing_named(std::string_view name);

std::string_view suffix_of(Packing packing);  // "", ".stz" or ".zst"
Packing packing_by_suffix(std::string_view name);

// The path under which the file `path` is stored in `form`.
std::string stored_path(const std::string& path, Form form);

}  // namespace stage
