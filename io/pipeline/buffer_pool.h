#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "io/engine/tasks.h"

namespace stage {

// Page-aligned buffers, of which a limited number are lent at once. Memory is taken from the system
// as they are first used.
class BufferPool {
 public:
  // Borrows buffers from the pool for as long as it lives.
  class Loan {
   public:
    // Waits for its turn, and until `count` more fit under the limit. If they never can, it waits
    // until it is the only loan.
    explicit Loan(BufferPool& pool, std::size_t count = 1);
    ~Loan();
    Loan(const Loan&) = delete;
    Loan& operator=(const Loan&) = delete;

    std::span<std::byte> at(std::size_t index) const {
      return {buffers_[index], pool_.buffer_bytes_};
    }

   private:
    BufferPool& pool_;
    std::vector<std::byte*> buffers_;
  };

  BufferPool(Scheduler& scheduler, std::size_t limit, std::size_t buffer_bytes);
  ~BufferPool();
  BufferPool(const BufferPool&) = delete;
  BufferPool& operator=(const BufferPool&) = delete;

  std::size_t lent() const { return lent_; }
  void set_limit(std::size_t limit);

  // Asks for huge pages, and offers the memory to the engine for registration. The first call costs
  // a few milliseconds, and later calls do nothing.
  void expect_heavy_use();

 private:
  struct Unmap {
    std::size_t bytes;
    void operator()(std::byte* start) const;
  };
  using Mapping = std::unique_ptr<std::byte, Unmap>;

  // Adds buffers until there are `count`. Returns false if the system has no memory for them.
  bool grow_to(std::size_t count);

  Engine& engine_;
  const std::size_t buffer_bytes_;
  std::size_t limit_;
  std::size_t lent_ = 0;
  std::vector<Mapping> mappings_;
  std::vector<std::byte*> free_;
  Semaphore turn_;  // Only the first task in line waits for buffers to come back.
  Condition has_room_;
  bool is_in_heavy_use_ = false;
  bool is_registered_ = false;
};

}  // namespace stage
