#include "io/engine/scheduler.h"

#include <algorithm>
#include <cerrno>
#include <utility>

#include "io/base/error.h"
#include "io/engine/fiber.h"
#include "io/engine/path_cache.h"
#include "io/engine/stalls.h"

namespace stage {
namespace {

using std::chrono::milliseconds;

constexpr int kMaxRetries = 100;  // With the growing pause below, about five seconds.
constexpr milliseconds kStopCheckInterval{100};

}  // namespace

struct Scheduler::Task {
  std::unique_ptr<Fiber> fiber;
  std::function<void()> body;
  bool parked = false;
};

Scheduler::Scheduler(Engine& engine, StopReason stop_reason, StallGuard* stall_guard,
                     PathCache* path_cache)
    : engine_(engine),
      stop_reason_(std::move(stop_reason)),
      stall_guard_(stall_guard),
      path_cache_(path_cache),
      current_(tasks_.emplace_back(std::make_unique<Task>()).get()) {}

Scheduler::~Scheduler() {
  STAGE_CHECK(unused_.size() + 1 == tasks_.size());
  for (Task* task : unused_) task->fiber->resume();  // A fiber without a body returns.
}

std::int64_t Scheduler::perform(Request request) {
  request.storage = storage_;
  if (path_cache_ != nullptr) {
    if (const std::optional<std::int64_t> known = path_cache_->answer(request)) return *known;
  }
  const std::int64_t result =
      stall_guard_ != nullptr ? stall_guard_->perform(*this, request) : *perform_unguarded(request);
  if (path_cache_ != nullptr) path_cache_->remember(request, result);
  return result;
}

std::optional<std::int64_t> Scheduler::perform_unguarded(
    Request& request, Duration tick, const std::function<bool()>& keep_waiting) {
  for (int retries = 0;; ++retries) {
    request.waiter = current_;
    request.result = Request::kInFlight;
    batch_.push_back(&request);
    while (request.waiter != nullptr) {
      park(keep_waiting ? std::optional(now() + tick) : std::nullopt);
      if (request.waiter == nullptr || !keep_waiting || keep_waiting()) continue;
      request.waiter = nullptr;
      return std::nullopt;
    }
    const bool transient = request.result == -EINTR || request.result == -EAGAIN;
    // A close must not be repeated: it releases the descriptor whatever it returns.
    if (!transient || request.op == Op::kClose || retries == kMaxRetries) return request.result;
    request.must_block = true;
    if (retries > 0) park(now() + milliseconds(retries));
  }
}

void Scheduler::compute(std::function<void()> work) {
  STAGE_CHECK(perform({.op = Op::kCompute, .data = &work}) == 0);
}

void Scheduler::check_stop() const {
  if (!stop_reason_) return;
  if (const std::optional<std::string> reason = stop_reason_()) {
    throw Error(Failure::kStopped, "stopped early: " + *reason,
                "run the same command again to resume");
  }
}

void Scheduler::sleep_until(Instant deadline) {
  while (now() < deadline) {
    check_stop();
    if (path_cache_ != nullptr) path_cache_->end();
    park(std::min(deadline, now() + kStopCheckInterval));
  }
}

void Scheduler::spawn(std::function<void()> body) {
  if (unused_.empty()) {
    auto fresh = std::make_unique<Task>();
    fresh->fiber = std::make_unique<Fiber>([this, task = fresh.get()] {
      while (task->body) {
        std::exchange(task->body, nullptr)();
        unused_.push_back(task);
        task->fiber->pause();
      }
    });
    unused_.push_back(tasks_.emplace_back(std::move(fresh)).get());
  }
  Task* task = unused_.back();
  unused_.pop_back();
  task->body = std::move(body);
  ready_.push_back(task);
}

void Scheduler::park(std::optional<Instant> deadline) {
  Task* self = current_;
  self->parked = true;
  const auto alarm = deadline ? alarms_.emplace(*deadline, self) : alarms_.end();
  if (self->fiber) {
    self->fiber->pause();
  } else {
    run_until_first_task_is_ready();
  }
  if (deadline) alarms_.erase(alarm);
}

void Scheduler::wake(Task* task) {
  if (std::exchange(task->parked, false)) ready_.push_back(task);
}

void Scheduler::run_until_first_task_is_ready() {
  while (true) {
    while (ready_.empty()) poll();
    current_ = ready_.front();
    ready_.pop_front();
    if (!current_->fiber) return;
    current_->fiber->resume();
  }
}

void Scheduler::poll() {
  Engine::Timeout timeout;
  if (!alarms_.empty()) timeout = std::max(Duration::zero(), alarms_.begin()->first - now());
  engine_.exchange(batch_, done_, timeout);
  batch_.clear();
  for (Request* request : done_) {
    if (void* waiter = std::exchange(request->waiter, nullptr)) wake(static_cast<Task*>(waiter));
  }
  progress_ += done_.size();
  done_.clear();
  if (alarms_.empty()) return;
  const auto due_end = alarms_.upper_bound(now());
  for (auto alarm = alarms_.begin(); alarm != due_end; ++alarm) wake(alarm->second);
}

}  // namespace stage
