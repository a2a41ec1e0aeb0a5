#include "io/engine/worker_pool.h"

#include <poll.h>
#include <sched.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <system_error>

#include "io/base/error.h"
#include "io/base/sanitizers.h"

namespace stage {
namespace {

// A process cannot exit while one of its threads is in an uninterruptible system call. So a call
// that may hang is made by a child process that shares our memory and descriptors, while this
// thread sleeps. Returns false if no such child can be started.
bool execute_in_child([[maybe_unused]] Request& request) {
#if defined(STAGE_ADDRESS_SANITIZER) || defined(STAGE_THREAD_SANITIZER)
  return false;
#else
  const auto body = [](void* argument) {
    ::prctl(PR_SET_PDEATHSIG, SIGKILL);
    execute(*static_cast<Request*>(argument));
    return 0;
  };
  alignas(16) std::array<std::byte, 64 << 10> stack;  // NOLINT(*-member-init): the child's stack.
  sigset_t all;
  sigset_t before;
  ::sigfillset(&all);
  ::pthread_sigmask(SIG_SETMASK, &all, &before);
  const pid_t child =
      ::clone(body, stack.data() + stack.size(), CLONE_VM | CLONE_FILES | CLONE_VFORK, &request);
  if (child > 0) ::waitpid(child, nullptr, static_cast<int>(__WCLONE));
  ::pthread_sigmask(SIG_SETMASK, &before, nullptr);
  return request.result != Request::kInFlight;
#endif
}

}  // namespace

void WorkerPool::DeleteIfIdle::operator()(WorkerPool* pool) const {
  if (pool->in_flight() == 0) std::default_delete<WorkerPool>()(pool);
}

WorkerPool::WorkerPool() : done_event_(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {
  if (done_event_ < 0) throw Error::from_errno(errno, "start", "the I/O threads");
}

WorkerPool::~WorkerPool() {
  {
    const std::lock_guard lock(mutex_);
    closing_ = true;
  }
  woken_.notify_all();
  for (std::thread& thread : threads_) thread.join();
  ::close(done_event_);
}

void WorkerPool::submit(std::span<Request* const> batch) {
  if (batch.empty()) return;
  in_flight_ += batch.size();
  const std::lock_guard lock(mutex_);
  queue_.insert(queue_.end(), batch.begin(), batch.end());
  wake_one_worker();
  if (!threads_.empty()) return;
  // No thread could be started, as at the user's limit of processes. Running the requests here is
  // slow, but better than failing.
  for (Request* request : queue_) execute(*request);
  done_.insert(done_.end(), queue_.begin(), queue_.end());
  queue_.clear();
}

void WorkerPool::collect(std::vector<Request*>& done) {
  if (in_flight_ == 0) return;
  const std::lock_guard lock(mutex_);
  in_flight_ -= done_.size();
  done.insert(done.end(), done_.begin(), done_.end());
  done_.clear();
}

void WorkerPool::wait(int other_fd, Engine::Timeout timeout) const {
  std::array<pollfd, 2> watched{{{done_event_, POLLIN, 0}, {other_fd, POLLIN, 0}}};
  timespec limit{};
  if (timeout) {
    limit.tv_sec = timeout->count() / std::nano::den;
    limit.tv_nsec = timeout->count() % std::nano::den;
  }
  ::ppoll(watched.data(), watched.size(), timeout ? &limit : nullptr, nullptr);
  eventfd_t count = 0;
  if (watched[0].revents != 0) ::eventfd_read(done_event_, &count);
}

// Workers are woken one at a time, and each wakes the next if work is left. A few threads thus
// drain quick requests without a wake-up for each, while slow requests spread over many threads.
void WorkerPool::wake_one_worker() {
  if (is_waking_ || queue_.empty()) return;
  if (idle_ > 0) {
    is_waking_ = true;
    woken_.notify_one();
  } else if (threads_.size() < kMaxThreads) {
    try {
      threads_.emplace_back([this] { work(); });
      is_waking_ = true;
    } catch (const std::system_error&) {
      return;  // The existing threads will get to the request.
    }
  }
}

void WorkerPool::work() {
  std::unique_lock lock(mutex_);
  while (!closing_) {
    is_waking_ = false;
    while (!queue_.empty()) {
      Request* request = queue_.front();
      queue_.pop_front();
      wake_one_worker();
      lock.unlock();
      if (!request->may_hang || !execute_in_child(*request)) execute(*request);
      lock.lock();
      done_.push_back(request);
      if (done_.size() == 1) {
        lock.unlock();
        ::eventfd_write(done_event_, 1);
        lock.lock();
      }
    }
    ++idle_;
    woken_.wait(lock, [this] { return is_waking_ || closing_; });
    --idle_;
  }
}

}  // namespace stage
