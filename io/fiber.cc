#include "io/fiber.h"

#include <cxxabi.h>

#include <boost/context/fiber.hpp>
#include <boost/context/protected_fixedsize_stack.hpp>
#include <utility>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/common_interface_defs.h>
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

struct StackRange {
  const void* bottom = nullptr;
  std::size_t size = 0;
};

// AddressSanitizer must be told of each change of stack.
#ifdef __SANITIZE_ADDRESS__
void leave_for(const StackRange& to) {
  __sanitizer_start_switch_fiber(nullptr, to.bottom, to.size);
}
void arrive_from(StackRange& from) {
  __sanitizer_finish_switch_fiber(nullptr, &from.bottom, &from.size);
}
#else
void leave_for(const StackRange& /*to*/) {}
void arrive_from(StackRange& /*from*/) {}
#endif

}  // namespace

struct Fiber::State {
  context::fiber inside;
  context::fiber outside;
  StackRange inside_stack;
  StackRange outside_stack;
  ExceptionState exceptions;
};

Fiber::Fiber(std::function<void()> body) : state_(std::make_unique<State>()) {
  context::protected_fixedsize_stack allocator(kStackBytes);
  const context::stack_context stack = allocator.allocate();
  State& state = *state_;
  state.inside_stack = {static_cast<char*>(stack.sp) - stack.size, stack.size};
  state.inside =
      context::fiber(std::allocator_arg, context::preallocated(stack.sp, stack.size, stack),
                     allocator, [&state, body = std::move(body)](context::fiber&& outside) {
                       arrive_from(state.outside_stack);
                       state.outside = std::move(outside);
                       body();
                       leave_for(state.outside_stack);
                       return std::move(state.outside);
                     });
}

Fiber::~Fiber() = default;

void Fiber::resume() {
  swap_with_this_threads(state_->exceptions);
  leave_for(state_->inside_stack);
  state_->inside = std::move(state_->inside).resume();
  arrive_from(state_->inside_stack);
  swap_with_this_threads(state_->exceptions);
}

void Fiber::pause() {
  leave_for(state_->outside_stack);
  state_->outside = std::move(state_->outside).resume();
  arrive_from(state_->outside_stack);
}

}  // namespace stage
