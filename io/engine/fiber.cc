#include "io/engine/fiber.h"

#include <cxxabi.h>

#include <boost/context/fiber.hpp>
#include <boost/context/protected_fixedsize_stack.hpp>
#include <utility>

#include "io/base/sanitizers.h"

#ifdef STAGE_ADDRESS_SANITIZER
#include <sanitizer/common_interface_defs.h>
#elif defined(STAGE_THREAD_SANITIZER)
#include <sanitizer/tsan_interface.h>
#endif

namespace stage {
namespace {

namespace context = boost::context;

constexpr std::size_t kStackBytes = std::size_t{256} << 10;

// The Itanium ABI's record of exceptions being thrown and handled. The runtime keeps one per
// thread, so fibers that pause while handling an exception would otherwise see each other's.
struct ExceptionState {
  void* caught = nullptr;
  unsigned uncaught = 0;
};

void swap_with_thread_state(ExceptionState& saved) {
  std::swap(saved, *reinterpret_cast<ExceptionState*>(abi::__cxa_get_globals()));
}

// Tells a sanitizer of each switch of stacks. A switch into the fiber calls enter() before and
// entered() after it. A switch out of the fiber calls leave() and left() in the same way.
#ifdef STAGE_ADDRESS_SANITIZER
class SanitizerHooks {
 public:
  explicit SanitizerHooks(const context::stack_context& stack)
      : inside_{static_cast<char*>(stack.sp) - stack.size, stack.size} {}

  void enter() { __sanitizer_start_switch_fiber(&outside_.frames, inside_.bottom, inside_.size); }
  void entered() {
    __sanitizer_finish_switch_fiber(inside_.frames, &outside_.bottom, &outside_.size);
  }
  void leave(bool is_for_good) {
    __sanitizer_start_switch_fiber(is_for_good ? nullptr : &inside_.frames, outside_.bottom,
                                   outside_.size);
  }
  void left() const { __sanitizer_finish_switch_fiber(outside_.frames, nullptr, nullptr); }

 private:
  struct Stack {
    const void* bottom = nullptr;
    std::size_t size = 0;
    void* frames = nullptr;  // The frames that AddressSanitizer keeps off the real stack.
  };

  Stack inside_;
  Stack outside_;
};
#elif defined(STAGE_THREAD_SANITIZER)
class SanitizerHooks {
 public:
  explicit SanitizerHooks(const context::stack_context& /*stack*/) {}

  void enter() {
    outside_ = __tsan_get_current_fiber();
    __tsan_switch_to_fiber(inside_.get(), 0);
  }
  void entered() {}
  void leave(bool /*is_for_good*/) { __tsan_switch_to_fiber(outside_, 0); }
  void left() {}

 private:
  std::unique_ptr<void, void (*)(void*)> inside_{__tsan_create_fiber(0), __tsan_destroy_fiber};
  void* outside_ = nullptr;
};
#else
struct SanitizerHooks {
  explicit SanitizerHooks(const context::stack_context& /*stack*/) {}

  void enter() {}
  void entered() {}
  void leave(bool /*is_for_good*/) {}
  void left() {}
};
#endif

}  // namespace

struct Fiber::State {
  context::stack_context stack = context::protected_fixedsize_stack(kStackBytes).allocate();
  SanitizerHooks hooks{stack};
  context::fiber inside;
  context::fiber outside;
  ExceptionState exceptions;
};

Fiber::Fiber(std::function<void()> body) : state_(std::make_unique<State>()) {
  State& state = *state_;
  state.inside = context::fiber(
      std::allocator_arg, context::preallocated(state.stack.sp, state.stack.size, state.stack),
      context::protected_fixedsize_stack(kStackBytes),
      [&state, body = std::move(body)](context::fiber&& outside) {
        state.hooks.entered();
        state.outside = std::move(outside);
        body();
        state.hooks.leave(true);
        return std::move(state.outside);
      });
}

Fiber::~Fiber() = default;

void Fiber::resume() {
  swap_with_thread_state(state_->exceptions);
  state_->hooks.enter();
  state_->inside = std::move(state_->inside).resume();
  state_->hooks.left();
  swap_with_thread_state(state_->exceptions);
}

void Fiber::pause() {
  state_->hooks.leave(false);
  state_->outside = std::move(state_->outside).resume();
  state_->hooks.entered();
}

}  // namespace stage
