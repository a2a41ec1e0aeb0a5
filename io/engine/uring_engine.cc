#include <fcntl.h>
#include <liburing.h>

#include <array>
#include <bitset>
#include <cerrno>
#include <deque>
#include <functional>
#include <system_error>

#include "io/base/error.h"
#include "io/base/sanitizers.h"
#include "io/engine/engine.h"
#include "io/engine/worker_pool.h"

namespace stage {
namespace {

constexpr unsigned kRingEntries = 256;
constexpr std::array kRequiredOpcodes{IORING_OP_OPENAT, IORING_OP_CLOSE, IORING_OP_READ,
                                      IORING_OP_WRITE, IORING_OP_FSYNC};

Error unavailable(int code) {
  return {Failure::kUsage, "io_uring is not available: " + std::generic_category().message(code),
          "use --engine auto or --engine threads", code};
}

// Tells the sanitizers of the kernel's access to a request's memory, which they cannot see. It may
// happen at any time between submission and completion.
void note_use_of_memory(const Request& request) {
  if (request.op == Op::kRead) note_write(request.data, request.size);
  if (request.op == Op::kWrite) note_read(request.data, request.size);
}

// Owns an io_uring instance.
class Ring {
 public:
  Ring() {
    const int result = ::io_uring_queue_init(kRingEntries, &ring_, 0);
    if (result < 0) throw unavailable(-result);
  }
  ~Ring() { ::io_uring_queue_exit(&ring_); }
  Ring(const Ring&) = delete;
  Ring& operator=(const Ring&) = delete;

  io_uring* get() { return &ring_; }

 private:
  io_uring ring_{};
};

// Submits requests through io_uring. Operations that this kernel's ring lacks run on a pool of
// threads instead.
class UringEngine final : public Engine {
 public:
  UringEngine() {
    if (io_uring_probe* probe = ::io_uring_get_probe_ring(ring_.get())) {
      for (std::size_t opcode = 0; opcode < supported_.size(); ++opcode) {
        supported_[opcode] = ::io_uring_opcode_supported(probe, static_cast<int>(opcode)) != 0;
      }
      ::io_uring_free_probe(probe);
    }
    for (const auto opcode : kRequiredOpcodes) {
      if (!supported_[opcode]) throw unavailable(EOPNOTSUPP);
    }
    check_ring_can_be_entered();
    // The kernel's default of four workers per CPU cannot hide a network file system's latency.
    std::array<unsigned, 2> workers{kRingEntries, 0};
    ::io_uring_register_iowq_max_workers(ring_.get(), workers.data());
  }

  std::string_view name() const override { return "uring"; }

  void exchange(std::span<Request* const> batch, std::vector<Request*>& done,
                Timeout timeout) override {
    const std::size_t before = done.size();
    for_threads_.clear();
    for (Request* request : batch) {
      if (request->is_quick()) {
        execute(*request);
        done.push_back(request);
      } else if (ring_takes(*request)) {
        backlog_.push_back(request);
      } else {
        for_threads_.push_back(request);
      }
    }
    pool_->submit(for_threads_);
    // A submission that the kernel put off must be tried again even if nothing completes.
    if (!submit_backlog()) timeout = std::chrono::milliseconds(1);
    collect(done);
    if (done.size() > before) return;
    pool_->wait(ring_.get()->ring_fd, timeout);
    collect(done);
  }

  bool register_buffers(std::span<std::byte> memory) override {
    const iovec whole{memory.data(), memory.size()};
    // Fails where the memory exceeds RLIMIT_MEMLOCK; plain reads and writes then serve.
    if (::io_uring_register_buffers(ring_.get(), &whole, 1) != 0) return false;
    registered_ = memory;
    return true;
  }

  void unregister_buffers() override {
    ::io_uring_unregister_buffers(ring_.get());
    registered_ = {};
  }

 private:
  // A seccomp filter may allow setting up a ring and yet forbid using it.
  void check_ring_can_be_entered() {
    ::io_uring_prep_nop(::io_uring_get_sqe(ring_.get()));
    const int result = ::io_uring_submit_and_wait(ring_.get(), 1);
    if (result < 0) throw unavailable(-result);
    ::io_uring_cq_advance(ring_.get(), 1);
  }

  // A stat never goes through the ring. On Lustre, some of the kernel's workers for the ring get
  // inode numbers that are cut to 32 bits, and a sound file then looks replaced.
  bool ring_takes(const Request& request) const {
    if (request.must_block) return false;
    switch (request.op) {
      case Op::kOpen:
      case Op::kClose:
      case Op::kRead:
      case Op::kWrite:
      case Op::kSync:
        return true;
      case Op::kMakeFolder:
        return supported_[IORING_OP_MKDIRAT];
      case Op::kRename:
        return supported_[IORING_OP_RENAMEAT];
      case Op::kRemove:
        return supported_[IORING_OP_UNLINKAT];
      default:
        return false;
    }
  }

  bool is_registered(const Request& request) const {
    const auto* first = static_cast<const std::byte*>(request.data);
    const std::less_equal<> ordered;
    return !registered_.empty() && ordered(registered_.data(), first) &&
           ordered(first + request.size, registered_.data() + registered_.size());
  }

  void prepare(io_uring_sqe* entry, const Request& r) const {
    const auto size = static_cast<unsigned>(r.size);
    switch (r.op) {
      case Op::kOpen:
        return ::io_uring_prep_openat(entry, r.fd, r.name, r.flags, r.mode);
      case Op::kClose:
        return ::io_uring_prep_close(entry, r.fd);
      case Op::kRead:
        return is_registered(r) ? ::io_uring_prep_read_fixed(entry, r.fd, r.data, size, r.offset, 0)
                                : ::io_uring_prep_read(entry, r.fd, r.data, size, r.offset);
      case Op::kWrite:
        return is_registered(r)
                   ? ::io_uring_prep_write_fixed(entry, r.fd, r.data, size, r.offset, 0)
                   : ::io_uring_prep_write(entry, r.fd, r.data, size, r.offset);
      case Op::kSync:
        return ::io_uring_prep_fsync(entry, r.fd, 0);
      case Op::kMakeFolder:
        return ::io_uring_prep_mkdirat(entry, r.fd, r.name, r.mode);
      case Op::kRename:
        return ::io_uring_prep_renameat(entry, r.fd, r.name, r.other_fd, r.other_name, r.flags);
      case Op::kRemove:
        return ::io_uring_prep_unlinkat(entry, r.fd, r.name, r.flags);
      default:
        broken_invariant("ring_takes(request)", __FILE__, __LINE__);
    }
  }

  // Submits the waiting requests with one system call. Returns whether the kernel took them all.
  bool submit_backlog() {
    for (; !backlog_.empty() && in_ring_ < kRingEntries; ++in_ring_) {
      io_uring_sqe* entry = ::io_uring_get_sqe(ring_.get());
      STAGE_CHECK(entry != nullptr);
      note_use_of_memory(*backlog_.front());
      prepare(entry, *backlog_.front());
      // By default the kernel first tries a request on our thread, where a network file system may
      // block it.
      if (backlog_.front()->storage == Storage::kFar) entry->flags |= IOSQE_ASYNC;
      ::io_uring_sqe_set_data(entry, backlog_.front());
      backlog_.pop_front();
    }
    if (::io_uring_sq_ready(ring_.get()) == 0) return true;
    const int result = ::io_uring_submit(ring_.get());
    STAGE_CHECK(result >= 0 || result == -EINTR || result == -EAGAIN || result == -EBUSY ||
                result == -ENOMEM);
    return ::io_uring_sq_ready(ring_.get()) == 0;
  }

  void collect(std::vector<Request*>& done) {
    pool_->collect(done);
    for (io_uring_cqe* entry = nullptr; ::io_uring_peek_cqe(ring_.get(), &entry) == 0; --in_ring_) {
      auto* request = static_cast<Request*>(::io_uring_cqe_get_data(entry));
      note_use_of_memory(*request);
      request->result = entry->res;
      ::io_uring_cqe_seen(ring_.get(), entry);
      // Callers pass O_NONBLOCK only so that opening a FIFO cannot hang. It is cleared again,
      // because it makes the ring refuse every read that has to wait.
      if (request->op == Op::kOpen && request->result >= 0 && (request->flags & O_NONBLOCK) != 0) {
        ::fcntl(static_cast<int>(request->result), F_SETFL, request->flags & ~O_NONBLOCK);
      }
      done.push_back(request);
    }
  }

  Ring ring_;
  const WorkerPool::Owned pool_{new WorkerPool};
  std::bitset<IORING_OP_LAST> supported_;
  std::span<std::byte> registered_;
  std::deque<Request*> backlog_;  // Requests that wait for room in the ring.
  std::vector<Request*> for_threads_;
  unsigned in_ring_ = 0;
};

}  // namespace

std::unique_ptr<Engine> open_uring_engine() { return std::make_unique<UringEngine>(); }

}  // namespace stage
