#include "io/buffer_pool.h"

#include <sys/mman.h>

#include <cerrno>
#include <utility>

#include "io/error.h"

namespace stage {

BufferPool::Buffer::Buffer(BufferPool& pool)
    : pool_(pool), permit_(pool.available_), start_(pool.free_.back()) {
  pool_.free_.pop_back();
}

BufferPool::Buffer::~Buffer() { pool_.free_.push_back(start_); }

BufferPool::BufferPool(Scheduler& scheduler, std::size_t count, std::size_t buffer_bytes)
    : engine_(scheduler.engine()), buffer_bytes_(buffer_bytes), available_(scheduler, count) {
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
