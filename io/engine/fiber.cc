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

void swap_with_this_threads(ExceptionState& saved) {
  std::swap(saved, *reinterpret_cast<ExceptionState*>(abi::__cxa_get_globals()));
}

// A sanitizer must be told of each change between the two sides of a fiber. Each change is a call
// of enter() and then entered(), or of leave() and then left().
#ifdef STAGE_ADDRESS_SANITIZER
class Switches {
 public:
  explicit Switches(const context::stack_context& stack)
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
    void* frames = nullptr;  // Those that the sanitizer keeps apart from the stack.
  };

  Stack inside_;
  Stack outside_;
};
#elif defined(STAGE_THREAD_SANITIZER)
class Switches {
 public:
  explicit Switches(const context::stack_context& /*stack*/) {}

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
struct Switches {
  explicit Switches(const context::stack_context& /*stack*/) {}

  void enter() {}
  void entered() {}
  void leave(bool /*is_for_good*/) {}
  void left() {}
};
#endif

}  // namespace

struct Fiber::State {
  context::stack_context stack = context::protected_fixedsize_stack(kStackBytes).allocate();
  Switches switches{stack};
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
        state.switches.entered();
        state.outside = std::move(outside);
        body();
        state.switches.leave(true);
        return std::move(state.outside);
      });
}

Fiber::~Fiber() = default;

void Fiber::resume() {
  swap_with_this_threads(state_->exceptions);
  state_->switches.enter();
  state_->inside = std::move(state_->inside).resume();
  state_->switches.left();
  swap_with_this_threads(state_->exceptions);
}

void Fiber::pause() {
  state_->switches.leave(false);
  state_->outside = std::move(state_->outside).resume();
  state_->switches.entered();
}

}  // namespace stage
