#pragma once

#include <string_view>

namespace stage {

// Where an item keeps its manifest, and a tier its state. Never payload.
inline constexpr const char* kStateFolder = ".stage";

// Names that stage may put beside a destination when the tier's state folder cannot serve.
inline constexpr std::string_view kDraftPrefix = ".stage-draft-";
inline constexpr std::string_view kClaimPrefix = ".stage-claim-";
inline constexpr std::string_view kUserStatePrefix = ".stage-user-";

}  // namespace stage
