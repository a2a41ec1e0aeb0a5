#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace stage {

// The name of a save that is one file, as in "model-0100.pt" or "weights.02-0.35.keras".
struct FileName {
  std::string series;  // What the saves of one series have in common, up to the step.
  std::optional<std::int64_t> step;
};

// Nothing unless `name` ends with one of `extensions`. The step is the number after "step" or
// "iter", or else after a word such as "epoch", or else the last whole number that stands by
// itself.
std::optional<FileName> parse_file_name(std::string_view name,
                                        const std::vector<std::string_view>& extensions);

// Whether a script would give this name, with no step in it, to a checkpoint that it saves over.
bool names_lone_checkpoint(std::string_view series);

}  // namespace stage
