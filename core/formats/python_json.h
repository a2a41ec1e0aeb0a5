#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <string_view>

#include "core/formats/bytes.h"
#include "core/formats/container.h"

// JSON as Python writes it: bare NaN, Infinity and -Infinity are numbers, half a surrogate pair
// becomes U+FFFD, and a byte order mark may lead. Of two equal keys the later one counts.
//
// nlohmann's parser cannot stand in for this one, even through SAX. It refuses those numbers, 1e999
// and half pairs, takes the NULs of a crash for the end, and holds each string whole in memory.
namespace stage {

// The depth is limited in every file. The other limits count only what is kept of a file.
inline constexpr std::size_t kMaxJsonBytes = 128 << 20;
inline constexpr std::size_t kMaxJsonDepth = 64;
inline constexpr std::size_t kMaxJsonValues = 4 << 20;

// The `why` of a file whose JSON exceeds one of these limits.
std::string past_json_bounds();

// Checks that a file of any size is one whole JSON value. A large indented file is accepted by its
// head and tail alone, if its last line closes what its first line opens.
ContainerCheck check_json(const Bytes& bytes);

struct JsonFile {
  ContainerCheck check;
  nlohmann::json root;                      // Null unless the file is sound.
  std::optional<std::string> repeated_key;  // A key that an object holds twice, if there is one.
};

// Says whether to keep an element of the array that is the member `key` of the top-level object.
// `root_so_far` holds the members that come before that array, and the elements kept so far.
using JsonElementFilter = std::function<bool(
    const nlohmann::json& root_so_far, const std::string& key, const nlohmann::json& element)>;

// Reads a file of any size, as long as what is kept of it stays within the limits.
JsonFile read_json_file(const Bytes& bytes, const JsonElementFilter& keep = {});
// Parses text. The result is damaged if the text is malformed, and unknown if it exceeds a limit.
JsonFile read_json_text(std::string_view text);
// Returns only the value of read_json_text(), or nothing unless the text is sound.
std::optional<nlohmann::json> parse_python_json(std::string_view text);

// These look up a member in a value of any type. If the member is absent or of another type, the
// result is null, nothing or the empty string.
const nlohmann::json& json_field(const nlohmann::json& object, std::string_view key);
std::optional<std::int64_t> json_integer(const nlohmann::json& object, std::string_view key);
std::string json_text(const nlohmann::json& object, std::string_view key);

}  // namespace stage
