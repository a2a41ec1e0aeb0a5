#pragma once

#include <condition_variable>
#include <cstddef>
#include <deque>
#include <memory>
#include <mutex>
#include <span>
#include <thread>
#include <vector>

#include "io/engine/engine.h"
#include "io/engine/request.h"

namespace stage {

// A pool of threads that execute requests. A thread starts only when all the others are busy, so
// their number follows the requests in flight. Only the owning thread may call the methods.
class WorkerPool {
 public:
  // The widest window of reads leaves some threads for hashing and for small requests.
  static constexpr std::size_t kMaxThreads = 384;

  // A deleter that leaks the pool if a request is still in flight, because a thread in a hung
  // system call can be neither stopped nor joined.
  struct DeleteIfIdle {
    void operator()(WorkerPool* pool) const;
  };
  using Owned = std::unique_ptr<WorkerPool, DeleteIfIdle>;

  WorkerPool();
  ~WorkerPool();
  WorkerPool(const WorkerPool&) = delete;
  WorkerPool& operator=(const WorkerPool&) = delete;

  // The number of requests that were submitted and not yet collected.
  std::size_t in_flight() const { return in_flight_; }

  void submit(std::span<Request* const> batch);

  // Appends the requests that have completed. Does not wait.
  void collect(std::vector<Request*>& done);

  // Returns once a request may have completed, `other_fd` (unless -1) is readable, or time is up.
  void wait(int other_fd, Engine::Timeout timeout) const;

 private:
  void work();
  void wake_one_worker();  // Requires: mutex_ is held.

  int done_event_;
  std::size_t in_flight_ = 0;

  std::mutex mutex_;  // Guards all members below.
  std::condition_variable woken_;
  std::deque<Request*> queue_;
  std::vector<Request*> done_;
  std::vector<std::thread> threads_;
  std::size_t idle_ = 0;
  bool is_waking_ = false;  // A worker has been woken, and has not yet looked at the queue.
  bool closing_ = false;
};

}  // namespace stage
