#include "policies/best_trial.h"

#include <algorithm>
#include <cmath>

namespace stage {
namespace {

constexpr double kLeastGain = 1.1;

double log_speed(const std::vector<double>& rates) {
  double sum = 0;
  for (const double rate : rates) sum += std::log(rate);
  return sum / static_cast<double>(rates.size());
}

}  // namespace

BestTrial choose_best_trial(std::span<const std::vector<double>> trials) {
  const std::vector<double>& first = trials.front();
  const std::vector<double>& last = trials.back();
  // The noise is measured rate by rate, so that a rise in one does not hide a fall in another.
  std::vector<double> factors;
  for (std::size_t i = 0; i < first.size(); ++i)
    factors.push_back(std::max(first[i] / last[i], last[i] / first[i]));
  BestTrial best{.noise = std::exp(log_speed(factors))};

  const double of_defaults = std::max(log_speed(first), log_speed(last));
  for (std::size_t index = 1; index + 1 < trials.size(); ++index) {
    const double gain = std::exp(log_speed(trials[index]) - of_defaults);
    if (gain > std::max({best.gain, best.noise, kLeastGain})) best = {index, gain, best.noise};
  }
  return best;
}

}  // namespace stage
