#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "core/formats/bytes.h"

namespace stage {

enum class Soundness : std::uint8_t {
  kSound,
  kDamaged,  // Cut short, or at odds with itself.
  kUnknown,  // A format, version or dtype that we do not know, or past a reader's bounds.
};

struct ContainerCheck {
  Soundness soundness = Soundness::kUnknown;
  std::string why;  // Unless it is sound. Follows the file's name: "is 1 byte short".
  // Where the format tells: how many bytes of tensors it holds.
  std::optional<std::uint64_t> tensor_bytes;
};

// Why a file is unknown whose content is in no format that has a reader. Nothing speaks against it.
inline constexpr const char* kUncheckedFormat = "is not in a format that can be checked";

// As in model.safetensors.index.json, and pytorch_model.bin.index.fp16.json for a variant.
bool is_shard_index(const std::string& name);

// Whether a file of this name may be a container that check_container() knows. The `._NAME` that a
// Mac puts beside a file is none.
bool may_be_container(const std::string& name);

// Checks the structure of the file `name` from its header and its tail, without reading its
// payload. Whatever the bytes are, it throws only if storage fails.
ContainerCheck check_container(const std::string& name, const Bytes& bytes);

}  // namespace stage
