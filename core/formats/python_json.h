#pragma once

#include <cstddef>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <string_view>

#include "core/formats/bytes.h"
#include "core/formats/container.h"

// JSON as Python writes it: bare NaN, Infinity and -Infinity are numbers, half a surrogate pair
// becomes U+FFFD, and a byte order mark may lead. Of two equal keys the later one counts.
namespace stage {

// The depth bounds every file. The others bound only the strings and values that are kept.
inline constexpr std::size_t kMaxJsonBytes = 128 << 20;
inline constexpr std::size_t kMaxJsonDepth = 64;
inline constexpr std::size_t kMaxJsonValues = 4 << 20;

// Why a file cannot be checked whose JSON is past one of these.
std::string past_json_bounds();

// Whether a file of any size is one whole JSON value. Of a large file that is indented, it reads
// only the head and the tail if the last line closes what the first one opens.
ContainerCheck check_json(const Bytes& bytes);

// Nothing if it is cut, malformed or past a bound; `is_past_bounds` tells the last from the others.
// `repeated_key` is set to a key that an object holds twice, if there is one.
std::optional<nlohmann::json> parse_python_json(std::string_view text,
                                                bool* is_past_bounds = nullptr,
                                                std::optional<std::string>* repeated_key = nullptr);

}  // namespace stage
