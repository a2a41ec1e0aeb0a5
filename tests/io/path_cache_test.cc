#include "io/engine/path_cache.h"

#include <gmock/gmock.h>

#include <filesystem>

#include "io/engine/scheduler.h"
#include "io/fs/folder.h"
#include "support/scratch.h"

namespace stage {
namespace {

// The tests change the storage behind the scheduler's back, as another process would.
class APathCache : public ::testing::Test {
 protected:
  ScratchFolder scratch;
  std::unique_ptr<Engine> engine = open_thread_engine();
  PathCache cache;
  Scheduler scheduler{*engine, {}, nullptr, &cache};
  Folder disk = Folder::anywhere(scheduler);
};

TEST_F(APathCache, AnswersForAFolderAndForAllBelowAnAbsentOne) {
  std::filesystem::create_directory(scratch / "seen");
  ASSERT_TRUE(disk.status_of(scratch / "seen"));
  ASSERT_FALSE(disk.status_of(scratch / "absent"));
  std::filesystem::remove(scratch / "seen");
  std::filesystem::create_directories(scratch / "absent/below");

  EXPECT_TRUE(disk.status_of(scratch / "seen", Links::kFollow));
  EXPECT_FALSE(disk.status_of(scratch / "absent/below"));
  EXPECT_FALSE(disk.find_folder(scratch / "absent/below"));
}

TEST_F(APathCache, KeepsNothingOfAFileOrOfWhereALinkLeads) {
  put_file(scratch / "file", "a");
  std::filesystem::create_symlink("nowhere", scratch / "link");
  ASSERT_EQ(disk.status_of(scratch / "file")->stamp.size, 1U);
  ASSERT_FALSE(disk.status_of(scratch / "link", Links::kFollow));
  put_file(scratch / "file", "abc");

  EXPECT_EQ(disk.status_of(scratch / "file")->stamp.size, 3U);
  EXPECT_EQ(disk.status_of(scratch / "link")->type, FileType::kLink);
}

TEST_F(APathCache, EndsForGoodAtTheFirstChange) {
  ASSERT_FALSE(disk.status_of(scratch / "a"));
  disk.make_folder(scratch / "a", 0700);
  EXPECT_TRUE(disk.status_of(scratch / "a"));
  std::filesystem::remove(scratch / "a");
  EXPECT_FALSE(disk.status_of(scratch / "a"));
}

TEST_F(APathCache, EndsAtTheFirstSleep) {
  ASSERT_FALSE(disk.status_of(scratch / "a"));
  std::filesystem::create_directory(scratch / "a");
  scheduler.sleep_for(std::chrono::milliseconds(50));
  EXPECT_TRUE(disk.status_of(scratch / "a"));
}

}  // namespace
}  // namespace stage
