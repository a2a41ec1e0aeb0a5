#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>

namespace stage {

// The parsers take any letter case and spaces around the unit. They throw Failure::kUsage, quoting
// the text, for what is malformed, ambiguous, negative or too large.

// Bytes, from "312", "800G", "800GiB" or "1.5 tb". K, M, G, T and P are powers of 1024, as in rsync
// and Slurm, and so are KiB and the like; KB and the like are powers of 1000.
std::uint64_t parse_size(std::string_view text);

// Bytes per second, from a size with an optional "/s". Never zero.
std::uint64_t parse_rate(std::string_view text);

// From "90s", "1.5h", "40 days" or "3m 20s". A unit is required. At most 100 years.
std::chrono::seconds parse_duration(std::string_view text);

// From "500000" or "500_000".
std::uint64_t parse_count(std::string_view text);

// "312 B", "1.5 GiB", "800 GiB": rounded to one decimal.
std::string format_size(std::uint64_t bytes);

// "3m 20s", "40d": the largest unit and the next, without the rest. Negative times are "0s".
std::string format_duration(std::chrono::seconds duration);

}  // namespace stage
