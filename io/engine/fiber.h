#pragma once

#include <functional>
#include <memory>

namespace stage {

// A function with a stack of its own, which can pause in the middle and be resumed later on the
// same thread. It may pause anywhere, also in a destructor or a catch block.
class Fiber {
 public:
  // `body` starts at the first resume(). It must not throw. A fiber that has been started may be
  // destroyed only after its body has returned.
  explicit Fiber(std::function<void()> body);
  ~Fiber();
  Fiber(const Fiber&) = delete;
  Fiber& operator=(const Fiber&) = delete;

  void resume();  // Called from outside the fiber. Runs the body until it pauses or returns.
  void pause();   // Called by the body. Returns control to the caller of resume().

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace stage
