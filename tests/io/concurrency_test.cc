// The scheduler and its tasks, the pipeline that is built on them, and how both are sized.

#include <gmock/gmock.h>
#include <linux/magic.h>
#include <sched.h>
#include <sys/statfs.h>

#include <set>
#include <thread>

#define XXH_INLINE_ALL  // The header's own code, as a reference for the library's vector code.
#include <xxhash.h>

#include "io/base/error.h"
#include "io/pipeline/pipeline.h"
#include "io/process/process.h"
#include "support/spied_folder.h"

namespace stage {
namespace {

using namespace std::chrono_literals;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

class Tasks : public ::testing::Test, public SpiedFolder {
 protected:
  void let_others_run() { root.status(); }
};

TEST_F(Tasks, AGroupRunsEachBodyOnceAndFillsItsLimit) {
  std::vector<int> runs(100);
  for_each_index(scheduler, runs.size(), 7, [&](std::size_t i) {
    let_others_run();
    ++runs[i];
  });
  EXPECT_THAT(runs, Each(1));
  EXPECT_EQ(engine.most_in_flight(Op::kStat), 7U);
}

TEST_F(Tasks, TheFirstFailureIsThrownOnceTheOthersHaveEnded) {
  std::size_t ended = 0;
  const auto body = [&](std::size_t i) {
    if (i > 0) let_others_run();
    ++ended;
    throw std::runtime_error("task " + std::to_string(i));
  };
  EXPECT_THAT([&] { for_each_index(scheduler, 100, 4, body); },
              ThrowsMessage<std::runtime_error>("task 0"));
  EXPECT_EQ(ended, 4U);
}

// The C++ runtime keeps the exceptions that are being handled per thread, not per fiber.
TEST_F(Tasks, EachRethrowsItsOwnExceptionAfterWaitingInAHandler) {
  for_each_index(scheduler, 8, 8, [&](std::size_t i) {
    const auto wait_and_rethrow = [&] {
      try {
        throw std::runtime_error(std::to_string(i));
      } catch (...) {
        let_others_run();
        throw;
      }
    };
    EXPECT_THAT(wait_and_rethrow, ThrowsMessage<std::runtime_error>(std::to_string(i)));
  });
}

TEST_F(Tasks, AGroupWaitsForItsTasksWhileItsOwnerUnwinds) {
  int seen_unwinding = -1;
  const auto leave_early = [&] {
    TaskGroup group(scheduler, 1);
    group.spawn([&] {
      let_others_run();
      seen_unwinding = std::uncaught_exceptions();
    });
    throw std::runtime_error("owner");
  };
  EXPECT_THROW(leave_early(), std::runtime_error);
  EXPECT_EQ(seen_unwinding, 0);
}

TEST_F(Tasks, ASemaphoreAdmitsItsCountInOrder) {
  Semaphore semaphore(scheduler, 2);
  std::vector<std::size_t> order;
  for_each_index(scheduler, 6, 6, [&](std::size_t i) {
    const Semaphore::Permit permit(semaphore);
    order.push_back(i);
    let_others_run();
  });
  EXPECT_THAT(order, ElementsAre(0, 1, 2, 3, 4, 5));
  EXPECT_EQ(engine.most_in_flight(Op::kStat), 2U);
}

TEST_F(Tasks, AStopEndsSleepsAndLoops) {
  TaskGroup group(scheduler, 1);
  group.spawn([&] { stop_reason = "told to"; });
  EXPECT_THAT([&] { scheduler.sleep_for(24h); }, ThrowsMessage<Error>(HasSubstr("told to")));
  EXPECT_THROW(for_each_index(scheduler, 1, 1, [](std::size_t) { ADD_FAILURE(); }), Error);
}

TEST_F(Tasks, ATickerTicksWhileAnotherTaskWaitsForStorage) {
  int ticks = 0;
  const Ticker idle(scheduler, 24h, [] { ADD_FAILURE(); });
  const Ticker busy(scheduler, 1ms, [&] { ++ticks; });
  spy.holds = [&](const Request&) { return ticks < 3; };
  const std::uint64_t progress = scheduler.progress();
  root.status();
  EXPECT_GE(ticks, 3);
  EXPECT_EQ(scheduler.progress(), progress + 1) << "ticks alone must look like a stall";
}

TEST_F(Tasks, AHurriedTickerTicksOnceHoweverOftenItWasHurried) {
  int ticks = 0;
  Ticker ticker(scheduler, 24h, [&] { ++ticks; });
  for (const int expected : {1, 2}) {
    ticker.hurry();
    ticker.hurry();
    let_others_run();
    let_others_run();
    EXPECT_EQ(ticks, expected);
  }
}

Digest reference_hash(std::string_view bytes) {
  const XXH128_hash_t value = XXH3_128bits(bytes.data(), bytes.size());
  return {value.high64, value.low64};
}

TEST(Hashes, AreThoseOfXxHashWholeOrInParts) {
  EXPECT_EQ(hash("").hex(), "99aa06d3014798d86001c324468d497f");  // From xxh128sum.
  for (const std::size_t size : {1, 16, 17, 240, 241, 1024, 100'001}) {
    const std::string bytes = noise(size);
    Xxh128 parts;
    parts.add(std::as_bytes(std::span(bytes)).first(size / 3));
    parts.add(std::as_bytes(std::span(bytes)).subspan(size / 3));
    EXPECT_EQ(hash(bytes), reference_hash(bytes)) << size;
    EXPECT_EQ(Digest::from_hex(parts.finish_hex()), reference_hash(bytes)) << size;
  }
}

class Pipelines : public ::testing::Test, public SpiedFolder {
 protected:
  void run(const Pass& pass) {
    BulkFile file = BulkFile::to_read(root, "f", Links::kKeep, pass.size);
    pipeline.run(*pieces_of(pipeline, file, Packing::kPlain, pass.size), pass);
  }

  std::uint64_t put_empty_pieces(std::uint64_t count) {
    root.create_file("f", 0600).resize(count * kPieceBytes);
    return count * kPieceBytes;
  }

  static void ignore(const Piece& /*piece*/) {}

  Pipeline pipeline{scheduler, {.hashers = 2, .files = 8, .window = {4}, .widest = {4}}};
};

TEST_F(Pipelines, EachPieceArrivesOnceWithItsBytesAndTheirHash) {
  for (const std::uint64_t size :
       {0UL, 1UL, 200'000UL, kPieceBytes, kPieceBytes + 1, 5 * kPieceBytes + 4097}) {
    const std::string bytes = noise(size);
    put_file(scratch / "f", bytes);
    std::vector<int> seen((size + kPieceBytes - 1) / kPieceBytes);
    run({.size = size, .consume = [&](const Piece& piece) {
           root.status();  // The bytes must outlast a wait.
           const auto expected = std::string_view(bytes).substr(piece.offset(), kPieceBytes);
           EXPECT_TRUE(expected ==
                       std::string_view(reinterpret_cast<const char*>(piece.bytes.data()),
                                        piece.bytes.size()));
           EXPECT_EQ(piece.digest, reference_hash(expected));
           ++seen.at(piece.index);
         }});
    EXPECT_THAT(seen, Each(1)) << size;
  }
}

TEST_F(Pipelines, ALargerRequestReadsSeveralPiecesEvenIfItIsCutShort) {
  const std::string bytes = noise(7 * kPieceBytes + 5);
  put_file(scratch / "f", bytes);
  BulkFile file = BulkFile::to_read(root, "f", Links::kKeep, bytes.size());
  ASSERT_TRUE(file.is_direct());
  Pipeline wide(scheduler, {.window = {8, 4}, .widest = {8, 4}});
  spy.after = [](Request& request) {
    if (request.op == Op::kReadVector && request.offset == 0) request.result = kPieceBytes + 4096;
  };
  std::vector<std::uint64_t> in_order;
  wide.run(*pieces_of(wide, file, Packing::kPlain, bytes.size()),
           {.size = bytes.size(),
            .skip = [](std::uint64_t index) { return index == 4; },
            .observe_in_order = [&](const Piece& piece) { in_order.push_back(piece.index); },
            .consume =
                [&](const Piece& piece) {
                  EXPECT_EQ(piece.digest,
                            reference_hash(bytes.substr(piece.offset(), kPieceBytes)));
                }});
  EXPECT_EQ(in_order, (std::vector<std::uint64_t>{0, 1, 2, 3, 5, 6, 7}));
  EXPECT_EQ(engine.count(Op::kReadVector), 2U);  // The pieces 0 to 3, and 5 and 6.
}

TEST_F(Pipelines, TheBuffersStayWithinAShareOfTheMemoryThatIsLeft) {
  const std::uint64_t size = put_empty_pieces(20);
  BulkFile file = BulkFile::to_read(root, "f", Links::kKeep, size);
  Pipeline tight(scheduler,
                 {.window = {32}, .widest = {256}, .memory_left = [] { return 110U << 20; }});
  tight.run(*pieces_of(tight, file, Packing::kPlain, size), {.size = size, .consume = ignore});
  EXPECT_EQ(engine.most_in_flight(Op::kRead), 3U);
}

TEST_F(Pipelines, OneFileKeepsAllBuffersBusyAndHashesOnItsCpusOnly) {
  // Every hash waits for the reads beside it, so that they queue for the CPUs.
  std::size_t reads = 0;
  spy.after = [&](const Request& request) { reads += request.op == Op::kRead ? 1 : 0; };
  spy.holds = [&](const Request& request) { return request.op == Op::kCompute && reads < 4; };
  run({.size = put_empty_pieces(12), .consume = ignore});
  EXPECT_EQ(engine.most_in_flight(Op::kRead), 4U);
  EXPECT_EQ(engine.most_in_flight(Op::kCompute), 2U);
}

TEST_F(Pipelines, ASlowPieceHoldsUpNoOther) {
  std::vector<std::uint64_t> order;
  spy.holds = [&](const Request& request) {
    return request.op == Op::kRead && request.offset == 0 && order.size() < 7;
  };
  run({.size = put_empty_pieces(8),
       .consume = [&](const Piece& piece) { order.push_back(piece.index); }});
  ASSERT_EQ(order.size(), 8U);
  EXPECT_EQ(order.back(), 0U);
}

TEST_F(Pipelines, FilesShareTheBuffersAndFewLargeOnesAreOpen) {
  const std::uint64_t size = put_empty_pieces(4);
  std::size_t open = 0;
  std::size_t most_open = 0;
  pipeline.for_each_file(
      5, [&](std::size_t) { return size; },
      [&](std::size_t) {
        most_open = std::max(most_open, ++open);
        run({.size = size, .consume = ignore});
        --open;
      });
  EXPECT_EQ(most_open, 2U);
  EXPECT_EQ(engine.most_in_flight(Op::kRead), 4U);
}

TEST_F(Pipelines, ManySmallFilesAreReadAtOnce) {
  put_file(scratch / "f", "abc");
  BulkFile file = BulkFile::to_read(root, "f", Links::kKeep, 3);
  pipeline.for_each_file(
      50, [](std::size_t) { return 3; },
      [&](std::size_t) {
        pipeline.run(*pieces_of(pipeline, file, Packing::kPlain, 3),
                     {.size = 3, .consume = ignore});
      });
  EXPECT_EQ(engine.most_in_flight(Op::kRead), 8U);
  EXPECT_EQ(engine.count(Op::kCompute), 0U) << "a few bytes are not worth another thread";
}

TEST_F(Pipelines, SkippedPiecesAreNotRead) {
  std::set<std::uint64_t> consumed;
  run({.size = put_empty_pieces(5),
       .skip = [](std::uint64_t index) { return index % 2 == 0; },
       .consume = [&](const Piece& piece) { consumed.insert(piece.index); }});
  EXPECT_THAT(consumed, ElementsAre(1, 3));
  EXPECT_EQ(engine.count(Op::kRead), 2U);
}

TEST_F(Pipelines, AFileThatIsTooShortHasChanged) {
  EXPECT_THROW(run({.size = put_empty_pieces(2) + 1, .consume = ignore}), ChangedError);
}

TEST_F(Pipelines, OneFilesFailureEndsTheOthersAndLeavesThePipelineUsable) {
  const std::uint64_t size = put_empty_pieces(1000);
  const auto body = [&](std::size_t i) {
    if (i == 1) throw Error(Failure::kIo, "the second");
    run({.size = size, .consume = ignore});
  };
  EXPECT_THAT([&] { pipeline.for_each_file(2, [&](std::size_t) { return size; }, body); },
              ThrowsMessage<Error>("the second"));
  EXPECT_EQ(engine.count(Op::kRead), 0U);
  run({.size = 1, .consume = ignore});
  EXPECT_EQ(engine.count(Op::kRead), 1U);
}

TEST_F(Pipelines, AStopEndsAPassWithinItsBuffers) {
  const Pass pass{.size = put_empty_pieces(1000),
                  .consume = [&](const Piece&) { stop_reason = "told to"; }};
  EXPECT_THAT([&] { run(pass); }, ThrowsMessage<Error>(HasSubstr("told to")));
  EXPECT_LE(engine.count(Op::kRead), 5U);
}

TEST(Tuning, FollowsTheGrantedCpusWithinFixedMemory) {
  Tuning fewer;
  for (const std::size_t cpus : {1, 2, 8, 32, 256}) {
    const Tuning tuning = choose_tuning({.cpus = cpus}, 0us, {});
    EXPECT_EQ(tuning.hashers, std::min<std::size_t>(cpus, 32));
    EXPECT_GE(tuning.window.pieces, std::max(tuning.hashers, fewer.window.pieces));
    EXPECT_GE(tuning.files, fewer.files);
    EXPECT_LE(tuning.widest.pieces * kPieceBytes, 128U << 20);
    fewer = tuning;
  }
}

TEST(Tuning, LatencyAddsDepthButNoHashers) {
  const Tuning near = choose_tuning({.cpus = 1}, 0us, {});
  const Tuning far = choose_tuning({.cpus = 1}, 1ms, {});
  EXPECT_GT(far.files, near.files);
  EXPECT_EQ(far.storage, Storage::kFar);
  EXPECT_EQ(near.storage, Storage::kLocal);
  EXPECT_EQ(choose_tuning({}, std::nullopt, {}).storage, Storage::kUnknown);
  EXPECT_GT(far.window.pieces, near.window.pieces);
  EXPECT_GT(far.widest.pieces, far.window.pieces);
  EXPECT_EQ(near.widest, near.window);
  EXPECT_EQ(far.hashers, 1U);
}

TEST(Tuning, ObeysJobsAndTheLimitOnOpenFiles) {
  const Tuning one = choose_tuning({.cpus = 64}, 1ms, {.jobs = 1});
  EXPECT_THAT((std::array{one.hashers, one.files, one.window.pieces, one.widest.pieces}), Each(1));
  const Tuning many = choose_tuning({}, 0us, {.jobs = 200});
  EXPECT_THAT((std::array{many.window.pieces, many.widest.pieces}), Each(200));
  EXPECT_EQ(choose_tuning({.open_files = 20}, 1ms, {.jobs = 1024}).files, 1U);
  EXPECT_LT(choose_tuning({.open_files = 256}, 1ms, {.jobs = 1024}).files * 6, 256U);
}

TEST(Tuning, CountsTheCpusOfTheAffinityMask) {
  std::thread([] {
    cpu_set_t one{};
    CPU_SET(::sched_getcpu(), &one);
    ASSERT_EQ(::sched_setaffinity(0, sizeof(one), &one), 0);
    EXPECT_EQ(process_limits().cpus, 1U);
  }).join();
}

TEST(Tuning, ANetworkFileSystemCountsAsFarAwayHoweverFastItAnswers) {
  SpiedFolder folder;
  const auto storage_on = [&](int type) {
    folder.spy.after = [type](const Request& request) {
      if (request.op == Op::kStatFileSystem)
        static_cast<struct statfs*>(request.data)->f_type = type;
    };
    return choose_tuning({}, measure_latency(folder.root), {}).storage;
  };
  EXPECT_EQ(storage_on(NFS_SUPER_MAGIC), Storage::kFar);
  EXPECT_EQ(storage_on(EXT4_SUPER_MAGIC), Storage::kLocal);
}

}  // namespace
}  // namespace stage
