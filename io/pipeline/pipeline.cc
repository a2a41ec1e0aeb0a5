#include "io/pipeline/pipeline.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "io/codec/coder.h"
#include "io/engine/sequencer.h"

namespace stage {
namespace {

constexpr std::size_t kSmallBytes = std::size_t{128} << 10;
constexpr std::uint64_t kHeavyUseBytes = 4 * kPieceBytes;
constexpr std::chrono::milliseconds kBandwidthSlice{50};

// Packing is about ten times the work of hashing, so it moves to another CPU at a smaller size.
constexpr std::size_t kFewBytesToCode = kSmallBytes / 8;
constexpr std::size_t kFewestBuffers = 2;

// A frame begins anywhere in a page, and is read and written in whole pages.
std::size_t buffer_bytes(std::size_t piece_bytes) {
  return (Coder::frame_limit(piece_bytes) / page_bytes() + 3) * page_bytes();
}

}  // namespace

Pipeline::Pipeline(Scheduler& scheduler, const Tuning& tuning,
                   std::optional<std::uint64_t> bytes_per_second)
    : scheduler_(scheduler),
      tuning_(tuning),
      bytes_per_second_(bytes_per_second),
      piece_buffers_(scheduler, std::max(tuning.pieces, kFewestBuffers), buffer_bytes(kPieceBytes)),
      small_buffers_(scheduler, std::max(tuning.files, kFewestBuffers), buffer_bytes(kSmallBytes)),
      large_files_(scheduler, tuning.large_files),
      hashers_(scheduler, tuning.hashers) {
  scheduler.set_storage_hint(tuning.storage);
}

Pipeline::~Pipeline() = default;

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

void Pipeline::run(PieceSource& source, const Pass& pass) {
  if (pass.size >= kHeavyUseBytes) piece_buffers_.expect_heavy_use();
  BufferPool& pool = pass.size <= kSmallBytes ? small_buffers_ : piece_buffers_;
  Sequencer sequencer(scheduler_);
  std::uint64_t tickets = 0;
  TaskGroup pieces(scheduler_, tuning_.pieces);
  for (std::uint64_t index = 0; index < piece_count(pass.size); ++index) {
    if (pass.skip && pass.skip(index)) continue;
    const std::uint64_t bytes = piece_size(pass.size, index);
    wait_for_bandwidth(bytes);
    const auto buffer =
        std::make_shared<BufferPool::Buffer>(pool, pass.needs_spare || source.needs_spare());
    check_failure();
    pieces.spawn([&, index, bytes, buffer, ticket = tickets++] {
      try {
        check_failure();  // Another task may have failed while this one waited to start.
        const std::span<std::byte> room = buffer->bytes().first(bytes);
        const Piece piece{index, room, source.read(index, room, buffer->spare()), buffer->spare()};
        if (pass.observe_in_order) {
          if (!sequencer.wait_for(ticket)) return;
          pass.observe_in_order(piece);
          sequencer.advance();
        }
        pass.consume(piece);
      } catch (...) {
        sequencer.give_up();
        if (pass.on_failure) pass.on_failure();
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

void Pipeline::code(std::size_t bytes, const std::function<void(Coder&)>& work) {
  std::optional<Semaphore::Permit> permit;
  if (bytes > kFewBytesToCode) permit.emplace(hashers_);
  if (idle_coders_.empty()) idle_coders_.push_back(std::make_unique<Coder>());
  std::unique_ptr<Coder> coder = std::move(idle_coders_.back());
  idle_coders_.pop_back();
  std::exception_ptr failure;
  const auto attempt = [&] {
    try {
      work(*coder);
    } catch (...) {
      failure = std::current_exception();
    }
  };
  permit ? scheduler_.compute(attempt) : attempt();
  idle_coders_.push_back(std::move(coder));
  if (failure) std::rethrow_exception(failure);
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
    scheduler_.note_progress();  // Waiting for --bwlimit must not look like a stall.
  }
}

}  // namespace stage
