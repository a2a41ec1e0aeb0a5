#include "policies/scrub.h"

#include <algorithm>
#include <numeric>
#include <utility>

namespace stage {

std::vector<std::size_t> choose_to_scrub(std::span<const ScrubCandidate> candidates, double share) {
  std::vector<std::size_t> order(candidates.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {},
                    [&](std::size_t i) { return std::pair(candidates[i].last_read, i); });
  if (share >= 1) return order;
  double left = 0;
  for (const ScrubCandidate& candidate : candidates)
    left += share * static_cast<double>(candidate.bytes);
  std::size_t count = 0;
  for (; count < order.size() && left > 0; ++count)
    left -= static_cast<double>(candidates[order[count]].bytes);
  order.resize(count);
  return order;
}

}  // namespace stage
