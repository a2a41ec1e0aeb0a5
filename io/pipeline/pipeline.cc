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
constexpr std::size_t kMaxGatherBuffers = 64;  // See PieceSource::pieces_at_once().
constexpr std::chrono::milliseconds kBandwidthSlice{50};

// Packing is about ten times the work of hashing, so it moves to another CPU at a smaller size.
constexpr std::size_t kFewBytesToCode = kSmallBytes / 8;

}  // namespace

// A frame begins anywhere in a page, and is read and written in whole pages.
std::size_t spare_bytes(std::size_t piece_bytes) {
  return (Coder::frame_limit(piece_bytes) / page_bytes() + 3) * page_bytes();
}

// One pass over a file. Each request that it makes is a task.
class Pipeline::Run {
 public:
  Run(Pipeline& pipeline, PieceSource& source, const Pass& pass)
      : pipeline_(pipeline),
        source_(source),
        pass_(pass),
        window_(pass.size > kSmallBytes ? &pipeline.window() : nullptr),
        buffers_per_piece_(pass.needs_spare || source.needs_spare() ? 2 : 1),
        gathered_(window_ == nullptr
                      ? 0
                      : std::min(source.pieces_at_once(),
                                 std::max<std::size_t>(
                                     1, pipeline.max_gather_buffers_ / 2 / buffers_per_piece_))),
        sequencer_(pipeline.scheduler_),
        requests_(pipeline.scheduler_, pipeline.tuning_.widest.pieces) {}

  void run() {
    BufferPool& pool = window_ != nullptr ? pipeline_.piece_buffers_ : pipeline_.small_buffers_;
    make_room_to_gather();
    if (pass_.size >= kHeavyUseBytes) pool.expect_heavy_use();
    const std::uint64_t pieces = piece_count(pass_.size);
    std::uint64_t tickets = 0;
    for (std::uint64_t index = 0; index < pieces; ++index) {
      if (is_skipped(index)) continue;
      const std::size_t count = pieces_for_request_at(index);
      pipeline_.wait_for_bandwidth(count * piece_size(pass_.size, index));
      make_room_to_gather();  // Another pass may have set the limit back.
      const auto loan = std::make_shared<BufferPool::Loan>(pool, count * buffers_per_piece_);
      pipeline_.check_failure();
      const Window::Start start =
          is_measured() ? window_->start(Scheduler::now(), pool.lent()) : Window::Start();
      const auto request = [this, batch = Batch{index, count, tickets, loan, start}] {
        stopping_others_on_failure([&] { process(batch); });
      };
      // A file of one piece needs no second task.
      pieces == 1 ? request() : requests_.spawn(request);
      tickets += count;
      index += count - 1;
    }
    requests_.join();
    if (gathered_ > 0) pipeline_.apply_window();
  }

 private:
  // The consecutive pieces of one request.
  struct Batch {
    std::uint64_t first = 0;
    std::size_t count = 0;
    std::uint64_t first_ticket = 0;
    std::shared_ptr<BufferPool::Loan> loan;
    Window::Start start;
  };

  bool is_skipped(std::uint64_t index) const { return pass_.skip && pass_.skip(index); }

  bool is_measured() const { return window_ != nullptr && gathered_ == 0; }

  // One batch is gathered while the one before it is consumed.
  void make_room_to_gather() {
    if (gathered_ == 0) return;
    const std::size_t wanted = std::max(window_->size().pieces, 2 * gathered_ * buffers_per_piece_);
    pipeline_.piece_buffers_.set_limit(std::min(wanted, pipeline_.max_gather_buffers_));
  }

  // Only whole pieces of a stored file are read together, and only if they need no spare buffers.
  std::size_t pieces_for_request_at(std::uint64_t first) const {
    if (window_ == nullptr || (buffers_per_piece_ > 1 && gathered_ == 0)) return 1;
    const std::size_t most =
        gathered_ > 0 ? gathered_
                      : std::min(window_->size().pieces_per_request, window_->size().pieces);
    const std::uint64_t end = gathered_ > 0 ? piece_count(pass_.size) : pass_.size / kPieceBytes;
    std::size_t count = 1;
    while (count < most && first + count < end && !is_skipped(first + count)) ++count;
    return count;
  }

  std::span<std::byte> room_of(const Batch& batch, std::size_t i) const {
    return batch.loan->at(i).first(piece_size(pass_.size, batch.first + i));
  }

  void process(const Batch& batch) {
    pipeline_.check_failure();  // Another task may have failed while this one waited to start.
    if (batch.count == 1) return process_piece(batch, 0, false);
    std::vector<std::span<std::byte>> rooms;
    for (std::size_t i = 0; i < batch.count; ++i) rooms.push_back(room_of(batch, i));
    const std::size_t filled = source_.read_together(batch.first, rooms);
    TaskGroup pieces(pipeline_.scheduler_, batch.count);
    for (std::size_t i = 0; i < batch.count; ++i) {
      pieces.spawn(
          [&, i] { stopping_others_on_failure([&] { process_piece(batch, i, i < filled); }); });
    }
    pieces.join();
  }

  void process_piece(const Batch& batch, std::size_t i, bool is_read) {
    const std::span<std::byte> room = room_of(batch, i);
    Piece piece{.index = batch.first + i, .bytes = room};
    if (buffers_per_piece_ > 1) piece.spare = batch.loan->at(batch.count + i);
    if (is_read) {
      pipeline_.compute(room.size(), [&] { piece.digest = hash(room); });
    } else {
      piece.digest = source_.read(piece.index, room, piece.spare);
    }
    if (pass_.observe_in_order) {
      if (!sequencer_.wait_for(batch.first_ticket + i)) return;
      pass_.observe_in_order(piece);
      sequencer_.advance();
    }
    pass_.consume(piece);
    if (!is_measured()) return;
    const WindowSize before = window_->size();
    window_->finish(batch.start, room.size(), Scheduler::now());
    if (window_->size() != before) pipeline_.apply_window();
  }

  template <typename Work>
  void stopping_others_on_failure(const Work& work) {
    try {
      work();
    } catch (...) {
      sequencer_.give_up();
      if (pass_.on_failure) pass_.on_failure();
      throw;
    }
  }

  Pipeline& pipeline_;
  PieceSource& source_;
  const Pass& pass_;
  Window* const window_;  // Null for a small file, which takes a small buffer.
  const std::size_t buffers_per_piece_;
  const std::size_t gathered_;  // The pieces in a batch of a source that gathers them, or zero.
  Sequencer sequencer_;
  TaskGroup requests_;
};

Pipeline::Pipeline(Scheduler& scheduler, const Tuning& tuning,
                   std::optional<std::uint64_t> bytes_per_second)
    : scheduler_(scheduler),
      tuning_(tuning),
      bytes_per_second_(bytes_per_second),
      piece_buffers_(scheduler, 0, spare_bytes(kPieceBytes)),
      small_buffers_(scheduler, tuning.files, spare_bytes(kSmallBytes)),
      large_files_(scheduler, 0),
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
        if (is_large(size_of(index))) {
          window();
          permit.emplace(large_files_);
        }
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
  if (pass.room.empty()) return Run(*this, source, pass).run();
  std::vector<std::byte> spare(source.needs_spare() ? spare_bytes(pass.size) : 0);
  const Piece piece{.bytes = pass.room, .digest = source.read(0, pass.room, spare)};
  if (pass.observe_in_order) pass.observe_in_order(piece);
  pass.consume(piece);
}

Window& Pipeline::window() {
  if (window_) return *window_;
  const std::uint64_t memory =
      max_buffer_bytes(tuning_.memory_left ? tuning_.memory_left() : std::nullopt);
  const auto within_memory = [&](WindowSize size) {
    size.pieces = std::clamp<std::size_t>(memory / spare_bytes(kPieceBytes), 1, size.pieces);
    return size;
  };
  window_.emplace(within_memory(tuning_.window), within_memory(tuning_.widest));
  max_gather_buffers_ = within_memory({kMaxGatherBuffers}).pieces;
  apply_window();
  return *window_;
}

// Several large files are open at once, because each may lie on a single Lustre server. Their
// number is limited so that each still has a few pieces in flight.
void Pipeline::apply_window() {
  const std::size_t pieces = window_->size().pieces;
  piece_buffers_.set_limit(pieces);
  for (; max_large_files_ < std::max<std::size_t>(pieces / 2, 1); ++max_large_files_)
    large_files_.add_permit();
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
