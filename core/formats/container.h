#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "core/formats/bytes.h"

// A container is a file whose format records its own structure, such as safetensors or a zip, so
// that a cut can be found without reading the payload.
namespace stage {

enum class Soundness : std::uint8_t {
  kSound,
  kDamaged,  // The file is cut short, or contradicts itself.
  kUnknown,  // Its format, version or dtype is not known, or it exceeds a reader's limits.
};

// The result of checking one file.
struct ContainerCheck {
  Soundness soundness = Soundness::kUnknown;
  std::string why;  // Empty if sound. In a message it follows the file's name: "is 1 byte short".
  // How many bytes of tensors the file holds, if its format says so.
  std::optional<std::uint64_t> tensor_bytes;
  // The files that a sound file cannot be loaded without, as paths from its folder, each with the
  // least length that it must have.
  std::map<std::string, std::uint64_t> needed_files;
};

// The `why` of a file in a format that has no reader. Nothing suggests that such a file is damaged.
inline constexpr const char* kUncheckedFormat = "is not in a format that can be checked";
// The `why` of an Arrow stream that stops between two record batches, which the format allows.
inline constexpr const char* kNoEndMark = "has no end mark, so its writer may not have finished";

// Whether the name is like model.safetensors.index.json or pytorch_model.bin.index.fp16.json.
bool is_shard_index(const std::string& name);

// Whether check_container() has a check for files of this name, as a part of a model or a
// checkpoint. It has none for the `._NAME` that a Mac puts beside a file.
bool may_be_container(const std::string& name);

// Whether it has one for this path as a part of a data set. Like their loaders, it passes over the
// files and folders whose names begin with a dot or an underscore.
bool may_be_data_file(const std::string& path);

// Checks the structure of the file `name` from its header and its tail, without reading its
// payload. Whatever the bytes are, it throws only if storage fails.
ContainerCheck check_container(const std::string& name, const Bytes& bytes);

}  // namespace stage
