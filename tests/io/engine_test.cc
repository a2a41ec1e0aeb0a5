// The contract of io/engine/engine.h and io/engine/request.h, which every engine must keep.

#include "io/engine/engine.h"

#include <dirent.h>
#include <fcntl.h>
#include <gmock/gmock.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <unistd.h>

#include <array>
#include <future>
#include <latch>
#include <set>

#include "io/base/error.h"
#include "support/scratch.h"

namespace stage {
namespace {

using namespace std::chrono_literals;
using ::testing::ElementsAre;
using ::testing::IsEmpty;

constexpr std::size_t kBlock = 64 << 10;  // A multiple of every page size.

struct Memory {
  alignas(kBlock) std::array<char, 4 * kBlock> bytes;
};

class EngineContract : public ::testing::TestWithParam<const char*> {
 protected:
  void SetUp() override {
    try {
      engine = open_engine(GetParam());
    } catch (const Error& error) {
      GTEST_SKIP() << error.what();
    }
    put_tree(scratch.path(), {{"file", "0123456789"}, {"link", link_to("file")}, {"sub/a", "a"}});
    root = open_plainly(".", O_RDONLY);
    file = open_plainly("file", O_RDWR);
  }

  void TearDown() override {
    for (const int fd : opened_) ::close(fd);
  }

  int open_plainly(const std::string& name, int flags) {
    return opened_.emplace_back(::open((scratch / name).c_str(), flags, 0600));
  }

  struct stat status_of(const std::string& name) const {
    struct stat status{};
    EXPECT_EQ(::lstat((scratch / name).c_str(), &status), 0) << name;
    return status;
  }

  // Submits them as one batch, and checks that each completes once.
  void perform_all(std::vector<Request>& requests) const {
    std::vector<Request*> batch;
    for (Request& request : requests) batch.push_back(&request);
    std::vector<Request*> done;
    engine->exchange(batch, done, {});
    while (done.size() < batch.size()) engine->exchange({}, done, {});
    std::ranges::sort(done);
    EXPECT_EQ(done, batch);
  }

  // With a timeout, so that an engine cannot take a short cut for a lone request.
  std::int64_t perform(Request request) const {
    std::vector<Request*> done;
    engine->exchange(std::array{&request}, done, 1s);
    while (done.empty()) engine->exchange({}, done, {});
    EXPECT_THAT(done, ElementsAre(&request));
    return request.result;
  }

  std::int64_t move(Op op, const char* name, int to, const char* new_name, int flags = 0) const {
    return perform({op, root, name, to, new_name, flags});
  }

  ScratchFolder scratch;
  std::unique_ptr<Engine> engine;
  int root = -1;
  int file = -1;

 private:
  std::vector<int> opened_;
};

TEST_P(EngineContract, HasTheNameThatOpenedIt) { EXPECT_EQ(engine->name(), GetParam()); }

TEST_P(EngineContract, CreatesWritesSyncsAndCloses) {
  const Request create{.op = Op::kOpen,
                       .fd = root,
                       .name = "new",
                       .flags = O_WRONLY | O_CREAT | O_EXCL,
                       .mode = 0500};
  const auto fd = static_cast<int>(perform(create));
  ASSERT_GE(fd, 0);
  EXPECT_EQ(perform(create), -EEXIST);
  std::string text = "abc";
  EXPECT_EQ(perform({.op = Op::kWrite, .fd = fd, .data = text.data(), .size = 3, .offset = 2}), 3);
  for (const Op op : {Op::kSync, Op::kSyncFileSystem, Op::kDropCache, Op::kClose}) {
    EXPECT_EQ(perform({.op = op, .fd = fd}), 0);
  }
  EXPECT_EQ(::fcntl(fd, F_GETFD), -1);
  EXPECT_EQ(status_of("new").st_mode, S_IFREG | 0500U);
  EXPECT_EQ(get_file(scratch / "new"), std::string("\0\0abc", 5));
}

TEST_P(EngineContract, AReadIsShortAtTheEndOfTheFile) {
  std::string text(8, '-');
  Request read{.op = Op::kRead, .fd = file, .data = text.data(), .size = 8, .offset = 7};
  EXPECT_EQ(perform(read), 3);
  EXPECT_EQ(text, "789-----");
  read.offset = 10;
  EXPECT_EQ(perform(read), 0);
}

TEST_P(EngineContract, OffsetsAndSizesHaveSixtyFourBits) {
  constexpr std::uint64_t kFar = (std::uint64_t{1} << 32) + 4;
  char byte = 'x';
  EXPECT_EQ(perform({.op = Op::kWrite, .fd = file, .data = &byte, .size = 1, .offset = kFar}), 1);
  EXPECT_EQ(status_of("file").st_size, kFar + 1);
  EXPECT_EQ(perform({.op = Op::kResize, .fd = file, .size = 2 * kFar}), 0);
  EXPECT_EQ(status_of("file").st_size, 2 * kFar);
  byte = 0;
  EXPECT_EQ(perform({.op = Op::kRead, .fd = file, .data = &byte, .size = 1, .offset = kFar}), 1);
  EXPECT_EQ(byte, 'x');
  EXPECT_EQ(perform({.op = Op::kFindHole, .fd = file}), ::lseek(file, 0, SEEK_HOLE));
}

TEST_P(EngineContract, AllocatesBlocks) {
  const std::int64_t result = perform({.op = Op::kAllocate, .fd = file, .size = kBlock});
  if (result == -EOPNOTSUPP) GTEST_SKIP() << scratch.path() << " has no fallocate";
  EXPECT_EQ(result, 0);
  EXPECT_EQ(status_of("file").st_size, kBlock);
  EXPECT_GE(status_of("file").st_blocks * 512, kBlock);
}

TEST_P(EngineContract, LooksAtNamesDescriptorsAndFileSystems) {
  const auto inode = [&](int fd, const char* name, int flags) {
    struct statx raw{};
    EXPECT_EQ(perform({.op = Op::kStat, .fd = fd, .name = name, .flags = flags, .data = &raw}), 0);
    return raw.stx_ino;
  };
  EXPECT_EQ(inode(root, "link", 0), status_of("file").st_ino);
  EXPECT_EQ(inode(root, "link", AT_SYMLINK_NOFOLLOW), status_of("link").st_ino);
  EXPECT_EQ(inode(file, "", AT_EMPTY_PATH), status_of("file").st_ino);
  EXPECT_EQ(inode(AT_FDCWD, (scratch / "sub").c_str(), 0), status_of("sub").st_ino);

  struct statfs found{};
  struct statfs expected{};
  ::fstatfs(root, &expected);
  EXPECT_EQ(perform({.op = Op::kStatFileSystem, .fd = root, .data = &found}), 0);
  EXPECT_EQ(found.f_type, expected.f_type);
  EXPECT_EQ(perform({.op = Op::kCheckWritable, .fd = root}), 0);
}

TEST_P(EngineContract, ListsInBatchesAndStartsOver) {
  for (int round = 0; round < 2; ++round) {
    std::multiset<std::string> names;
    alignas(dirent64) std::array<char, 64> records{};  // Room for two.
    Request list{.op = Op::kList, .fd = root, .data = records.data(), .size = records.size()};
    for (std::int64_t size = 0; (size = perform(list)) > 0; ++list.offset) {
      for (std::int64_t at = 0; at < size;) {
        const auto* record = reinterpret_cast<const dirent64*>(&records.at(at));
        names.insert(record->d_name);
        at += record->d_reclen;
      }
    }
    EXPECT_THAT(names, ElementsAre(".", "..", "file", "link", "sub"));
  }
}

TEST_P(EngineContract, MakesAndRemovesFoldersAndLinks) {
  EXPECT_EQ(perform({.op = Op::kMakeFolder, .fd = root, .name = "new", .mode = 0500}), 0);
  EXPECT_EQ(status_of("new").st_mode & 0777, 0500U);
  EXPECT_EQ(perform({.op = Op::kMakeSymlink, .fd = root, .name = "to", .other_name = "a\xff"}), 0);
  std::string target(3, '-');
  EXPECT_EQ(
      perform({.op = Op::kReadLink, .fd = root, .name = "to", .data = target.data(), .size = 3}),
      2);
  EXPECT_EQ(target, "a\xff-");
  EXPECT_EQ(perform({.op = Op::kRemove, .fd = root, .name = "to"}), 0);
  EXPECT_EQ(perform({.op = Op::kRemove, .fd = root, .name = "new", .flags = AT_REMOVEDIR}), 0);
  EXPECT_FALSE(path_exists(scratch / "to") || path_exists(scratch / "new"));
}

TEST_P(EngineContract, LinksAndRenamesBetweenFolders) {
  const int sub = open_plainly("sub", O_RDONLY);
  EXPECT_EQ(move(Op::kLink, "file", sub, "a"), -EEXIST);
  EXPECT_EQ(move(Op::kLink, "file", sub, "b"), 0);
  EXPECT_EQ(status_of("sub/b").st_ino, status_of("file").st_ino);
  EXPECT_EQ(move(Op::kRename, "file", sub, "a", RENAME_NOREPLACE), -EEXIST);
  EXPECT_EQ(get_file(scratch / "sub/a"), "a");
  EXPECT_EQ(move(Op::kRename, "file", sub, "a"), 0);
  EXPECT_EQ(get_file(scratch / "sub/a"), "0123456789");
  EXPECT_FALSE(path_exists(scratch / "file"));
}

TEST_P(EngineContract, SetsModesGroupsAndTimes) {
  const int entry = open_plainly("file", O_PATH);
  EXPECT_EQ(perform({.op = Op::kSetMode, .fd = file, .mode = 0640}), 0);
  EXPECT_EQ(status_of("file").st_mode & 07777, 0640U);
  EXPECT_EQ(perform({.op = Op::kSetMode, .fd = entry, .mode = 0604}), 0);
  EXPECT_EQ(status_of("file").st_mode & 07777, 0604U);

  const gid_t group = ::geteuid() == 0 ? 4242 : ::getegid();
  EXPECT_EQ(perform({.op = Op::kSetGroup, .fd = entry, .mode = group}), 0);
  EXPECT_EQ(status_of("file").st_gid, group);
  EXPECT_EQ(status_of("file").st_uid, ::geteuid());

  const std::array<timespec, 2> long_ago{};
  ASSERT_EQ(::futimens(file, long_ago.data()), 0);
  EXPECT_EQ(perform({.op = Op::kSetTimesToNow, .fd = file}), 0);
  EXPECT_GT(status_of("file").st_mtime, 0);
}

TEST_P(EngineContract, SetsGetsAndRemovesAttributes) {
  std::string value = "abc";
  Request set{
      .op = Op::kSetAttribute, .fd = file, .other_name = "user.k", .data = value.data(), .size = 3};
  const std::int64_t result = perform(set);
  if (result == -EOPNOTSUPP) GTEST_SKIP() << scratch.path() << " has no extended attributes";
  EXPECT_EQ(result, 0);
  const auto get = [&](int fd, const char* name, std::size_t size) {
    value.assign(size, '-');
    return perform({.op = Op::kGetAttribute,
                    .fd = fd,
                    .name = name,
                    .other_name = "user.k",
                    .data = value.data(),
                    .size = size});
  };
  EXPECT_EQ(get(file, "", 2), -ERANGE);
  EXPECT_EQ(get(file, "", 4), 3);
  EXPECT_EQ(get(root, "file", 4), 3);
  EXPECT_EQ(get(AT_FDCWD, (scratch / "file").c_str(), 4), 3);
  EXPECT_EQ(value, "abc-");
  set.size = 0;
  EXPECT_EQ(perform(set), 0);
  EXPECT_EQ(get(file, "", 4), -ENODATA);
}

TEST_P(EngineContract, AFailureIsMinusTheErrno) {
  std::array<char, 512> space{};
  const int read_only = open_plainly("file", O_RDONLY);
  const std::string long_name(300, 'n');
  const std::vector<std::pair<Request, int>> cases{
      {{.op = Op::kOpen, .fd = root, .name = "absent"}, ENOENT},
      {{.op = Op::kOpen, .fd = root, .name = "link", .flags = O_NOFOLLOW}, ELOOP},
      {{.op = Op::kOpen, .fd = root, .name = "file", .flags = O_DIRECTORY}, ENOTDIR},
      {{.op = Op::kOpen, .fd = root, .name = long_name.c_str()}, ENAMETOOLONG},
      {{.op = Op::kRead, .fd = root, .data = space.data(), .size = 1}, EISDIR},
      {{.op = Op::kWrite, .fd = read_only, .data = space.data(), .size = 1}, EBADF},
      {{.op = Op::kStat, .fd = root, .name = "absent", .data = space.data()}, ENOENT},
      {{.op = Op::kList, .fd = file, .data = space.data(), .size = space.size()}, ENOTDIR},
      {{.op = Op::kReadLink, .fd = root, .name = "file", .data = space.data(), .size = 9}, EINVAL},
      {{.op = Op::kMakeFolder, .fd = root, .name = "sub"}, EEXIST},
      {{.op = Op::kMakeSymlink, .fd = root, .name = "file", .other_name = "x"}, EEXIST},
      {{.op = Op::kRename, .fd = root, .name = "no", .other_fd = root, .other_name = "x"}, ENOENT},
      {{.op = Op::kRemove, .fd = root, .name = "sub"}, EISDIR},
      {{.op = Op::kRemove, .fd = root, .name = "sub", .flags = AT_REMOVEDIR}, ENOTEMPTY},
      {{.op = Op::kAllocate, .fd = read_only, .size = 1}, EBADF},
      {{.op = Op::kClose}, EBADF},
      {{.op = Op::kSync}, EBADF},
      {{.op = Op::kSyncFileSystem}, EBADF},
      {{.op = Op::kResize}, EBADF},
      {{.op = Op::kDropCache}, EBADF},
  };
  for (const bool must_block : {false, true}) {
    std::vector<Request> batch;
    for (const auto& one : cases) batch.emplace_back(one.first).must_block = must_block;
    perform_all(batch);
    for (std::size_t i = 0; i < cases.size(); ++i) {
      EXPECT_EQ(batch[i].result, -cases[i].second) << "case " << i;
    }
  }
}

TEST_P(EngineContract, TakesFarMoreRequestsThanItsDepth) {
  std::string bytes = noise(3000);
  std::vector<Request> batch;
  for (std::size_t i = 0; i < bytes.size(); ++i) {
    batch.push_back({.op = Op::kWrite,
                     .fd = file,
                     .data = &bytes[i],
                     .size = 1,
                     .offset = i,
                     .must_block = i % 3 == 0,
                     .waiter = &bytes[i]});
  }
  perform_all(batch);
  for (const Request& request : batch) {
    ASSERT_EQ(request.result, 1);
    ASSERT_EQ(request.waiter, request.data);
  }
  EXPECT_EQ(get_file(scratch / "file"), bytes);
}

TEST_P(EngineContract, RunsABatchAtOnce) {
  constexpr int kCount = 32;
  std::latch all_started(kCount);
  std::function<void()> meet = [&] { all_started.arrive_and_wait(); };
  std::vector<Request> batch(kCount, {.op = Op::kCompute, .data = &meet, .result = -1});
  perform_all(batch);
  for (const Request& request : batch) EXPECT_EQ(request.result, 0);
}

TEST_P(EngineContract, ASlowRequestHoldsUpNeitherOthersNorATimeout) {
  std::vector<Request*> done;
  engine->exchange({}, done, 1ms);
  std::promise<void> go;
  std::function<void()> wait = [&] { go.get_future().wait(); };
  Request slow{.op = Op::kCompute, .data = &wait};
  engine->exchange(std::array{&slow}, done, 1ms);
  EXPECT_THAT(done, IsEmpty());
  EXPECT_EQ(perform({.op = Op::kSync, .fd = file}), 0);
  go.set_value();
  while (done.empty()) engine->exchange({}, done, {});
  EXPECT_THAT(done, ElementsAre(&slow));
}

TEST_P(EngineContract, ALoneRequestIsAppendedToWhatIsDone) {
  Request earlier;
  Request request{.op = Op::kResize, .fd = file, .size = 2};
  std::vector<Request*> done{&earlier};
  engine->exchange(std::array{&request}, done, {});
  while (done.size() == 1) engine->exchange({}, done, {});
  EXPECT_THAT(done, ElementsAre(&earlier, &request));
  EXPECT_EQ(get_file(scratch / "file"), "01");
}

TEST_P(EngineContract, OpeningAFifoWithoutBlockingReturns) {
  ASSERT_EQ(::mkfifo((scratch / "fifo").c_str(), 0600), 0);
  const std::int64_t fd =
      perform({.op = Op::kOpen, .fd = root, .name = "fifo", .flags = O_RDONLY | O_NONBLOCK});
  ASSERT_GE(fd, 0);
  ::close(static_cast<int>(fd));
}

TEST_P(EngineContract, RegisteredAndPlainMemoryCarryTheSameBytes) {
  const auto memory = std::make_unique<Memory>();
  const auto round_trip = [&](int fd, std::size_t start) {
    const std::string bytes = noise(kBlock, start + fd);
    char* data = &memory->bytes.at(start);
    bytes.copy(data, kBlock);
    EXPECT_EQ(perform({.op = Op::kWrite, .fd = fd, .data = data, .size = kBlock}), kBlock);
    EXPECT_TRUE(get_file(scratch / "file") == bytes) << start;
    memory->bytes.fill(0);
    EXPECT_EQ(perform({.op = Op::kRead, .fd = fd, .data = data, .size = kBlock}), kBlock);
    EXPECT_TRUE(std::string_view(data, kBlock) == bytes) << start;
  };
  const bool taken = engine->register_buffers(
      std::as_writable_bytes(std::span(memory->bytes)).subspan(kBlock, 2 * kBlock));
  // Before it, across its start, at each end within it, across its end, and after it.
  for (const std::size_t halves : {0, 1, 2, 4, 5, 6}) round_trip(file, halves * kBlock / 2);
  if (const int direct = open_plainly("file", O_RDWR | O_DIRECT); direct >= 0) {
    round_trip(direct, 0);
    round_trip(direct, kBlock);
  }
  if (taken) engine->unregister_buffers();
  round_trip(file, kBlock);
}

TEST_P(EngineContract, LeavesNoDescriptorOpen) {
  engine.reset();
  const std::size_t before = count_open_descriptors();
  engine = open_engine(GetParam());
  EXPECT_EQ(perform({.op = Op::kCheckWritable, .fd = root}), 0);
  engine.reset();
  EXPECT_EQ(count_open_descriptors(), before);
}

INSTANTIATE_TEST_SUITE_P(Engines, EngineContract, ::testing::Values("uring", "threads"),
                         [](const auto& engine) { return engine.param; });

}  // namespace
}  // namespace stage
