#include "policies/training_job.h"

#include <gtest/gtest.h>

#include <vector>

namespace stage {
namespace {

TrainingJob job_between(const char* id, int since, int until) {
  return {id, Time(std::chrono::seconds(since)), Time(std::chrono::seconds(until))};
}

std::optional<std::string> saver_at(int second, const std::vector<TrainingJob>& jobs,
                                    const std::string& asking = {}) {
  return job_at(jobs, Time(std::chrono::seconds(second)), asking);
}

TEST(TrainingJob, IsTheLastToBeginBeforeTheSaveInAnyOrder) {
  const TrainingJob first = job_between("1", 1000, 9000);
  const TrainingJob second = job_between("2", 2000, 9000);
  for (const auto& jobs : {std::vector{first, second}, std::vector{second, first}}) {
    EXPECT_EQ(saver_at(500, jobs), std::nullopt);
    EXPECT_EQ(saver_at(1500, jobs), "1");
    EXPECT_EQ(saver_at(2500, jobs), "2");
  }
  EXPECT_EQ(saver_at(500, {}, "1"), std::nullopt);
}

TEST(TrainingJob, IsAllowedAClockThatDiffersAndASaveThatEndsLate) {
  const std::vector jobs{job_between("1", 1000, 2000)};
  EXPECT_EQ(saver_at(997, jobs), std::nullopt);
  EXPECT_EQ(saver_at(998, jobs), "1");
  EXPECT_EQ(saver_at(2060, jobs), "1");
  EXPECT_EQ(saver_at(2061, jobs), std::nullopt);
}

TEST(TrainingJob, IsNotAnEarlierOneWhenTheLastIsOver) {
  EXPECT_EQ(saver_at(5000, {job_between("1", 1000, 9000), job_between("2", 2000, 3000)}),
            std::nullopt);
}

TEST(TrainingJob, IsTheOneThatAsksIfThatHadBegun) {
  const std::vector jobs{job_between("1", 1000, 2000), job_between("2", 3000, 9000)};
  EXPECT_EQ(saver_at(5000, jobs, "1"), "1");
  EXPECT_EQ(saver_at(1500, jobs, "2"), "1");
  EXPECT_EQ(saver_at(5000, jobs, "3"), "2");
}

TEST(TrainingJob, IsNotTheOneThatResumesFromTheSave) {
  std::vector jobs{job_between("1", 1000, 9000), job_between("2", 2001, 9000)};
  EXPECT_EQ(saver_at(2000, jobs), "2");
  jobs.back().resumes = true;
  EXPECT_EQ(saver_at(2000, jobs), "1");
}

TEST(TrainingJob, GoesBackToTheLastOneThatStartedAfresh) {
  std::vector jobs{job_between("4", 4, 9), job_between("1", 1, 9), job_between("3", 3, 9),
                   job_between("2", 2, 9)};
  jobs[0].resumes = jobs[2].resumes = true;
  EXPECT_EQ(jobs_leading_to(jobs, "3"), (std::vector<std::string>{"2", "3"}));
  EXPECT_EQ(jobs_leading_to(jobs, "2"), std::vector<std::string>{"2"});
  EXPECT_TRUE(jobs_leading_to(jobs, "5").empty());
}

}  // namespace
}  // namespace stage
