#pragma once

#include <chrono>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "io/engine/engine.h"
#include "io/engine/request.h"

namespace stage {

using Instant = std::chrono::steady_clock::time_point;
using Duration = std::chrono::steady_clock::duration;

class PathCache;
class StallGuard;

// Returns why the command should stop, or nothing while it may go on.
using StopReason = std::function<std::optional<std::string>()>;

// Runs many tasks on one thread, over one engine. A task is ordinary blocking code: while it waits
// for a request the others run, and the requests of all tasks reach the engine as one batch. Tasks
// take turns only where they wait, so the data that they share needs no locks.
//
// The code that constructs the scheduler is its first task. A scheduler is not thread-safe.
class Scheduler {
 public:
  struct Task;

  explicit Scheduler(Engine& engine, StopReason stop_reason = {}, StallGuard* stall_guard = nullptr,
                     PathCache* path_cache = nullptr);
  ~Scheduler();  // Requires: every spawned task has ended.
  Scheduler(const Scheduler&) = delete;
  Scheduler& operator=(const Scheduler&) = delete;

  static Instant now() { return std::chrono::steady_clock::now(); }
  Engine& engine() const { return engine_; }
  const StopReason& stop_reason() const { return stop_reason_; }

  // Performs `request` and returns its result. EINTR and EAGAIN are retried here for all callers.
  std::int64_t perform(Request request);

  // Performs `request` without the StallGuard, which itself calls this. While the request is in
  // flight, asks `keep_waiting` after each `tick`. If the answer is no, returns nothing and leaves
  // the request with the engine.
  std::optional<std::int64_t> perform_unguarded(Request& request, Duration tick = {},
                                                const std::function<bool()>& keep_waiting = {});

  void set_storage_hint(Storage storage) { storage_ = storage; }  // Applies to all later requests.

  // Runs `work`, which must not throw, on another CPU, and waits for it.
  void compute(std::function<void()> work);

  // Throws Failure::kStopped if the command has been asked to stop.
  void check_stop() const;

  // Both throw as check_stop() does if the command is asked to stop during the sleep.
  void sleep_until(Instant deadline);
  void sleep_for(Duration duration) { sleep_until(now() + duration); }

  // A counter that rises with each completed request and each note_progress(). It stands still when
  // the command is stalled.
  std::uint64_t progress() const { return progress_; }
  void note_progress() { ++progress_; }

  // The primitives below are for tasks.h. Other code uses TaskGroup and Condition.
  void spawn(std::function<void()> body);  // `body` must not throw.
  Task* current() const { return current_; }
  void park(std::optional<Instant> deadline = {});  // Sleeps until wake() or the deadline.
  void wake(Task* task);

 private:
  void run_until_first_task_is_ready();
  void poll();

  Engine& engine_;
  StopReason stop_reason_;
  StallGuard* stall_guard_;
  PathCache* path_cache_;
  // The first task is the thread itself, without a fiber.
  std::vector<std::unique_ptr<Task>> tasks_;
  std::vector<Task*> unused_;
  std::deque<Task*> ready_;
  std::multimap<Instant, Task*> alarms_;
  std::vector<Request*> batch_;
  std::vector<Request*> done_;
  Task* current_;
  std::uint64_t progress_ = 0;
  Storage storage_ = Storage::kUnknown;
};

}  // namespace stage
