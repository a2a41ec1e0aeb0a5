#pragma once

#include <cstdint>
#include <string>

#include "core/locations/location.h"

namespace stage {

// The folders in which a tier keeps models and checkpoints.
inline constexpr const char* kPulledFolder = "pretrained_models";
inline constexpr const char* kModelsFolder = "models";
inline constexpr const char* kPromotedFolder = "checkpoints";

// A name can match an item, its versions and its source. These are one match. A name that was
// promoted stands for the content of its newest promote, whatever has become of the source.
enum class Prefer : std::uint8_t {
  kPromoted,  // That promote; else the source's present state; if that is gone, the newest item.
  kSource,    // The same, but a source that itself goes by the name comes first, to be promoted
              // again.
  kItem,      // The newest item, of the promoted content if there is any; else the source.
};

struct Match {
  Place place;         // For a path, or a name in `names:`, it need not exist.
  std::string origin;  // Where the match's items first came from; it may be gone.
  // For a name that was promoted, the source of that promote. `origin` is then the promoted item.
  std::string promoted_from;
};

// Finds what a user means by `location`. A bare name is looked up in `names:`, as a path, among
// items, and in each tier's folders of models. Throws Failure::kNotFound, saying where it looked,
// and Failure::kUsage, listing the matches, if they are unrelated.
Match look_up(Context& context, const std::string& location, Prefer prefer);

// The same, but the place exists.
Place look_up_existing(Context& context, const std::string& location, Prefer prefer);

}  // namespace stage
