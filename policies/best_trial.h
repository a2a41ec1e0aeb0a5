#pragma once

#include <cstddef>
#include <span>
#include <vector>

namespace stage {

// The settings that won among those that `stage bench` tried.
struct BestTrial {
  std::size_t index = 0;
  double gain = 1;   // The winner's speed divided by that of the defaults.
  double noise = 1;  // The factor by which the defaults' two trials differ.
};

// Each trial is a list of rates, all above zero and in the same order. The first and the last trial
// use the defaults, which win unless another trial leads by more than the noise and by at least a
// tenth. A trial's speed is the geometric mean of its rates.
BestTrial choose_best_trial(std::span<const std::vector<double>> trials);

}  // namespace stage
