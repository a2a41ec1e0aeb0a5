#include "io/pipeline/buffer_pool.h"

#include <sys/mman.h>

#include <algorithm>
#include <cerrno>
#include <utility>

#include "io/base/error.h"

namespace stage {
namespace {

constexpr std::size_t kMaxRegisteredBytes = std::size_t{160} << 20;

}  // namespace

BufferPool::Loan::Loan(BufferPool& pool, std::size_t count) : pool_(pool) {
  const Semaphore::Permit turn(pool.turn_);
  while (true) {
    while (pool.lent_ > 0 && pool.lent_ + count > pool.limit_) pool.has_room_.wait();
    if (pool.free_.size() >= count || pool.grow_to(std::max(pool.limit_, count))) break;
    // A window that cannot grow stays as it is.
    pool.limit_ = pool.lent_ + pool.free_.size();
    if (pool.limit_ < count)
      throw Error(Failure::kIo, "cannot get memory for the buffers", "lower --jobs", ENOMEM);
  }
  buffers_.assign(pool.free_.end() - static_cast<std::ptrdiff_t>(count), pool.free_.end());
  pool.free_.resize(pool.free_.size() - count);
  pool.lent_ += count;
}

BufferPool::Loan::~Loan() {
  pool_.free_.insert(pool_.free_.end(), buffers_.begin(), buffers_.end());
  pool_.lent_ -= buffers_.size();
  pool_.has_room_.notify_one();
}

void BufferPool::Unmap::operator()(std::byte* start) const { ::munmap(start, bytes); }

BufferPool::BufferPool(Scheduler& scheduler, std::size_t limit, std::size_t buffer_bytes)
    : engine_(scheduler.engine()),
      buffer_bytes_(buffer_bytes),
      limit_(limit),
      turn_(scheduler, 1),
      has_room_(scheduler) {}

BufferPool::~BufferPool() {
  if (is_registered_) engine_.unregister_buffers();
}

void BufferPool::set_limit(std::size_t limit) {
  limit_ = limit;
  has_room_.notify_one();
}

bool BufferPool::grow_to(std::size_t count) {
  const std::size_t more = count - std::min(count, lent_ + free_.size());
  const std::size_t bytes = more * buffer_bytes_;
  if (more == 0) return true;
  void* start = ::mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) return false;
  std::byte* const memory =
      mappings_.emplace_back(static_cast<std::byte*>(start), Unmap{bytes}).get();
  if (is_in_heavy_use_) ::madvise(memory, bytes, MADV_HUGEPAGE);
  free_.reserve(count);  // So that returning a loan cannot fail.
  for (std::size_t i = 0; i < more; ++i) free_.push_back(memory + i * buffer_bytes_);
  return true;
}

void BufferPool::expect_heavy_use() {
  if (std::exchange(is_in_heavy_use_, true) || !grow_to(limit_)) return;
  const std::span first(mappings_.front().get(), mappings_.front().get_deleter().bytes);
  // Direct I/O pins and maps a buffer page by page, so fewer pages cost much less CPU.
  ::madvise(first.data(), first.size(), MADV_HUGEPAGE);
  // Registering takes all the memory at once, which a short copy with a wide window never needs.
  if (first.size() <= kMaxRegisteredBytes) is_registered_ = engine_.register_buffers(first);
}

}  // namespace stage
