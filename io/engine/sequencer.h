#pragma once

#include <cstdint>

#include "io/engine/tasks.h"

namespace stage {

// Lets the holders of tickets `first`, `first` + 1... through in that order.
class Sequencer {
 public:
  explicit Sequencer(Scheduler& scheduler, std::uint64_t first = 0)
      : next_(first), turned_(scheduler) {}

  // Returns false if an earlier ticket's holder has given up.
  bool wait_for(std::uint64_t ticket) {
    while (!jammed_ && next_ != ticket) turned_.wait();
    return !jammed_;
  }
  void turn() {
    ++next_;
    turned_.notify_all();
  }
  void give_up() {
    jammed_ = true;
    turned_.notify_all();
  }

 private:
  std::uint64_t next_;
  bool jammed_ = false;
  Condition turned_;
};

}  // namespace stage
