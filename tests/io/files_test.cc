// Files, folders and trees, over an engine that misbehaves as real file systems do.

#include <fcntl.h>
#include <gmock/gmock.h>
#include <sys/stat.h>

#include <cstring>
#include <set>

#include "io/base/error.h"
#include "io/base/path.h"
#include "io/fs/bulk_file.h"
#include "io/fs/links.h"
#include "io/fs/text_file.h"
#include "io/fs/tree.h"
#include "io/pipeline/buffer_pool.h"
#include "support/spied_folder.h"

namespace stage {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Property;
using ::testing::Throws;

auto fails_with(Failure failure, const std::string& part) {
  return Throws<Error>(
      AllOf(Property(&Error::failure, failure), Property(&Error::what, HasSubstr(part))));
}

bool moves_bytes(const Request& request) {
  return request.op == Op::kRead || request.op == Op::kWrite;
}

class Files : public ::testing::Test, public SpiedFolder {
 protected:
  void expect_round_trip() {
    const std::string bytes = noise(1000);
    root.create_file("f", 0600).write(0, bytes);
    EXPECT_EQ(get_file(scratch / "f"), bytes);
    std::string found(1200, '\0');
    found.resize(root.open_to_read("f").read(100, std::as_writable_bytes(std::span(found))));
    EXPECT_EQ(found, bytes.substr(100));
  }
};

TEST_F(Files, ShortReadsAndWritesAreCompleted) {
  spy.before = [](Request& request) {
    if (moves_bytes(request)) request.size = std::min<std::size_t>(request.size, 7);
    return std::nullopt;
  };
  expect_round_trip();
  EXPECT_EQ(engine.count(Op::kWrite), 143U);
}

TEST_F(Files, InterruptedRequestsAreRetriedAsPlainCalls) {
  for (const int code : {EINTR, EAGAIN}) {
    spy.before = [code](const Request& request) {
      return request.must_block ? std::nullopt : Spy::Answer(-code);
    };
    expect_round_trip();
    root.remove_file("f");
  }
  EXPECT_EQ(engine.count(Op::kWrite), 4U);
  EXPECT_EQ(engine.count(Op::kClose), 4U) << "a second close could hit another task's descriptor";
}

TEST_F(Files, RetriesHaveAnEnd) {
  fail(Op::kSync, EAGAIN);
  EXPECT_THAT([&] { root.sync(); }, fails_with(Failure::kIo, "temporarily unavailable"));
  EXPECT_GT(engine.count(Op::kSync), 2U);
}

TEST_F(Files, AWriteThatMovesNothingIsAnError) {
  fail(Op::kWrite, 0);
  EXPECT_THAT([&] { root.create_file("f", 0600).write(0, "x"); }, fails_with(Failure::kIo, "/f"));
}

TEST_F(Files, AnErrorHasItsKindAndNamesTheActionThePathAndTheCause) {
  const File file = root.create_file("f", 0600);
  for (const auto& [code, failure] : {std::pair{EIO, Failure::kIo},
                                      {ENOSPC, Failure::kNoRoom},
                                      {EDQUOT, Failure::kNoRoom},
                                      {EFBIG, Failure::kNoRoom},
                                      {EACCES, Failure::kDenied},
                                      {EROFS, Failure::kDenied}}) {
    fail(Op::kWrite, code);
    EXPECT_THAT([&] { file.write(0, "x"); },
                fails_with(failure, "cannot write " + scratch / "f" + ": " + std::strerror(code)));
  }
  EXPECT_EQ(engine.count(Op::kWrite), 6U) << "a lasting error is not retried";
}

TEST_F(Files, CloseReportsAFullQuota) {
  fail(Op::kClose, EDQUOT);
  EXPECT_THAT([&] { root.create_file("f", 0600).close(); }, fails_with(Failure::kNoRoom, "close"));
  EXPECT_EQ(engine.count(Op::kClose), 1U);
}

TEST_F(Files, AllocationFallsBackToResizingUnlessThereIsNoRoom) {
  const File file = root.create_file("f", 0600);
  fail(Op::kAllocate, EDQUOT);
  EXPECT_THAT([&] { file.allocate(5); }, fails_with(Failure::kNoRoom, "make room"));
  fail(Op::kAllocate, EOPNOTSUPP);
  file.allocate(5);
  EXPECT_EQ(get_file(scratch / "f"), std::string(5, '\0'));
}

TEST_F(Files, AnotherUsersFileIsOpenedWithoutSparingItsAtime) {
  put_file(scratch / "f", "abc");
  std::vector<bool> spared;
  spy.before = [&](const Request& request) -> Spy::Answer {
    if (request.op != Op::kOpen) return {};
    spared.push_back((request.flags & O_NOATIME) != 0);
    return spared.back() ? Spy::Answer(-EPERM) : std::nullopt;
  };
  EXPECT_EQ(read_whole(root.open_to_read("f"), 3), "abc");
  EXPECT_THAT(spared, ElementsAre(true, false));
}

TEST_F(Files, RenameIfFreeReplacesNothingWhateverTheFileSystemLacks) {
  for (int lacks = 0; lacks < 3; ++lacks) {
    SCOPED_TRACE(lacks);
    spy.before = [lacks](const Request& request) -> Spy::Answer {
      if (lacks >= 1 && request.op == Op::kRename && request.flags != 0) return -EINVAL;
      if (lacks >= 2 && request.op == Op::kLink) return -EPERM;
      return {};
    };
    const std::string name = std::to_string(lacks);
    put_tree(scratch / name, {{"a", "a"}, {"b", "b"}, {"d/x", "x"}, {"empty", kAFolder}});
    const Folder folder = root.open_folder(name);
    EXPECT_FALSE(folder.rename_if_free("a", folder, "b"));
    EXPECT_FALSE(folder.rename_if_free("d", folder, "empty"));
    EXPECT_TRUE(folder.rename_if_free("a", folder, "c"));
    EXPECT_TRUE(folder.rename_if_free("d", folder, "e"));
    EXPECT_EQ(get_tree(scratch / name),
              (Sample{{"b", "b"}, {"c", "a"}, {"e", kAFolder}, {"e/x", "x"}, {"empty", kAFolder}}));
  }
}

TEST_F(Files, ARenameByLinkingSucceedsOnceTheNewNameIsThere) {
  put_file(scratch / "a", "a");
  spy.before = [](const Request& request) -> Spy::Answer {
    if (request.op == Op::kRename) return -EINVAL;
    return request.op == Op::kRemove ? Spy::Answer(-EIO) : std::nullopt;
  };
  EXPECT_TRUE(root.rename_if_free("a", root, "b"));
  EXPECT_EQ(get_file(scratch / "b"), "a");
}

TEST_F(Files, LinesSurviveBlockBoundariesAndATornEndIsDropped) {
  std::vector<std::string> lines;
  for (std::size_t size = 0; size < 2000; ++size) lines.emplace_back(size, 'a' + size % 26);
  const File file = root.create_file("f", 0600);
  LineWriter writer(file);
  for (const std::string& line : lines) writer.add(line);
  writer.flush();
  file.write(file.status().stamp.size, "torn");

  const File written = root.open_to_read("f");
  LineReader reader(written, 2000);
  for (const std::string& line : lines) ASSERT_EQ(reader.next(), line);
  EXPECT_EQ(reader.next(), std::nullopt);
}

TEST_F(Files, TextHasBounds) {
  put_file(scratch / "f", std::string(100'000, 'x'));
  const File file = root.open_to_read("f");
  EXPECT_EQ(read_whole(file, 100'000).size(), 100'000U);
  EXPECT_THAT([&] { read_whole(file, 99'999); }, fails_with(Failure::kDamaged, "larger than"));
  EXPECT_THAT([&] { LineReader(file, 1000).next(); }, fails_with(Failure::kDamaged, "a line"));
}

// The spy stands in for O_DIRECT, so that the tests do not depend on the file system under them.
class DirectIo : public Files {
 protected:
  static constexpr std::size_t kTail = 100;

  DirectIo() {
    spy.before = [this](Request& request) -> Spy::Answer {
      if (request.op == Op::kOpen && (request.flags & O_DIRECT) != 0) {
        if (open_error != 0) return -open_error;
        request.flags ^= O_DIRECT | O_APPEND;
      }
      return moves_bytes(request) && direct_.contains(request.fd) ? move_directly(request)
                                                                  : Spy::Answer();
    };
    spy.after = [this](const Request& request) {
      const auto result = static_cast<int>(request.result);
      if (request.op == Op::kClose) direct_.erase(request.fd);
      if (request.op == Op::kOpen && (request.flags & O_APPEND) != 0) {  // Only a marker.
        ::fcntl(result, F_SETFL, 0);
        direct_.insert(result);
      }
    };
  }

  // Writes a file piece by piece, and reads it back.
  void expect_round_trip(std::size_t size) {
    const std::string bytes = noise(size);
    BufferPool pool(scheduler, 1, kPieceBytes);
    const BufferPool::Loan buffer(pool);
    BulkFile out = BulkFile::to_write(root, "f", root.create_file("f", 0600), size);
    for (std::size_t at = 0; at < size; at += kPieceBytes) {
      const auto count = bytes.copy(reinterpret_cast<char*>(buffer.at(0).data()), kPieceBytes, at);
      out.write(at, buffer.at(0).first(count));
    }
    out.close();
    EXPECT_TRUE(get_file(scratch / "f") == bytes);

    std::string found;
    BulkFile in = BulkFile::to_read(root, "f", Links::kKeep, size);
    for (std::size_t at = 0; at < size; at += kPieceBytes) {
      const std::size_t count = in.read(at, buffer.at(0).first(std::min(kPieceBytes, size - at)));
      found.append(reinterpret_cast<char*>(buffer.at(0).data()), count);
    }
    EXPECT_TRUE(found == bytes);
  }

  int open_error = 0;
  int transfer_error = 0;
  std::size_t longest_transfer = kPieceBytes;
  std::size_t direct_bytes = 0;
  std::size_t refusals = 0;

 private:
  Spy::Answer move_directly(Request& request) {
    const auto address = reinterpret_cast<std::uintptr_t>(request.data);
    if (transfer_error != 0 || (address | request.offset | request.size) % 4096 != 0) {
      ++refusals;
      return transfer_error != 0 ? -transfer_error : -EINVAL;
    }
    request.size = std::min(request.size, longest_transfer);
    direct_bytes += request.size;
    return {};
  }

  std::set<int> direct_;
};

TEST_F(DirectIo, CarriesAllOfALargeFileButItsTail) {
  expect_round_trip(2 * kPieceBytes + kTail);
  EXPECT_EQ(direct_bytes, 4 * kPieceBytes);
  EXPECT_EQ(refusals, 0U);
}

TEST_F(DirectIo, IsNotForASmallFile) {
  expect_round_trip(kPieceBytes);
  EXPECT_EQ(direct_bytes, 0U);
}

TEST_F(DirectIo, FallsBackIfRefusedAtOpen) {
  open_error = EINVAL;
  expect_round_trip(kPieceBytes + kTail);
  EXPECT_EQ(direct_bytes, 0U);
}

TEST_F(DirectIo, FallsBackForGoodIfRefusedAtTheFirstTransfer) {
  transfer_error = EINVAL;
  expect_round_trip(3 * kPieceBytes);
  EXPECT_EQ(refusals, 2U) << "one for writing, and one for reading";
}

TEST_F(DirectIo, FallsBackIfAShortTransferLeavesItUnaligned) {
  longest_transfer = 5000;
  expect_round_trip(kPieceBytes + kTail);
  EXPECT_EQ(refusals, 2U);
}

TEST_F(DirectIo, DoesNotHideARealError) {
  transfer_error = EIO;
  EXPECT_THAT([&] { expect_round_trip(kPieceBytes + 1); }, fails_with(Failure::kIo, "write"));
}

TEST_F(Files, RunsOfZerosAreLeftUnwritten) {
  constexpr std::size_t kRun = 64 << 10;
  std::string bytes(5 * kRun + 10, '\0');
  bytes[2 * kRun - 1] = bytes[3 * kRun] = 'x';
  std::vector<std::pair<std::uint64_t, std::size_t>> writes;
  spy.after = [&](const Request& request) {
    if (request.op == Op::kWrite) writes.emplace_back(request.offset, request.size);
  };
  BulkFile file = BulkFile::to_write(root, "f", root.create_file("f", 0600), bytes.size());
  file.file().resize(bytes.size());
  file.write_keeping_holes(0, std::as_bytes(std::span(bytes)));
  EXPECT_THAT(writes, ElementsAre(std::pair(kRun, kRun), std::pair(3 * kRun, kRun)));
  EXPECT_TRUE(get_file(scratch / "f") == bytes);
}

class Trees : public Files {
 protected:
  std::multiset<std::string> walked(std::size_t depth, const std::string& not_entered = {}) {
    std::multiset<std::string> paths;
    walk(root, depth, [&](const WalkEntry& entry) {
      paths.insert(entry.path);
      return entry.path != not_entered;
    });
    return paths;
  }
};

TEST_F(Trees, AWalkVisitsEverythingOnceAtItsDepth) {
  Sample sample;
  for (int i = 0; i < 200; ++i) sample[std::to_string(i % 40) + "/sub/" + std::to_string(i)] = "";
  put_tree(scratch.path(), sample);
  std::multiset<std::string> expected;
  for (const auto& entry : get_tree(scratch.path())) expected.insert(entry.first);
  const std::size_t descriptors = count_open_descriptors();
  for (const std::size_t depth : {1, 2, 16}) {
    EXPECT_EQ(walked(depth), expected);
    EXPECT_LE(engine.most_in_flight(Op::kStat), depth);
    EXPECT_GE(engine.most_in_flight(Op::kStat), depth / 2);
  }
  EXPECT_EQ(count_open_descriptors(), descriptors);
}

TEST_F(Trees, AFolderLargerThanOneListingIsReadWhole) {
  Sample sample;
  for (int i = 0; i < 400; ++i) sample[std::string(240, 'n') + std::to_string(i)] = "";
  put_tree(scratch.path(), sample);
  EXPECT_EQ(root.names().size(), sample.size());
  EXPECT_GT(engine.count(Op::kList), 2U);
}

TEST_F(Trees, AWalkOpensOnlyTheFoldersThatItIsToldToEnter) {
  put_tree(scratch.path(), {{"a/f", ""}, {"b/f", ""}, {"loop", link_to(".")}});
  ASSERT_EQ(::mkfifo((scratch / "fifo").c_str(), 0600), 0);
  const std::size_t opens = engine.count(Op::kOpen);
  EXPECT_THAT(walked(4, "b"), ElementsAre("a", "a/f", "b", "fifo", "loop"));
  EXPECT_EQ(engine.count(Op::kOpen), opens + 1);
}

TEST_F(Trees, AWalkPassesOverWhatVanishes) {
  put_tree(scratch.path(), {{"early", ""}, {"late/f", ""}, {"stays", ""}});
  spy.before = [&](const Request& request) {
    const std::string name = request.name;
    if (name == "early" || (name == "late" && request.op == Op::kOpen)) erase_tree(scratch / name);
    return std::nullopt;
  };
  EXPECT_THAT(walked(4), ElementsAre("late", "stays"));
}

TEST_F(Trees, AWalkEndsAtAnErrorAStopOrTooDeepAFolder) {
  std::string deepest = "d";
  for (std::size_t i = 1; i < 2 * Tree::kMaxNesting; ++i) deepest += "/d";
  put_tree(scratch.path(), {{deepest, kAFolder}});
  EXPECT_EQ(walked(4).size(), 2 * Tree::kMaxNesting);
  put_tree(scratch.path(), {{deepest + "/d", kAFolder}});
  EXPECT_THAT([&] { walked(4); }, fails_with(Failure::kUsage, "256 folders deep"));
  stop_reason = "told to";
  EXPECT_THAT([&] { walked(4); }, fails_with(Failure::kStopped, "told to"));
  fail(Op::kList, EIO);
  EXPECT_THAT([&] { walked(4); }, fails_with(Failure::kIo, "cannot list"));
}

TEST_F(Trees, ATreeFollowsALinkOnlyIfToldTo) {
  put_tree(scratch.path(), {{"a/b/f", ""}, {"link", link_to("a")}});
  EXPECT_THROW(Tree(root, Links::kKeep).folder("link/b"), Error);
  EXPECT_THAT(Tree(root, Links::kFollow).folder("link/b")->names(), ElementsAre("f"));
}

TEST_F(Trees, RemovalFollowsNoLinkAndIgnoresAStop) {
  put_tree(scratch.path(),
           {{"gone/a/b/f", ""}, {"gone/a/out", link_to("../../kept")}, {"kept/f", "f"}});
  stop_reason = "told to";
  remove_tree(root, "gone", 4);
  remove_tree(root, "absent", 4);
  EXPECT_EQ(get_tree(scratch.path()), (Sample{{"kept", kAFolder}, {"kept/f", "f"}}));
}

TEST_F(Trees, APathIsResolvedAsTheKernelWould) {
  put_tree(scratch.path(), {{"a/b/f", ""}, {"deep", link_to("a/b")}, {"loop", link_to("loop")}});
  const Folder disk = Folder::anywhere(scheduler);
  EXPECT_EQ(resolve_path(disk, scratch / "deep//./f").path, scratch / "a/b/f");
  EXPECT_EQ(resolve_path(disk, scratch / "deep/..").path, scratch / "a");
  EXPECT_EQ(resolve_path(disk, scratch / "deep/new/er").path, scratch / "a/b/new/er");
  EXPECT_FALSE(resolve_path(disk, scratch / "deep/new").status);
  EXPECT_THAT([&] { resolve_path(disk, scratch / "loop"); }, fails_with(Failure::kIo, "levels"));
}

TEST(Paths, ContainmentGoesByWholeNames) {
  EXPECT_TRUE(is_within("/work/a", "/work"));
  EXPECT_TRUE(is_within("/work", "/work"));
  EXPECT_TRUE(is_within("/work", "/"));
  EXPECT_FALSE(is_within("/work2", "/work"));
  EXPECT_EQ(relative_to("a/b/c", "a/d"), "../b/c");
  for (const char* path : {"", "a", "a/b", "..a", "a../..."})
    EXPECT_TRUE(is_tidy_relative(path)) << path;
  for (const char* path : {"/a", "a/", "a//b", ".", "..", "a/../b"})
    EXPECT_FALSE(is_tidy_relative(path)) << path;
}

}  // namespace
}  // namespace stage
