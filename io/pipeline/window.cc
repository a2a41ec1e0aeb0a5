#include "io/pipeline/window.h"

#include <algorithm>
#include <chrono>

namespace stage {
namespace {

constexpr double kSmallestGain = 1.15;  // Anything less may be noise, and is not worth the memory.
constexpr std::chrono::milliseconds kShortestTrial{100};
constexpr std::chrono::seconds kRestTime{10};

}  // namespace

// The throughput is the data in flight divided by the time that a piece takes (Little's law).
// Unlike a count of the bytes per interval, this is known after a single round of slow requests.
void Window::finish(const Start& start, std::size_t bytes, Instant now) {
  if (pieces_to_pass_ > 0) --pieces_to_pass_;
  // A piece that found the window half empty says nothing about the window's size.
  if (start.trial != trial_ || 4 * start.pieces_in_flight <= 3 * size_.pieces) return;
  if (samples_++ == 0) trial_start_ = start.time;
  bytes_in_flight_ += static_cast<double>(bytes * start.pieces_in_flight);
  seconds_ += std::chrono::duration<double>(now - start.time).count();
  const Duration shortest = step_ == Step::kRest ? Duration(kRestTime) : Duration(kShortestTrial);
  if (samples_ >= size_.pieces / 8 && now - trial_start_ >= shortest)
    conclude(bytes_in_flight_ / seconds_);
}

void Window::conclude(double bytes_per_second) {
  // The storage may have changed during a rest, so what was measured then is the new baseline.
  const bool is_baseline = step_ == Step::kMeasure || step_ == Step::kRest;
  if (is_baseline || bytes_per_second > kSmallestGain * best_bytes_per_second_) {
    best_ = size_;
    best_bytes_per_second_ = bytes_per_second;
    if (is_baseline) step_ = Step::kMoreRequests;
  } else {
    step_ = step_ == Step::kMoreRequests ? Step::kLargerRequests : Step::kRest;
  }
  if (step_ == Step::kMoreRequests && size_for(step_) == best_) step_ = Step::kLargerRequests;
  if (size_for(step_) == best_) step_ = Step::kRest;
  // Larger requests must not be timed while they wait behind smaller ones.
  pieces_to_pass_ = step_ == Step::kLargerRequests ? size_.pieces : 0;
  size_ = size_for(step_);
  ++trial_;
  samples_ = 0;
  bytes_in_flight_ = seconds_ = 0;
}

WindowSize Window::size_for(Step step) const {
  const std::size_t more = std::min(2 * best_.pieces, widest_.pieces);
  if (step == Step::kMoreRequests) return {more, best_.pieces_per_request};
  if (step == Step::kLargerRequests && best_.pieces_per_request < widest_.pieces_per_request)
    return {more, 2 * best_.pieces_per_request};
  return best_;
}

}  // namespace stage
