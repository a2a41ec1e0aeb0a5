#pragma once

#include <cstddef>
#include <deque>
#include <exception>
#include <functional>
#include <optional>

#include "io/engine/scheduler.h"

namespace stage {

// Lets tasks wait for something that another task will bring about.
class Condition {
 public:
  explicit Condition(Scheduler& scheduler) : scheduler_(scheduler) {}

  void wait(std::optional<Instant> deadline = {});
  void notify_one();  // Wakes the task that has waited longest.
  void notify_all();

 private:
  Scheduler& scheduler_;
  std::deque<Scheduler::Task*> waiting_;
};

// Admits `count` tasks at a time, in the order in which they ask.
class Semaphore {
 public:
  class Permit {
   public:
    explicit Permit(Semaphore& semaphore);  // Waits for its turn.
    ~Permit();
    Permit(const Permit&) = delete;
    Permit& operator=(const Permit&) = delete;

   private:
    Semaphore& semaphore_;
  };

  Semaphore(Scheduler& scheduler, std::size_t count)
      : available_(static_cast<std::ptrdiff_t>(count)), released_(scheduler) {}

  void add_permit();  // From now on, one more task is admitted at a time.

 private:
  std::ptrdiff_t available_;  // A negative value counts the waiting tasks.
  Condition released_;
};

// Runs up to `limit` tasks at once, and rethrows their first exception to the group's owner. The
// destructor waits for the tasks, so declare a group after everything that its tasks use.
class TaskGroup {
 public:
  TaskGroup(Scheduler& scheduler, std::size_t limit);
  ~TaskGroup();
  TaskGroup(const TaskGroup&) = delete;
  TaskGroup& operator=(const TaskGroup&) = delete;

  bool is_full() const { return running_ >= limit_; }

  // Waits while the group is full. Throws instead of starting `body` once a task has failed.
  void spawn(std::function<void()> body);

  // Waits until a task ends. Returns false at once if none is running.
  bool wait_for_one();

  // Waits for all tasks, and rethrows the first exception.
  void join();

 private:
  void rethrow_failure() const;

  Scheduler& scheduler_;
  const std::size_t limit_;
  std::size_t running_ = 0;
  Condition ended_;
  std::exception_ptr failure_;
};

// Calls `body(0)` to `body(count - 1)`, `limit` at a time. Throws Failure::kStopped if the command
// is asked to stop.
void for_each_index(Scheduler& scheduler, std::size_t count, std::size_t limit,
                    const std::function<void(std::size_t)>& body);

// Calls `tick` in a background task after each `interval`, until `tick` throws or the Ticker is
// destroyed.
class Ticker {
 public:
  Ticker(Scheduler& scheduler, Duration interval, std::function<void()> tick);
  ~Ticker();  // Waits for a tick that is under way.
  Ticker(const Ticker&) = delete;
  Ticker& operator=(const Ticker&) = delete;

  // Starts the next tick now, without waiting for the rest of its interval.
  void hurry();

 private:
  bool ending_ = false;
  bool is_hurried_ = false;
  Condition call_;
  TaskGroup task_;
};

}  // namespace stage
