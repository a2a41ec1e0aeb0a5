#pragma once

#include <functional>
#include <memory>

namespace stage {

// A function with a stack of its own, which can pause in the middle and be resumed later on the
// same thread. It may pause anywhere, also in a destructor or a catch block.
class Fiber {
 public:
  // `body` starts at the first resume(). It must not throw, and must have returned by the time
  // that a started fiber is destroyed.
  explicit Fiber(std::function<void()> body);
  ~Fiber();
  Fiber(const Fiber&) = delete;
  Fiber& operator=(const Fiber&) = delete;

  void resume();  // From outside: runs the body until it pauses or returns.
  void pause();   // From inside: returns to whoever called resume().

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace stage
