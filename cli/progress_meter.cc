#include "cli/progress_meter.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "core/base/units.h"

namespace stage {

double ProgressMeter::fraction() const {
  if (done_bytes_ >= total_bytes_) return 1;
  return static_cast<double>(done_bytes_) / static_cast<double>(total_bytes_);
}

std::string ProgressMeter::figures(Instant now) const {
  const double seconds = std::max(std::chrono::duration<double>(now - start_).count(), 1e-3);
  const auto rate = static_cast<std::uint64_t>(static_cast<double>(done_bytes_) / seconds);
  std::string text =
      fmt::format("{}%  {} of {}  {}/s", static_cast<int>(100 * fraction()),
                  format_size(done_bytes_), format_size(total_bytes_), format_size(rate));
  if (done_bytes_ == 0) return text;
  const auto left = static_cast<std::int64_t>(std::ceil(seconds * (1 / fraction() - 1)));
  return text + "  " + format_duration(std::chrono::seconds(left)) + " left";
}

std::string ProgressMeter::line(Instant now) const { return verb_ + " " + figures(now); }

std::string ProgressMeter::bar(Instant now, std::size_t columns) const {
  // The bar's width must not depend on the width of the figures, or it would jitter.
  constexpr std::size_t kTextColumns = 68;
  constexpr std::size_t kWidestBar = 40;
  std::string text = line(now);
  if (columns > kTextColumns + 4) {
    const std::size_t width = std::min(columns - kTextColumns, kWidestBar);
    const auto filled = static_cast<std::size_t>(fraction() * static_cast<double>(width));
    text = verb_ + " [" + std::string(filled, '#') + std::string(width - filled, '-') + "] " +
           figures(now);
  }
  return text.substr(0, columns - 1);
}

}  // namespace stage
