#pragma once

#include <cstdint>

#include "io/engine/tasks.h"

namespace stage {

// Lets tasks through one at a time, in the order of their tickets: `first`, `first` + 1 and so on.
class Sequencer {
 public:
  explicit Sequencer(Scheduler& scheduler, std::uint64_t first = 0)
      : next_(first), advanced_(scheduler) {}

  // Waits until it is the turn of `ticket`. Returns false if any task has called give_up().
  bool wait_for(std::uint64_t ticket) {
    while (!has_given_up_ && next_ != ticket) advanced_.wait();
    return !has_given_up_;
  }
  // Passes the turn to the next ticket.
  void advance() {
    ++next_;
    advanced_.notify_all();
  }
  void give_up() {
    has_given_up_ = true;
    advanced_.notify_all();
  }

 private:
  std::uint64_t next_;
  bool has_given_up_ = false;
  Condition advanced_;
};

}  // namespace stage
