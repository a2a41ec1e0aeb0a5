#include "io/pipeline/buffer_pool.h"

#include <sys/mman.h>

#include <cerrno>
#include <utility>

#include "io/base/error.h"

namespace stage {

BufferPool::Buffer::Buffer(BufferPool& pool, bool with_spare) : pool_(pool) {
  std::optional<Semaphore::Permit> turn;
  if (with_spare) turn.emplace(pool.taking_two_);
  permits_[0].emplace(pool.available_);
  bytes_ = pool.take();
  if (!with_spare) return;
  permits_[1].emplace(pool.available_);
  spare_ = pool.take();
}

BufferPool::Buffer::~Buffer() {
  pool_.free_.push_back(bytes_.data());
  if (!spare_.empty()) pool_.free_.push_back(spare_.data());
}

std::span<std::byte> BufferPool::take() {
  const std::span<std::byte> buffer(free_.back(), buffer_bytes_);
  free_.pop_back();
  return buffer;
}

BufferPool::BufferPool(Scheduler& scheduler, std::size_t count, std::size_t buffer_bytes)
    : engine_(scheduler.engine()),
      buffer_bytes_(buffer_bytes),
      available_(scheduler, count),
      taking_two_(scheduler, 1) {
  free_.reserve(count);
  const std::size_t bytes = count * buffer_bytes;
  void* start = ::mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) {
    throw Error(Failure::kIo, "cannot get memory for the buffers", "lower --jobs", errno);
  }
  memory_ = {static_cast<std::byte*>(start), bytes};
  for (std::size_t i = 0; i < count; ++i) free_.push_back(memory_.data() + i * buffer_bytes);
}

BufferPool::~BufferPool() {
  if (registered_) engine_.unregister_buffers();
  ::munmap(memory_.data(), memory_.size());
}

void BufferPool::expect_heavy_use() {
  if (std::exchange(prepared_, true)) return;
  // Direct I/O pins and maps a buffer page by page, so fewer pages cost much less CPU.
  ::madvise(memory_.data(), memory_.size(), MADV_HUGEPAGE);
  registered_ = engine_.register_buffers(memory_);
}

}  // namespace stage
