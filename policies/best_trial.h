#pragma once

#include <cstddef>
#include <span>
#include <vector>

namespace stage {

struct BestTrial {
  std::size_t index = 0;
  double gain = 1;   // Its speed over that of the defaults.
  double noise = 1;  // The factor by which the defaults' two trials differ.
};

// Each trial is a list of the same rates, all above zero. The first and the last are of the
// defaults, which win unless another leads by more than the noise, and by a tenth at least. Speed
// is the geometric mean of the rates.
BestTrial choose_best_trial(std::span<const std::vector<double>> trials);

}  // namespace stage
