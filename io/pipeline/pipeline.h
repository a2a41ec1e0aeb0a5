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

namespace stage {

class Coder;

struct Piece {
  std::uint64_t index = 0;
  std::span<const std::byte> bytes;  // Aligned, and valid until the consumer returns.
  Digest digest;
  std::span<std::byte> spare;  // If the pass needs it: room for the piece's frame and two pages.

  std::uint64_t offset() const { return index * kPieceBytes; }
};

// One pass over a file's pieces.
struct Pass {
  std::uint64_t size = 0;
  std::function<bool(std::uint64_t index)> skip;  // Optional.
  // Optional. Sees one piece after another, each before it is consumed.
  std::function<void(const Piece&)> observe_in_order;
  // Writes the piece, compares it, or whatever the pass is for. Called from many tasks at once.
  std::function<void(const Piece&)> consume;
  bool needs_spare = false;
  std::function<void()> on_failure;  // Optional. Wakes consumers that wait for another piece.
};

// Reads, hashes and hands on the pieces of many files at once, in fixed memory.
class Pipeline {
 public:
  Pipeline(Scheduler& scheduler, const Tuning& tuning,
           std::optional<std::uint64_t> bytes_per_second = {});
  ~Pipeline();
  Pipeline(const Pipeline&) = delete;
  Pipeline& operator=(const Pipeline&) = delete;

  Scheduler& scheduler() const { return scheduler_; }
  const Tuning& tuning() const { return tuning_; }

  // Calls `body(0)` to `body(count - 1)`, as many at once as files of those sizes should be open.
  // After a failure or a request to stop, passes that are under way end at their next piece.
  void for_each_file(std::size_t count, const std::function<std::uint64_t(std::size_t)>& size_of,
                     const std::function<void(std::size_t)>& body);

  void run(PieceSource& source, const Pass& pass);

  // Runs CPU work over `bytes` bytes: here if they are few, else on one of the job's CPUs.
  void compute(std::size_t bytes, const std::function<void()>& work);
  // The same for packing or unpacking. `work` may throw.
  void code(std::size_t bytes, const std::function<void(Coder&)>& work);

 private:
  void check_failure() const;
  void wait_for_bandwidth(std::uint64_t bytes);

  Scheduler& scheduler_;
  const Tuning tuning_;
  const std::optional<std::uint64_t> bytes_per_second_;
  BufferPool piece_buffers_;
  BufferPool small_buffers_;
  Semaphore large_files_;
  Semaphore hashers_;
  std::vector<std::unique_ptr<Coder>> idle_coders_;
  Instant bandwidth_spent_until_{};
  std::exception_ptr failure_;  // The first within the current for_each_file().
};

}  // namespace stage
