// What fuzzing has found, each with the result that is right.

#include <gmock/gmock.h>
#include <sys/stat.h>

#include "core/base/stored_json.h"
#include "core/base/text.h"
#include "core/commands/node_outcome.h"
#include "core/nodes/work_order.h"
#include "core/remotes/rclone_output.h"
#include "core/remotes/ssh_output.h"
#include "core/slurm/job_output.h"
#include "fuzz/phantom_site.h"
#include "io/base/limits.h"
#include "io/base/time_bound.h"
#include "support/spied_folder.h"

namespace stage::fuzz {
namespace {

using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

TEST(Findings, AStoredTimeLeavesRoomForArithmetic) {
  const auto read = [](const std::string& number) {
    return StoredJson(R"({"time_ns":)" + number + "}", "a").signed_number("time_ns");
  };
  EXPECT_EQ(read("9223372036854775807"), kFurthestNanoseconds);
  EXPECT_EQ(read("9223372036854775808"), kFurthestNanoseconds);
  EXPECT_EQ(read("-9223372036854775808"), -kFurthestNanoseconds);
  EXPECT_EQ(read("1700000000000000001"), 1'700'000'000'000'000'001);
  EXPECT_EQ(read("-1"), -1);
}

// It once wrapped around to the year 1715, and so looked older than any other.
TEST(Findings, AFileOfTheYear2300IsStillInTheFuture) {
  SpiedFolder folder;
  folder.spy.after = [](const Request& request) {
    if (request.op == Op::kStat)
      static_cast<struct statx*>(request.data)->stx_mtime.tv_sec = 10'413'792'000;
  };
  EXPECT_EQ(folder.root.status().stamp.mtime_ns, kFurthestNanoseconds);
}

TEST(Findings, ACertificateThatLastsUntil2300HasNotExpired) {
  const std::chrono::system_clock::time_point in_2026(std::chrono::years(56));
  EXPECT_EQ(expiry_of_certificates("Valid: before 2300-01-01T00:00:00", in_2026), std::nullopt);
  EXPECT_EQ(expiry_of_certificates("Valid: before 2025-01-01T00:00:00", in_2026),
            "2025-01-01 00:00:00 UTC");
}

// Taken for a job, it made a schedule that had ended look active.
TEST(Findings, ANoticeAroundSqueueIsNoJob) {
  EXPECT_THAT(jobs_in_squeue("Maintenance starts on Monday\n17 PENDING BeginTime\n"),
              ::testing::ElementsAre(::testing::Field(&QueuedJob::id, "17")));
}

TEST(Findings, AListingOfRcloneWithAnOddFieldIsRefusedByName) {
  for (const char* line :
       {R"({"Path":7})", R"({"Path":"a","IsDir":null})", R"({"Path":"a\u0000"})"}) {
    EXPECT_THAT([&] { parse_rclone_entry(line); },
                ThrowsMessage<Error>(HasSubstr("cannot understand")));
  }
  EXPECT_THAT([] { parse_rclone_entry(R"({"Path":"notes","Size":-1,"IsDir":false})"); },
              ThrowsMessage<Error>(HasSubstr("cannot tell the size of notes")));
}

TEST(Findings, ALogOfRcloneWithAnOddFieldIsPassedOn) {
  EXPECT_EQ(parse_rclone_log(R"({"msg":7})").message, R"({"msg":7})");
  EXPECT_EQ(parse_rclone_log(R"({"stats":null})").bytes, 0U);
  EXPECT_EQ(parse_rclone_log(R"({"stats":{"bytes":-1}})").bytes, 0U);
}

// Built with GCC 12, it freed the path twice.
TEST(Findings, ANodesAnswerWithABadLastFieldIsRefusedByName) {
  const std::string answer = NodeOutcome{{.path = std::string(100, 'p')}, "node1", "12"}.encode();
  EXPECT_THAT([&] { NodeOutcome::decode(replace_all(answer, R"("12")", "12")); },
              ThrowsMessage<Error>(HasSubstr("the answer of a node is damaged")));
}

TEST(Findings, AWorkOrderNamesNothingOutsideItsDraft) {
  for (const char* path : {"../a", "/a"}) {
    PhantomSite site;
    WorkOrder{"/scratch/a", {{.entry = {.path = path}}}}.write(site.folder(), 0);
    EXPECT_THAT([&] { WorkOrder::read(site.folder(), 0); },
                ThrowsMessage<Error>(HasSubstr("is not inside the unfinished copy")));
  }
}

TEST(Findings, TheLargestQuotaOfCpuTimeDoesNotOverflow) {
  const auto read = [](const std::string& path) {
    return path == "/proc/self/cgroup" ? "0::/\n" : "9223372036854775807 2\n";
  };
  EXPECT_EQ(cgroup_cpus(read), std::size_t{1} << 62);
}

}  // namespace
}  // namespace stage::fuzz
