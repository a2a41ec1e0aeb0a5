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
  class Buffer {
   public:
    explicit Buffer(BufferPool& pool, bool with_spare = false);  // Waits until enough are free.
    ~Buffer();
    Buffer(const Buffer&) = delete;
    Buffer& operator=(const Buffer&) = delete;

    std::span<std::byte> bytes() const { return bytes_; }
    std::span<std::byte> spare() const { return spare_; }  // A second one, or empty.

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

  // Prepares the whole pool for heavy use: huge pages, and registration with the engine if it
  // will have them. Costs a few milliseconds the first time.
  void expect_heavy_use();

 private:
  std::span<std::byte> take();

  Engine& engine_;
  const std::size_t buffer_bytes_;
  std::span<std::byte> memory_;
  std::vector<std::byte*> free_;
  Semaphore available_;
  Semaphore taking_two_;  // Tasks that each held one and waited for another would wait for ever.
  bool prepared_ = false;
  bool registered_ = false;
};

}  // namespace stage
