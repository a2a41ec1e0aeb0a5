#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>

namespace stage {

// These parsers take any letter case and spaces around the unit. They throw Failure::kUsage,
// quoting the text, for what is malformed, ambiguous, negative or too large.

// Returns the bytes in "312", "800G", "800GiB" or "1.5 tb". K, M, G, T and P are powers of 1024, as
// in rsync and Slurm, and so are KiB and the like. KB and the like are powers of 1000.
std::uint64_t parse_size(std::string_view text);

// A limit that is typed with no unit and is below this is taken for a slip: `800` meant 800G.
inline constexpr std::uint64_t kUnitlessBytesMin = 1'000'000;

// Throws for a size such as "1.500G", which is 1500G to much of the world. It is for sizes that
// people type. Programs print such figures too, and mean decimals.
void refuse_thousands_point(std::string_view size);

// Returns the bytes per second in a size with an optional "/s". Zero is refused.
std::uint64_t parse_rate(std::string_view text);

// Reads "90s", "1.5h", "40 days" or "3m 20s". A unit is required, and the most is 100 years.
std::chrono::seconds parse_duration(std::string_view text);

// Reads "2027-06-30" as the start of that day in UTC. A time and a zone may follow, as in
// "2027-06-30 18:00" or "2027-06-30T18:00:00+02:00".
std::chrono::sys_seconds parse_date(std::string_view text);

// Reads "500000" or "500_000".
std::uint64_t parse_count(std::string_view text);

// Returns "312 B" or "1.5 GiB", rounded to one decimal.
std::string format_size(std::uint64_t bytes);

// Returns "3m 20s" or "40d": the two largest units, rounded down. A negative duration is "0s".
std::string format_duration(std::chrono::seconds duration);

// Returns "2027-06-30", or "2027-06-30T16:00:00Z" for any other time than midnight in UTC.
std::string format_date(std::chrono::sys_seconds time);

}  // namespace stage
