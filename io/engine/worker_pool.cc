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

// A process cannot end while one of its threads is in a call that the kernel will not interrupt. So
// the call is made by a child that shares the memory and the descriptors, and this thread sleeps in
// its stead. Returns false if there can be no such child.
bool execute_in_child([[maybe_unused]] Request& request) {
#if defined(STAGE_ADDRESS_SANITIZER) || defined(STAGE_THREAD_SANITIZER)
  return false;
#else
  const auto body = [](void* argument) {
    ::prctl(PR_SET_PDEATHSIG, SIGKILL);
    execute(*static_cast<Request*>(argument));
    return 0;
  };
  alignas(16) std::array<std::byte, 64 << 10> stack;  // NOLINT(*-member-init): it is only room.
  sigset_t all;
  sigset_t before;
  ::sigfillset(&all);
  ::pthread_sigmask(SIG_SETMASK, &all, &before);
  const pid_t child =
      ::clone(body, stack.data() + stack.size(), CLONE_VM | CLONE_FILES | CLONE_VFORK, &request);
  if (child > 0) ::waitpid(child, nullptr, static_cast<int>(__WCLONE));
  ::pthread_sigmask(SIG_SETMASK, &before, nullptr);
  return request.result != Request::kNoAnswer;
#endif
}

}  // namespace

void WorkerPool::Ender::operator()(WorkerPool* pool) const {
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
  called_.notify_all();
  for (std::thread& thread : threads_) thread.join();
  ::close(done_event_);
}

void WorkerPool::submit(std::span<Request* const> batch) {
  if (batch.empty()) return;
  in_flight_ += batch.size();
  const std::lock_guard lock(mutex_);
  queue_.insert(queue_.end(), batch.begin(), batch.end());
  call_for_a_worker();
  if (!threads_.empty()) return;
  // The user is at their limit of processes. Slow is better than failing.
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

// Workers are called one at a time, each calling the next if work is left. Quick requests are thus
// drained by few threads without a wake-up each, while slow ones fan out.
void WorkerPool::call_for_a_worker() {
  if (calling_ || queue_.empty()) return;
  if (idle_ > 0) {
    calling_ = true;
    called_.notify_one();
  } else if (threads_.size() < kMaxThreads) {
    try {
      threads_.emplace_back([this] { work(); });
      calling_ = true;
    } catch (const std::system_error&) {
      return;  // The threads that there are will get to it.
    }
  }
}

void WorkerPool::work() {
  std::unique_lock lock(mutex_);
  while (!closing_) {
    calling_ = false;
    while (!queue_.empty()) {
      Request* request = queue_.front();
      queue_.pop_front();
      call_for_a_worker();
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
    called_.wait(lock, [this] { return calling_ || closing_; });
    --idle_;
  }
}

}  // namespace stage
