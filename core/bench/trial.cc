#include "core/bench/trial.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <random>
#include <vector>

#include "io/fs/links.h"
#include "io/process/process_token.h"

namespace stage {
namespace {

constexpr std::size_t kLargeFiles = 4;
constexpr std::size_t kSmallFileBytes = 16 << 10;

// Supplies random bytes, which no storage can compress.
class RandomPieces final : public PieceSource {
 public:
  explicit RandomPieces(Pipeline& pipeline)
      : pipeline_(pipeline), words_(kPieceBytes / sizeof(Word)) {
    std::ranges::generate(words_, std::mt19937_64(hash(unique_suffix()).low));
  }

  Digest read(std::uint64_t /*index*/, std::span<std::byte> piece,
              std::span<std::byte> /*spare*/) override {
    Digest digest;
    pipeline_.compute(piece.size(), [&] {
      std::memcpy(piece.data(), words_.data(), piece.size());
      digest = hash(piece);
    });
    return digest;
  }

 private:
  using Word = std::mt19937_64::result_type;

  Pipeline& pipeline_;
  std::vector<Word> words_;
};

// Runs the three phases of one trial. Each phase returns its rate per second.
class TrialRunner {
 public:
  TrialRunner(Scheduler& scheduler, const Tuning& tuning, const Folder& folder, Duration span)
      : folder_(folder), span_(span), pipeline_(scheduler, tuning), random_(pipeline_) {}

  double write_large_files(std::uint64_t most_bytes) {
    const std::uint64_t size = most_bytes / kLargeFiles / kPieceBytes * kPieceBytes;
    return rate(kLargeFiles, size, false, [&](std::size_t i) {
      const std::string name = large_name(i);
      BulkFile file = BulkFile::to_write(folder_, name, folder_.create_file(name, 0600), size);
      file.file().resize(size);
      const auto write = [&](const Piece& piece) {
        file.write(piece.offset(), piece.bytes);
        written_[i] += piece.bytes.size();
      };
      pipeline_.run(random_, {.size = size, .skip = once_time_is_up(), .consume = write});
      file.file().sync();
      file.close();
      return written_[i];
    });
  }

  double read_large_files() {
    return rate(kLargeFiles, kMaxFileBytes, false, [&](std::size_t i) {
      BulkFile file = BulkFile::to_read(folder_, large_name(i), Links::kKeep, kMaxFileBytes);
      file.file().drop_cache();
      std::uint64_t bytes = 0;
      const auto count = [&](const Piece& piece) { bytes += piece.bytes.size(); };
      pipeline_.run(*pieces_of(pipeline_, file, Packing::kPlain, written_[i]),
                    {.size = written_[i], .skip = once_time_is_up(), .consume = count});
      return bytes;
    });
  }

  double write_small_files(std::size_t most_files) {
    const bool syncs_as_a_whole = folder_.file_system().syncs_as_a_whole;
    return rate(most_files, kSmallFileBytes, syncs_as_a_whole, [&](std::size_t i) -> std::uint64_t {
      if (i > 0 && Scheduler::now() > deadline_) return 0;
      File file = folder_.create_file("small-" + std::to_string(i), 0600);
      pipeline_.run(random_, {.size = kSmallFileBytes,
                              .consume = [&](const Piece& piece) { file.write(0, piece.bytes); }});
      if (!syncs_as_a_whole) file.sync();
      file.close();
      return 1;
    });
  }

 private:
  static std::string large_name(std::size_t index) { return "large-" + std::to_string(index); }

  // The first piece is always taken, so that no rate is zero.
  std::function<bool(std::uint64_t)> once_time_is_up() const {
    return [this](std::uint64_t index) { return index > 0 && Scheduler::now() > deadline_; };
  }

  // Runs `work` for `count` files, and returns the sum of its results per second.
  double rate(std::size_t count, std::uint64_t file_bytes, bool ends_with_whole_sync,
              const std::function<std::uint64_t(std::size_t)>& work) {
    const Instant start = Scheduler::now();
    deadline_ = start + span_;
    std::uint64_t sum = 0;
    pipeline_.for_each_file(
        count, [&](std::size_t) { return file_bytes; },
        [&](std::size_t i) {
          const std::uint64_t amount = work(i);
          sum += amount;
        });
    if (ends_with_whole_sync) folder_.sync_file_system();
    return static_cast<double>(sum) /
           std::chrono::duration<double>(Scheduler::now() - start).count();
  }

  const Folder& folder_;
  const Duration span_;
  Pipeline pipeline_;
  RandomPieces random_;
  Instant deadline_;
  std::array<std::uint64_t, kLargeFiles> written_{};
};

}  // namespace

Throughput run_trial(const Context& context, const std::string& folder,
                     const TrialSettings& settings, Duration span, Amount most) {
  const std::unique_ptr<Engine> engine = open_engine(settings.engine);
  Scheduler scheduler(*engine, context.scheduler.stop_reason());
  const Folder opened = open_resolved(Folder::anywhere(scheduler), folder);
  const Tuning tuning =
      choose_tuning(context.caller.limits, measure_latency(opened), settings.tuning);
  TrialRunner trial(scheduler, tuning, opened, span);
  return {trial.write_large_files(most.bytes), trial.read_large_files(),
          trial.write_small_files(most.files)};
}

}  // namespace stage
