#pragma once

#include <string_view>

namespace stage {

// The folder in which an item keeps its manifest, and a tier its state. It never holds user data.
inline constexpr const char* kStateFolder = ".stage";

// The folders in which a tier keeps models and checkpoints.
inline constexpr const char* kPulledFolder = "pretrained_models";
inline constexpr const char* kModelsFolder = "models";
inline constexpr const char* kPromotedFolder = "checkpoints";

// The prefixes of names that stage may create beside a destination, when it cannot use the tier's
// state folder.
inline constexpr std::string_view kDraftPrefix = ".stage-draft-";
inline constexpr std::string_view kClaimPrefix = ".stage-claim-";
inline constexpr std::string_view kUserStatePrefix = ".stage-user-";

// The temporary folder in which an unknown file system is tested.
inline constexpr std::string_view kProbePrefix = ".stage-probe-";

// Whether `name` is that of a state folder, or has one of these prefixes.
constexpr bool is_own_name(std::string_view name) {
  return name == kStateFolder || name.starts_with(kDraftPrefix) || name.starts_with(kClaimPrefix) ||
         name.starts_with(kUserStatePrefix) || name.starts_with(kProbePrefix);
}

}  // namespace stage
