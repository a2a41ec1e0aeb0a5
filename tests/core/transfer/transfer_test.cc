// Whole transfers against docs/internals/guarantees.md: the order of their writes.

#include <gmock/gmock.h>
#include <sys/stat.h>

#include <cerrno>
#include <filesystem>
#include <functional>

#include "io/fs/bulk_file.h"
#include "support/sandbox.h"
#include "support/write_history.h"

namespace stage {
namespace {

using ::testing::IsEmpty;
using ::testing::Not;

constexpr const char* kSource = "scratch/run/tree";

struct Transfer {
  std::string name;
  std::vector<std::string> arguments;
  std::string item;
};

void PrintTo(const Transfer& transfer, std::ostream* out) { *out << transfer.name; }

const Transfer kPull{"pull", {"pull", "scratch:run/tree"}, "fast/pretrained_models/tree"};
const Transfer kPromote{"promote", {"promote", "scratch:run/tree"}, "work/checkpoints/run/tree"};
const Transfer kCopy{"copy", {"copy", "scratch:run/tree", "./outside/copy"}, "outside/copy"};

const Sample kSmallTree{{"a.dat", "first"},      {"empty.dat", ""},
                        {"hollow", kAFolder},    {"sub", kAFolder},
                        {"sub/b.dat", "second"}, {"sub/link", link_to("../a.dat")}};

Sample one_large_file(std::size_t whole_pieces) {
  return {{"large.dat", noise(whole_pieces * kPieceBytes + 5000)}};
}

// A site with `sample` as its source, that records what commands do.
class RecordedSite : public Sandbox {
 public:
  explicit RecordedSite(const Sample& sample, bool on_lustre = false)
      : history(path(), sample, !on_lustre), sample_(sample) {
    put_tree(*this / kSource, sample);
    is_lustre = on_lustre;
    spy.before = [this](const Request& request) {
      history.begin(request);
      return inject ? inject(request) : std::nullopt;
    };
    spy.after = [this](const Request& request) { history.end(request); };
  }

  bool holds_sample(const std::string& name) const { return get_tree(*this / name) == sample_; }

  void expect_success(const std::vector<std::string>& arguments) {
    const CommandResult result = run(arguments);
    EXPECT_EQ(result.exit_code, 0) << result.err;
    history.promise_everything();
    EXPECT_THAT(history.broken_promises(), IsEmpty());
  }

  // Shows that the history's check is sharp, and that no sync is wasted.
  void expect_each_sync_to_be_needed() {
    history.promise_journals();
    ASSERT_THAT(history.broken_promises(), IsEmpty());
    EXPECT_THAT(history.syncs(), Not(IsEmpty()));
    for (const auto& [number, synced] : history.syncs()) {
      EXPECT_THAT(history.broken_promises(number), Not(IsEmpty()))
          << "without the sync of " << synced;
    }
  }

  WriteHistory history;
  std::function<Spy::Answer(const Request&)> inject;

 private:
  const Sample& sample_;
};

bool is_on(const Request& request, Op op, const char* name) {
  return request.op == op && path_behind(request.fd).ends_with(name);
}

class WriteOrder : public ::testing::TestWithParam<Transfer> {};

TEST_P(WriteOrder, KeepsEveryPromiseAndWouldNotWithoutAnyOneSync) {
  for (const bool on_lustre : {false, true}) {
    RecordedSite site(kSmallTree, on_lustre);
    site.history.be_strict();
    site.expect_success(GetParam().arguments);
    site.expect_each_sync_to_be_needed();
    EXPECT_TRUE(site.holds_sample(GetParam().item));
  }
}

TEST_P(WriteOrder, HoldsForManyFilesOnBothEnginesWithOrWithoutSyncfs) {
  Sample sample = one_large_file(1);
  sample["sub"] = kAFolder;
  for (int i = 0; i < 300; ++i) sample["sub/" + std::to_string(i) + ".dat"] = "small";
  for (const bool on_lustre : {false, true}) {
    RecordedSite site(sample, on_lustre);
    site.open_inner_engine = [&] { return open_engine(on_lustre ? "threads" : "auto"); };
    site.expect_success(GetParam().arguments);
    EXPECT_TRUE(site.holds_sample(GetParam().item));
  }
}

TEST_P(WriteOrder, AStopJournalsWhatIsSyncedAndTheNextRunCopiesOnlyTheRest) {
  const Sample sample = one_large_file(3);
  RecordedSite site(sample);
  site.history.be_strict();
  std::vector<std::string> arguments = GetParam().arguments;
  arguments.insert(arguments.end(), {"--jobs", "1"});
  std::size_t bytes_written = 0;
  site.inject = [&](const Request& request) {
    if (!is_on(request, Op::kWrite, "/large.dat")) return std::nullopt;
    bytes_written += request.size;
    if (request.offset == kPieceBytes) site.stop_reason = "told to";
    return std::nullopt;
  };
  EXPECT_EQ(site.run(arguments).exit_code, 75);
  EXPECT_EQ(site.history.journaled_pieces(), 2U);
  site.history.promise_everything();
  site.expect_each_sync_to_be_needed();

  site.stop_reason.reset();
  site.expect_success(arguments);
  EXPECT_TRUE(site.holds_sample(GetParam().item));
  EXPECT_EQ(bytes_written, sample.at("large.dat").size());
}

INSTANTIATE_TEST_SUITE_P(Commands, WriteOrder, ::testing::Values(kPull, kPromote, kCopy),
                         ::testing::PrintToStringParamName());

TEST(JournalOrder, APieceThatIsWrittenDuringASyncWaitsForTheNext) {
  const Sample sample = one_large_file(2);
  RecordedSite site(sample);
  bool sync_was_asked_for = false;
  bool second_is_written = false;
  std::optional<std::size_t> first_listed;
  site.spy.holds = [&](const Request& request) {
    if (is_on(request, Op::kSync, "/large.dat")) {
      sync_was_asked_for = true;
      return !second_is_written;
    }
    if (!is_on(request, Op::kWrite, "/large.dat") || request.offset == 0) return false;
    return request.offset == kPieceBytes ? !sync_was_asked_for : !first_listed;
  };
  site.inject = [&](const Request& request) {
    if (is_on(request, Op::kWrite, "/large.dat") && request.offset == kPieceBytes)
      second_is_written = true;
    if (is_on(request, Op::kWrite, "/journal") && !first_listed)
      first_listed = site.history.journaled_pieces();
    return std::nullopt;
  };
  site.expect_success(kPull.arguments);
  EXPECT_EQ(first_listed, 1U);
}

TEST(JournalOrder, ABackgroundSyncThatFailsOnceFailsTheCopy) {
  const Sample sample = one_large_file(1);
  RecordedSite site(sample);
  bool has_failed = false;
  site.spy.holds = [&](const Request& request) {
    return !has_failed && is_on(request, Op::kWrite, "/large.dat") && request.offset > 0;
  };
  site.inject = [&](const Request& request) -> Spy::Answer {
    if (is_on(request, Op::kSync, "/large.dat") && !std::exchange(has_failed, true)) return -EIO;
    return {};
  };
  EXPECT_EQ(site.run(kPull.arguments).exit_code, 1);
  EXPECT_EQ(site.history.journaled_pieces(), 0U);
  site.expect_success(kPull.arguments);
}

TEST(FileOrder, TakesFromSeveralFoldersInTurn) {
  const Sample sample{{"a", kAFolder}, {"a/1.dat", "x"}, {"a/2.dat", "x"}, {"a/3.dat", "x"},
                      {"b", kAFolder}, {"b/4.dat", "x"}, {"b/5.dat", "x"}, {"top.dat", "x"}};
  RecordedSite site(sample);
  std::string order;
  site.inject = [&](const Request& request) {
    if (is_on(request, Op::kWrite, ".dat"))
      order += std::filesystem::path(path_behind(request.fd)).stem().string() + " ";
    return std::nullopt;
  };
  site.expect_success({"pull", "scratch:run/tree", "--jobs", "1"});
  EXPECT_EQ(order, "1 4 top 2 5 3 ");
}

TEST(OtherWrites, ALoneFileIsDurable) {
  RecordedSite site(kSmallTree, true);
  site.expect_success({"copy", "scratch:run/tree/a.dat", "home:a.dat"});
  site.expect_success({"copy", "scratch:run/tree/sub/b.dat", "home:a.dat", "--update"});
  EXPECT_EQ(get_file(site / "home/a.dat"), "second");
}

TEST(OtherWrites, AnUpdateIsDurable) {
  RecordedSite site(kSmallTree);
  put_tree(site / "home/copy", {{"a.dat", "other"}});
  site.expect_success({"copy", "scratch:run/tree", "home:copy", "--update"});
  EXPECT_TRUE(site.holds_sample("home/copy"));
}

TEST(OtherWrites, ACopyOverAClosedEmptyFolderIsDurablyClosed) {
  RecordedSite site(kSmallTree);
  ASSERT_EQ(::chmod(site.path().c_str(), 0755), 0);
  ASSERT_EQ(::mkdir((site / "home/copy").c_str(), 0700), 0);
  site.expect_success({"copy", "scratch:run/tree", "home:copy"});
  EXPECT_EQ(std::filesystem::status(site / "home/copy").permissions(),
            std::filesystem::perms::owner_all);
}

TEST(OtherWrites, MendingIsDurable) {
  RecordedSite site(kSmallTree);
  site.expect_success(kPull.arguments);
  for (const auto& mend : {kPull.arguments, {"verify", "--repair", site / kPull.item}}) {
    erase_tree(site / kPull.item + "/sub");
    site.expect_success(mend);
    EXPECT_TRUE(site.holds_sample(kPull.item));
  }
}

}  // namespace
}  // namespace stage
