#include "cli/colour.h"

#include <fmt/color.h>

#include <array>

namespace stage {

bool allows_colour(const Caller& caller) {
  return caller.variable("NO_COLOR").empty() && caller.variable("TERM") != "dumb";
}

std::string styled(const std::string& text, Style style) {
  using Colour = fmt::terminal_color;
  const std::array<fmt::text_style, 6> styles{fmt::text_style(),      fmt::emphasis::bold,
                                              fmt::fg(Colour::green), fmt::fg(Colour::yellow),
                                              fmt::fg(Colour::red),   fmt::fg(Colour::cyan)};
  return text.empty() ? text : fmt::format(styles.at(static_cast<std::size_t>(style)), "{}", text);
}

}  // namespace stage
