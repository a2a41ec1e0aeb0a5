#pragma once

#include <cstddef>
#include <cstdint>

#include "io/engine/scheduler.h"
#include "io/fs/tuning.h"

namespace stage {

// Finds out how much a pipeline should have in flight. It doubles the number of requests for as
// long as that raises the throughput, then their size, and then rests for a while before it tries
// again. It makes no request itself, and reads no clock.
class Window {
 public:
  // What was true when a piece got its buffer.
  struct Start {
    Instant time;
    std::size_t pieces_in_flight = 0;  // The piece itself is one of them.
    std::uint64_t trial = 0;
  };

  Window(WindowSize first, WindowSize widest) : size_(first), best_(first), widest_(widest) {}

  WindowSize size() const { return size_; }

  Start start(Instant now, std::size_t pieces_in_flight) const {
    return {now, pieces_in_flight, pieces_to_pass_ > 0 ? 0 : trial_};
  }
  // Takes note of a piece of `bytes` bytes that has been read and consumed. May change size().
  void finish(const Start& start, std::size_t bytes, Instant now);

 private:
  enum class Step : std::uint8_t { kMeasure, kMoreRequests, kLargerRequests, kRest };

  void conclude(double bytes_per_second);
  WindowSize size_for(Step step) const;

  WindowSize size_;
  WindowSize best_;
  WindowSize widest_;
  double best_bytes_per_second_ = 0;

  // One trial measures one size.
  Step step_ = Step::kMeasure;
  std::uint64_t trial_ = 1;
  std::size_t pieces_to_pass_ = 0;  // Until these have finished, no piece is measured.
  Instant trial_start_;
  std::size_t samples_ = 0;
  double bytes_in_flight_ = 0;  // This and the seconds are summed over the samples.
  double seconds_ = 0;
};

}  // namespace stage
