#pragma once

#include <cstdint>
#include <string>

#include "core/tiers/context.h"

namespace stage {

enum class Style : std::uint8_t { kPlain, kHeading, kGood, kDoubtful, kBad, kAdvice };

// Whether the user's environment lets a terminal show colour.
bool allows_colour(const Caller& caller);

// Returns `text` between the escape sequences that show it in `style` on a terminal.
std::string styled(const std::string& text, Style style);

}  // namespace stage
