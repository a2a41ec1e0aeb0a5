#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "io/tasks.h"

namespace stage {

// A fixed number of page-aligned buffers. Memory is taken from the system as they are first used.
class BufferPool {
 public:
  class Buffer {
   public:
    explicit Buffer(BufferPool& pool);  // Waits until one is free.
    ~Buffer();
    Buffer(const Buffer&) = delete;
    Buffer& operator=(const Buffer&) = delete;

    std::span<std::byte> bytes() const { return {start_, pool_.buffer_bytes_}; }

   private:
    BufferPool& pool_;
    Semaphore::Permit permit_;
    std::byte* start_;
  };

  BufferPool(Scheduler& scheduler, std::size_t count, std::size_t buffer_bytes);
  ~BufferPool();
  BufferPool(const BufferPool&) = delete;
  BufferPool& operator=(const BufferPool&) = delete;

  // Prepares the whole pool for heavy use: huge pages, and registration with the engine if it
  // will have them. Costs a few milliseconds the first time.
  void expect_heavy_use();

 private:
  Engine& engine_;
  const std::size_t buffer_bytes_;
  std::span<std::byte> memory_;
  std::vector<std::byte*> free_;
  Semaphore available_;
  bool prepared_ = false;
  bool registered_ = false;
};

}  // namespace stage
