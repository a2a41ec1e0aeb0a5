#include "io/pipeline.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "io/error.h"

namespace stage {
namespace {

constexpr std::size_t kSmallBytes = std::size_t{128} << 10;
constexpr std::uint64_t kHeavyUseBytes = 4 * kPieceBytes;
constexpr std::chrono::milliseconds kBandwidthSlice{50};

// Lets the holders of tickets 0, 1, 2... through in that order.
class Turnstile {
 public:
  explicit Turnstile(Scheduler& scheduler) : turned_(scheduler) {}

  // Returns false if an earlier ticket's holder has given up.
  bool wait_for(std::uint64_t ticket) {
    while (!jammed_ && next_ != ticket) turned_.wait();
    return !jammed_;
  }
  void turn() {
    ++next_;
    turned_.notify_all();
  }
  void give_up() {
    jammed_ = true;
    turned_.notify_all();
  }

 private:
  std::uint64_t next_ = 0;
  bool jammed_ = false;
  Condition turned_;
};

}  // namespace

Pipeline::Pipeline(Scheduler& scheduler, const Tuning& tuning,
                   std::optional<std::uint64_t> bytes_per_second)
    : scheduler_(scheduler),
      tuning_(tuning),
      bytes_per_second_(bytes_per_second),
      piece_buffers_(scheduler, tuning.pieces, kPieceBytes),
      small_buffers_(scheduler, tuning.files, kSmallBytes),
      large_files_(scheduler, tuning.large_files),
      hashers_(scheduler, tuning.hashers) {}

void Pipeline::for_each_file(std::size_t count,
                             const std::function<std::uint64_t(std::size_t)>& size_of,
                             const std::function<void(std::size_t)>& body) {
  try {
    for_each_index(scheduler_, count, tuning_.files, [&](std::size_t index) {
      try {
        std::optional<Semaphore::Permit> permit;
        if (is_large(size_of(index))) permit.emplace(large_files_);
        check_failure();
        body(index);
      } catch (...) {
        if (!failure_) failure_ = std::current_exception();
        throw;
      }
    });
  } catch (...) {
    failure_ = nullptr;
    throw;
  }
}

void Pipeline::run(BulkFile& source, const Pass& pass) {
  if (pass.size >= kHeavyUseBytes) piece_buffers_.expect_heavy_use();
  BufferPool& pool = pass.size <= kSmallBytes ? small_buffers_ : piece_buffers_;
  Turnstile turnstile(scheduler_);
  std::uint64_t tickets = 0;
  TaskGroup pieces(scheduler_, tuning_.pieces);
  for (std::uint64_t index = 0; index < piece_count(pass.size); ++index) {
    if (pass.skip && pass.skip(index)) continue;
    const std::uint64_t bytes = std::min(kPieceBytes, pass.size - index * kPieceBytes);
    wait_for_bandwidth(bytes);
    const auto buffer = std::make_shared<BufferPool::Buffer>(pool);
    check_failure();
    pieces.spawn([&, index, bytes, buffer, ticket = tickets++] {
      try {
        const Piece piece = read_piece(source, index, buffer->bytes().first(bytes));
        if (pass.observe_in_order) {
          if (!turnstile.wait_for(ticket)) return;
          pass.observe_in_order(piece);
          turnstile.turn();
        }
        pass.consume(piece);
      } catch (...) {
        turnstile.give_up();
        throw;
      }
    });
  }
  pieces.join();
}

void Pipeline::compute(std::size_t bytes, const std::function<void()>& work) {
  if (bytes <= kSmallBytes) return work();
  const Semaphore::Permit permit(hashers_);
  scheduler_.compute(work);
}

void Pipeline::check_failure() const {
  if (failure_) std::rethrow_exception(failure_);
  scheduler_.check_stop();
}

void Pipeline::wait_for_bandwidth(std::uint64_t bytes) {
  if (!bytes_per_second_) return;
  const std::chrono::duration<double> cost(static_cast<double>(bytes) /
                                           static_cast<double>(*bytes_per_second_));
  // A little unused time carries over, so that waking late does not lower the rate.
  bandwidth_spent_until_ = std::max(bandwidth_spent_until_, Scheduler::now() - kBandwidthSlice) +
                           std::chrono::duration_cast<Duration>(cost);
  for (const Instant turn = bandwidth_spent_until_; Scheduler::now() < turn;) {
    check_failure();
    scheduler_.sleep_until(std::min(turn, Scheduler::now() + kBandwidthSlice));
    scheduler_.note_progress();  // Holding back on purpose is no stall.
  }
}

Piece Pipeline::read_piece(BulkFile& source, std::uint64_t index, std::span<std::byte> buffer) {
  Piece piece{.index = index, .bytes = buffer};
  if (source.read(piece.offset(), buffer) != buffer.size()) {
    throw ChangedError(source.file().path());
  }
  compute(buffer.size(), [&] { piece.digest = hash(piece.bytes); });
  return piece;
}

}  // namespace stage
