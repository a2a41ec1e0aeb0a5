#include "io/engine/tasks.h"

#include <utility>

#include "io/base/error.h"

namespace stage {

void Condition::wait(std::optional<Instant> deadline) {
  Scheduler::Task* self = scheduler_.current();
  waiting_.push_back(self);
  scheduler_.park(deadline);
  if (deadline) std::erase(waiting_, self);
}

void Condition::notify_one() {
  if (waiting_.empty()) return;
  scheduler_.wake(waiting_.front());
  waiting_.pop_front();
}

void Condition::notify_all() {
  while (!waiting_.empty()) notify_one();
}

Semaphore::Permit::Permit(Semaphore& semaphore) : semaphore_(semaphore) {
  if (--semaphore_.available_ < 0) semaphore_.released_.wait();
}

Semaphore::Permit::~Permit() { semaphore_.add_permit(); }

void Semaphore::add_permit() {
  ++available_;
  released_.notify_one();
}

TaskGroup::TaskGroup(Scheduler& scheduler, std::size_t limit)
    : scheduler_(scheduler), limit_(limit), ended_(scheduler) {
  STAGE_CHECK(limit > 0);
}

TaskGroup::~TaskGroup() {
  while (running_ > 0) ended_.wait();
}

void TaskGroup::spawn(std::function<void()> body) {
  while (is_full()) ended_.wait();
  rethrow_failure();
  scheduler_.spawn([this, body = std::move(body)]() mutable {
    try {
      // The body's captures are destroyed here, while the task still counts as running, because
      // their destructors may wait for requests too.
      std::exchange(body, nullptr)();
    } catch (...) {
      if (!failure_) failure_ = std::current_exception();
    }
    --running_;
    ended_.notify_all();
  });
  ++running_;
}

bool TaskGroup::wait_for_one() {
  const bool any = running_ > 0;
  if (any) ended_.wait();
  rethrow_failure();
  return any;
}

void TaskGroup::join() {
  while (running_ > 0) ended_.wait();
  rethrow_failure();
}

void TaskGroup::rethrow_failure() const {
  if (failure_) std::rethrow_exception(failure_);
}

void for_each_index(Scheduler& scheduler, std::size_t count, std::size_t limit,
                    const std::function<void(std::size_t)>& body) {
  TaskGroup group(scheduler, limit);
  for (std::size_t index = 0; index < count; ++index) {
    scheduler.check_stop();
    group.spawn([&body, index] { body(index); });
  }
  group.join();
}

Ticker::Ticker(Scheduler& scheduler, Duration interval, std::function<void()> tick)
    : call_(scheduler), task_(scheduler, 1) {
  task_.spawn([this, interval, tick = std::move(tick)] {
    while (!ending_) {
      if (!is_hurried_) call_.wait(Scheduler::now() + interval);
      is_hurried_ = false;
      if (!ending_) tick();
    }
  });
}

Ticker::~Ticker() {
  ending_ = true;
  call_.notify_all();
}

void Ticker::hurry() {
  is_hurried_ = true;
  call_.notify_all();
}

}  // namespace stage
