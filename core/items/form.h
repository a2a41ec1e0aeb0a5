#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "io/codec/packing.h"

namespace stage {

// How a file lies on storage.
struct Form {
  Packing packing = Packing::kPlain;
  // Whether its name has the packing's suffix added. Only a packed file outside an item may lack
  // it.
  bool has_suffix = false;

  bool operator==(const Form&) const = default;

  static Form in_item(Packing packing) { return {packing, packing != Packing::kPlain}; }
  bool is_packed() const { return packing != Packing::kPlain; }
};

std::string_view to_string(Packing packing);  // "plain", "tensor" or "zstd"
std::optional<Packing> packing_named(std::string_view name);

std::string_view suffix_of(Packing packing);  // "", ".stz" or ".zst"
Packing packing_by_suffix(std::string_view name);

// Where the file `path` lies in that form.
std::string stored_path(const std::string& path, Form form);

}  // namespace stage
