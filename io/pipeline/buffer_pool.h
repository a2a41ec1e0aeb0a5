#pragma once

#include <array>
#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "io/engine/tasks.h"

namespace stage {

// A fixed number of page-aligned buffers. Memory is taken from the system as they are first used.
class BufferPool {
 public:
  // Borrows one buffer from the pool, or two `with_spare`, for as long as it lives.
  class Buffer {
   public:
    explicit Buffer(BufferPool& pool, bool with_spare = false);  // Waits until enough are free.
    ~Buffer();
    Buffer(const Buffer&) = delete;
    Buffer& operator=(const Buffer&) = delete;

    std::span<std::byte> bytes() const { return bytes_; }
    std::span<std::byte> spare() const { return spare_; }  // Empty without `with_spare`.

   private:
    BufferPool& pool_;
    std::array<std::optional<Semaphore::Permit>, 2> permits_;
    std::span<std::byte> bytes_;
    std::span<std::byte> spare_;
  };

  BufferPool(Scheduler& scheduler, std::size_t count, std::size_t buffer_bytes);
  ~BufferPool();
  BufferPool(const BufferPool&) = delete;
  BufferPool& operator=(const BufferPool&) = delete;

  // Asks for huge pages, and offers the memory to the engine for registration. The first call costs
  // a few milliseconds, and later calls do nothing.
  void expect_heavy_use();

 private:
  std::span<std::byte> take();

  Engine& engine_;
  const std::size_t buffer_bytes_;
  std::span<std::byte> memory_;
  std::vector<std::byte*> free_;
  Semaphore available_;
  // Only one task at a time may take two buffers. Otherwise tasks that each held one could wait for
  // a second for ever.
  Semaphore taking_two_;
  bool prepared_ = false;
  bool registered_ = false;
};

}  // namespace stage
