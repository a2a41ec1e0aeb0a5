#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "io/base/hash.h"
#include "io/engine/tasks.h"
#include "io/fs/bulk_file.h"
#include "io/fs/tuning.h"
#include "io/pipeline/buffer_pool.h"
#include "io/pipeline/piece_source.h"
#include "io/pipeline/window.h"

namespace stage {

class Coder;

// A piece of a file that has been read and hashed.
struct Piece {
  std::uint64_t index = 0;
  std::span<const std::byte> bytes;  // Aligned, and valid until the consumer returns.
  Digest digest;
  // Room for the piece's packed frame and two more pages. Empty unless the pass or its source asked
  // for it.
  std::span<std::byte> spare;

  std::uint64_t offset() const { return index * kPieceBytes; }
};

// Describes one pass over the pieces of a file.
struct Pass {
  std::uint64_t size = 0;
  std::function<bool(std::uint64_t index)> skip;  // Optional. Skipped pieces are not read.
  // Optional. Is called for the pieces in file order, each before `consume`.
  std::function<void(const Piece&)> observe_in_order;
  // Writes the piece, compares it, or whatever the pass is for. Called from many tasks at once.
  std::function<void(const Piece&)> consume;
  bool needs_spare = false;
  std::function<void()> on_failure;  // Optional. Wakes consumers that wait for another piece.
  // Optional, for a file that is not large. It is read into this memory, and takes none of the
  // pipeline's buffers, so a task that holds one may read it.
  std::span<std::byte> room;
};

// The size of a buffer that can be the spare one of a piece.
std::size_t spare_bytes(std::size_t piece_bytes);

// Reads and hashes the pieces of many files at once, and hands them to a consumer. Its memory is
// bounded.
class Pipeline {
 public:
  Pipeline(Scheduler& scheduler, const Tuning& tuning,
           std::optional<std::uint64_t> bytes_per_second = {});
  ~Pipeline();
  Pipeline(const Pipeline&) = delete;
  Pipeline& operator=(const Pipeline&) = delete;

  Scheduler& scheduler() const { return scheduler_; }
  const Tuning& tuning() const { return tuning_; }

  // Calls `body(0)` to `body(count - 1)`, for as many files at once as the tuning allows for their
  // sizes. After a failure or a request to stop, running passes end at their next piece.
  void for_each_file(std::size_t count, const std::function<std::uint64_t(std::size_t)>& size_of,
                     const std::function<void(std::size_t)>& body);

  void run(PieceSource& source, const Pass& pass);

  // Runs `work`, which processes `bytes` bytes and must not throw. Small work runs on this thread,
  // and larger work on another CPU.
  void compute(std::size_t bytes, const std::function<void()>& work);
  // As compute(), for packing or unpacking with a pooled Coder. Here `work` may throw.
  void code(std::size_t bytes, const std::function<void(Coder&)>& work);

 private:
  class Run;

  // The window is made when the first buffers of a piece's size are needed.
  Window& window();
  void apply_window();
  void check_failure() const;
  void wait_for_bandwidth(std::uint64_t bytes);

  Scheduler& scheduler_;
  const Tuning tuning_;
  const std::optional<std::uint64_t> bytes_per_second_;
  BufferPool piece_buffers_;
  BufferPool small_buffers_;
  std::optional<Window> window_;
  Semaphore large_files_;
  std::size_t max_large_files_ = 0;
  std::size_t max_gather_buffers_ = 0;  // It is set with the window.
  Semaphore hashers_;
  std::vector<std::unique_ptr<Coder>> idle_coders_;
  Instant bandwidth_spent_until_{};
  std::exception_ptr failure_;  // The first failure in the current for_each_file().
};

}  // namespace stage
