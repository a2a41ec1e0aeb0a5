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

class Stalls;

// Says why the command should stop, once it should.
using StopReason = std::function<std::optional<std::string>()>;

// Runs many tasks on one thread, over one engine. A task is ordinary blocking code: while it waits
// for a request the others run, and the requests of all of them reach the engine as one batch.
// Tasks take turns only where they wait, so the data that they share needs no locks.
//
// The code that made the scheduler is its first task. Not thread-safe.
class Scheduler {
 public:
  struct Task;

  explicit Scheduler(Engine& engine, StopReason stop_reason = {}, Stalls* stalls = nullptr);
  ~Scheduler();  // Requires: every spawned task has ended.
  Scheduler(const Scheduler&) = delete;
  Scheduler& operator=(const Scheduler&) = delete;

  static Instant now() { return std::chrono::steady_clock::now(); }
  Engine& engine() const { return engine_; }
  const StopReason& stop_reason() const { return stop_reason_; }

  // Returns the request's result. EINTR and EAGAIN are retried here, for every caller.
  std::int64_t perform(Request request);

  // For Stalls. While the request is under way, asks `keep_waiting` after each `tick`. If that says
  // no, returns nothing, and the request stays with the engine.
  std::optional<std::int64_t> carry_out(Request& request, Duration tick = {},
                                        const std::function<bool()>& keep_waiting = {});

  void expect(Storage storage) { storage_ = storage; }  // For all later requests.

  // Runs `work`, which must not throw, on another CPU, and waits for it.
  void compute(std::function<void()> work);

  // Throws Failure::kStopped if the command has been asked to stop.
  void check_stop() const;

  // Calls check_stop() several times a second meanwhile.
  void sleep_until(Instant deadline);
  void sleep_for(Duration duration) { sleep_until(now() + duration); }

  // Rises with each completed request and each note_progress(), and so stands still on a stall.
  std::uint64_t progress() const { return progress_; }
  void note_progress() { ++progress_; }

  // The parts that tasks.h is made of.
  void spawn(std::function<void()> body);  // `body` must not throw.
  Task* current() const { return current_; }
  void park(std::optional<Instant> deadline = {});  // Until wake(), or the deadline.
  void wake(Task* task);

 private:
  void run_until_first_task_is_ready();
  void poll();

  Engine& engine_;
  StopReason stop_reason_;
  Stalls* stalls_;
  std::vector<std::unique_ptr<Task>> tasks_;  // The first has no fiber: it is the thread itself.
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
