// Running other programs, and reading the answers of lfs, cindata, qstat and Slurm's commands.
// Small scripts stand in for those programs.

#include <gmock/gmock.h>
#include <sys/stat.h>

#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "core/slurm/jobs.h"
#include "core/slurm/launch.h"
#include "core/slurm/slurm.h"
#include "core/space/quota_sources.h"
#include "core/tiers/context.h"
#include "io/base/error.h"
#include "io/engine/tasks.h"
#include "io/process/child.h"

namespace stage {
namespace {

using namespace std::chrono_literals;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::StartsWith;
using enum JobState;

constexpr auto kLong = 120s;   // For what is expected to answer.
constexpr auto kShort = 50ms;  // For what never does.

std::string shown(const std::optional<Quota>& quota) {
  if (!quota) return "nonsense";
  const auto limit = [](std::optional<std::uint64_t> most) {
    return most ? std::to_string(*most) : "-";
  };
  return (quota->source.empty() ? "" : quota->source + " ") + std::to_string(quota->used.bytes) +
         "/" + limit(quota->max_bytes) + " " + std::to_string(quota->used.files) + "/" +
         limit(quota->max_files) + (quota->is_hint ? " hint" : "");
}

class ToolTest : public ::testing::Test, protected Reporter {
 protected:
  ToolTest() {
    EXPECT_NE(::mkdtemp(folder_.data()), nullptr);
    folder_ = std::filesystem::canonical(folder_);
    caller_.environment = {{"PATH", folder_}, {"HERE", folder_}};
    caller_.user = {.id = 1000, .groups = {100, 200}};
    tier_.path = folder_ + "/a $(tier)";
    std::filesystem::create_directory(tier_.path);
  }
  ~ToolTest() override { std::filesystem::remove_all(folder_); }

  // The script notes each call, for calls().
  void install(const std::string& name, const std::string& script) const {
    std::ofstream(folder_ + "/" + name)
        << "#!/bin/sh\nPATH=/usr/bin:/bin\necho \"" << name << " $*\" >>\"$HERE/calls\"\n"
        << script << "\n";
    ::chmod((folder_ + "/" + name).c_str(), 0755);
  }

  static std::string text_of(const std::string& path) {
    std::stringstream text;
    text << std::ifstream(path).rdbuf();
    return text.str();
  }
  std::string calls() const { return text_of(folder_ + "/calls"); }

  Context& context() {
    return context_.emplace(caller_, Settings{.tiers = {tier_}}, scheduler_, as_reporter(), false);
  }

  std::string folder_ = ::testing::TempDir() + "stage-tools-XXXXXX";
  Caller caller_;
  Tier tier_{.name = "fast"};
  std::optional<std::string> stop_reason_;
  std::unique_ptr<Engine> engine_ = open_thread_engine();
  Scheduler scheduler_{*engine_, [this] { return stop_reason_; }};
  std::vector<std::string> warnings_;

 private:
  Reporter& as_reporter() { return *this; }
  void detail(const std::string& /*message*/) override {}
  void note(const std::string& /*message*/) override {}
  void warn(const std::string& message) override { warnings_.push_back(message); }
  void begin_progress(std::string_view /*verb*/, std::uint64_t /*total_bytes*/) override {}
  void add_progress(std::uint64_t /*bytes*/) override {}
  void end_progress() override {}

  std::optional<Context> context_;
};

class ChildTest : public ToolTest {
 protected:
  ChildResult run(const std::vector<std::string>& words, std::chrono::milliseconds limit = kLong) {
    return run_child(scheduler_, words, caller_.environment, limit);
  }
  ChildResult run_script(const std::string& script, std::chrono::milliseconds limit = kLong) {
    install("tool", script);
    return run({"tool"}, limit);
  }

  bool eventually(const std::function<bool()>& condition) {
    const Instant deadline = Scheduler::now() + kLong;
    while (!condition() && Scheduler::now() < deadline) scheduler_.sleep_for(5ms);
    return condition();
  }
};

TEST_F(ChildTest, PassesWordsAsTheyAreAndReturnsAllThree) {
  install("tool", "printf '[%s]' \"$@\"; cat; echo oh >&2; echo more >&2; exit 3");
  const ChildResult result = run({"tool", "a b", "$HERE;*", ""});
  EXPECT_EQ(result.failure, "");
  EXPECT_EQ(result.out, "[a b][$HERE;*][]");
  EXPECT_EQ(result.err, "oh\nmore\n");
  EXPECT_EQ(result.describe_failure(), "exited with 3: oh");
}

TEST_F(ChildTest, SearchesOnlyAbsoluteEntriesOfTheGivenPath) {
  install("tool", "");
  EXPECT_EQ(run({"env"}).failure, "is not installed");
  caller_.environment["PATH"] = ":.:" + std::filesystem::relative(folder_).string();
  EXPECT_EQ(run({"tool"}).failure, "is not installed");
  caller_.environment = {{"ONLY", "this"}};
  EXPECT_EQ(run({"env"}).out, "ONLY=this\n");
}

TEST_F(ChildTest, ReportsWhatDoesNotRunToItsEnd) {
  EXPECT_EQ(run_script("kill -9 $$").failure, "was killed by signal 9");
  EXPECT_EQ(run_script("exec yes").failure, "printed more than 1 MiB");
  EXPECT_EQ(run_script("exec yes >&2").failure, "printed more than 1 MiB");
  EXPECT_EQ(run_script("head -c 1048576 /dev/zero").out.size(), 1U << 20);
  std::ofstream(folder_ + "/tool") << "no program";
  EXPECT_FALSE(run({"tool"}).succeeded());
  EXPECT_EQ(run_script("sleep 999", kShort).failure, "gave no answer within 0.05s");
}

TEST_F(ChildTest, InheritsNeitherTheUmaskNorIgnoredSignals) {
  const mode_t umask_before = ::umask(0);
  const auto pipe_before = std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGCHLD, SIG_IGN);
  const ChildResult result = run_script("umask; kill -PIPE $$");
  std::signal(SIGPIPE, pipe_before);
  EXPECT_EQ(::umask(umask_before), 0U);
  EXPECT_EQ(result.out, "0077\n");
  EXPECT_EQ(result.failure, "was killed by signal 13");
}

TEST_F(ChildTest, OtherTasksRunMeanwhileAndAStopKillsTheWholeGroup) {
  const auto grandchild = [&] { return text_of(folder_ + "/id"); };
  TaskGroup other(scheduler_, 1);
  other.spawn([&] {
    EXPECT_TRUE(eventually([&] { return !grandchild().empty(); }));
    stop_reason_ = "asked";
  });
  try {
    run_script("sleep 999 & printf $! >\"$HERE/id\"; wait");
    ADD_FAILURE() << "it was not stopped";
  } catch (const Error& error) {
    EXPECT_EQ(error.failure(), Failure::kStopped);
  }
  other.join();
  stop_reason_.reset();
  EXPECT_TRUE(eventually([&] { return text_of("/proc/" + grandchild() + "/cmdline").empty(); }));
}

TEST(QuotaParsers, ReadEveryFormOfLfsQuota) {
  for (const auto& [output, expected] : std::vector<std::pair<std::string, std::string>>{
           {"  /work 1 0 0 - 2 0 0 -\n", "1024/- 2/-"},
           {"  /work 1 0 4 - 2 0 9 -\n", "1024/4096 2/9"},
           {"Disk quotas for prj 42 (pid 42):\n"
            "  Filesystem kbytes quota limit grace files quota limit grace\n"
            "/some/long/mount/name\n    3* 2 4 6d23h 7* 5 9 none\n",
            "3072/2048 7/5"},
           {"/a 1 2 3 3* 2 4 expired 7* 0 0 - \nuid 7 is using default block quota setting\n",
            "3072/2048 7/-"},
           {"/w [3]* 2 4 1w2d3h4m5s [17] 0 0 -\nSome errors happened when getting quota info.\n",
            "3072/2048 17/- hint"},
           {"/w 3** 0 3 - 1 0 0 -\n", "3072/3072 1/-"},
           {"/w 1 0 18446744073709551615 - 1 0 0 -\n", "1024/18446744073709551615 1/-"},
           {"/w [0] [0] [0] - [0] [0] [0] -\n", "nonsense"},
           {"/w 1.5G 2G 3G - 1 0 0 -\n", "nonsense"},
           {"/w -1 0 0 - 1 0 0 -\n", "nonsense"},
           {"1 2 3 4 5 6 7 8\n", "nonsense"},
           {"", "nonsense"}}) {
    EXPECT_EQ(shown(parse_lfs_quota(output)), expected) << output;
  }
}

TEST(QuotaParsers, ReadTheProjectThatNewFilesInherit) {
  EXPECT_EQ(parse_lfs_project(" 4242 P /work/a b\n"), 4242U);
  EXPECT_EQ(parse_lfs_project(" 4242 - /work\n"), 0U);
  EXPECT_EQ(parse_lfs_project("99999999999 P /work\n"), std::nullopt);
  EXPECT_EQ(parse_lfs_project("usage: lfs project\n"), std::nullopt);
}

TEST(QuotaParsers, PickTheInnermostAreaOfCindata) {
  const auto areas = [](const char* folder) {
    const std::vector<Quota> quotas =
        parse_cindata(
            "USER AREADESCR AREAID FRESH USED QTA USED% aUSED aQTA aUSED%\n"
            "ann /work/P/ work-7 2hou 1K -- --% 1.5K 1M 0.1%\n"
            "ann /work/P/own work-8 2hou 2k 5m 0.0% -- -- --%\n"
            "ann /scratch/ann scratch-9 3hou 9T -- --% -- -- --%\n",
            folder)
            .value();
    return quotas.empty() ? "none" : shown(quotas.front());
  };
  EXPECT_EQ(areas("/work/P"), "cindata 1536/1048576 0/- hint");
  EXPECT_EQ(areas("/work/P/own/a"), "cindata 2000/5000000 0/- hint");
  EXPECT_EQ(areas("/work/P2"), "none");
  EXPECT_EQ(areas("/scratch/ann"), "none");
  EXPECT_FALSE(parse_cindata("try again later\n", "/w"));
  EXPECT_FALSE(parse_cindata("ann /w w-1 2hou -- -- --% lots 1T 1%\n", "/w"));
}

TEST(QuotaParsers, ReadTheLineOfTheUsersCommand) {
  EXPECT_EQ(shown(parse_quota_command("10 2K\n")), "quota_command 10/2048 0/-");
  EXPECT_EQ(shown(parse_quota_command("\n1.5 kb\t2 KiB 3 4\r\n")), "quota_command 1500/2048 3/4");
  EXPECT_EQ(shown(parse_quota_command("1K none 3 0")), "quota_command 1024/- 3/-");
  for (const char* output : {"", "1", "1 2 3", "1 2\n3 4", "1,5G 2G", "-1 2", "a b", "1 2 3K 4"}) {
    EXPECT_EQ(shown(parse_quota_command(output)), "nonsense") << output;
  }
}

class QuotaTest : public ToolTest {
 protected:
  // Those after the disk's.
  std::vector<std::string> quotas(std::uint32_t group = 200,
                                  std::chrono::milliseconds patience = kLong) {
    const std::vector<Quota> all = read_quotas(context(), tier_.path + "/not/yet", group, patience);
    EXPECT_EQ(all.at(0).source, "disk");
    std::vector<std::string> lines;
    for (const Quota& quota : all) lines.push_back(shown(quota));
    return {lines.begin() + 1, lines.end()};
  }
};

constexpr const char* kLfs = R"(case "$1 $3 $4" in
  project*) echo "   42 P $3" ;;
  "quota -p 42") echo "$5 1 2 3 - 4 5 6 -" ;;
  "quota -u 1000") echo "$5 [2] 0 9 - 1 0 0 -"; exit 5 ;;
  "quota -g 200") echo "$5 3 0 0 - 1 0 7 -" ;;
  "quota -g 100") echo "grp quotas are not enabled." >&2; exit 3 ;;
  *) echo "Permission denied." >&2; exit 1 ;;
esac)";

TEST_F(QuotaTest, OffLustreOnlyTheDiskIsAskedByDefault) {
  install("lfs", kLfs);
  const std::vector<Quota> all = read_quotas(context(), tier_.path + "/not/yet", 200);
  ASSERT_EQ(all.size(), 1U);
  EXPECT_EQ(all[0].max_bytes, std::filesystem::space(folder_).capacity);
  EXPECT_LT(all[0].used.bytes, all[0].max_bytes);
  EXPECT_EQ(calls(), "");
}

TEST_F(QuotaTest, AsksLfsAboutProjectUserAndGroup) {
  install("lfs", kLfs);
  tier_.quota = {"lfs"};
  EXPECT_THAT(quotas(), ElementsAre("lfs project 1024/2048 4/5", "lfs user 2048/9216 1/- hint",
                                    "lfs group 3072/- 1/7"));
  EXPECT_THAT(calls(), HasSubstr("lfs project -d " + tier_.path + "\n"));
  EXPECT_EQ(quotas(100).size(), 2U);
  EXPECT_EQ(quotas(300).size(), 2U);
  EXPECT_THAT(warnings_, IsEmpty());
}

TEST_F(QuotaTest, AsksTheSourcesAtOnceAndPassesThePathAsAWord) {
  tier_.quota = {"cindata"};
  install("cindata", R"(touch "$HERE/one"; until [ -e "$HERE/two" ]; do sleep 0.01; done
                        echo "ann $HERE id 2hou -- -- --% 1K 2K 50%")");
  install("mine", R"(touch "$HERE/two"; until [ -e "$HERE/one" ]; do sleep 0.01; done; echo 1 2)");
  tier_.quota_command = "mine \"$1\"";
  EXPECT_THAT(quotas(), ElementsAre("cindata 1024/2048 0/- hint", "quota_command 1/2 0/-"));
  EXPECT_THAT(calls(), HasSubstr("mine " + tier_.path + "\n"));
}

TEST_F(QuotaTest, ABadToolGivesOneWarningAndNoEntry) {
  tier_.quota = {"lfs"};
  EXPECT_THAT(quotas(), IsEmpty());
  install("lfs", "sleep 999");
  EXPECT_THAT(quotas(200, kShort), IsEmpty());
  install("lfs", "echo what");
  EXPECT_THAT(quotas(), IsEmpty());
  tier_.quota = {};
  tier_.quota_command = "echo 1 2; exit 1";
  EXPECT_THAT(quotas(), IsEmpty());
  EXPECT_THAT(warnings_, ElementsAre("could not read a quota of fast: lfs is not installed",
                                     HasSubstr("lfs gave no answer"), HasSubstr("printed 'what'"),
                                     HasSubstr("quota_command exited with 1")));
}

class SlurmClientTest : public ToolTest {};

TEST_F(SlurmClientTest, GivesEachCommandOnlyTheVariablesThatSuitIt) {
  caller_.environment.insert({{"SLURM_CONF", "c"},
                              {"SLURM_JOB_ID", "7"},
                              {"SLURM_GPUS", "4"},
                              {"SLURM_CLUSTERS", "far"},
                              {"SCANCEL_STATE", "PD"}});
  const auto seen_by = [&](const std::string& program) {
    install(program, "echo $SLURM_CONF $SLURM_JOB_ID $SLURM_GPUS $SLURM_CLUSTERS $SCANCEL_STATE");
    return SlurmClient(context()).run({program}).out;
  };
  EXPECT_EQ(seen_by("sbatch"), "c\n");
  EXPECT_EQ(seen_by("srun"), "c 7 far PD\n");
  EXPECT_EQ(seen_by("scancel"), "c 7 4\n");
}

TEST_F(SlurmClientTest, CancelsAJobEvenAfterARequestToStop) {
  install("scancel", "");
  stop_reason_ = "asked";
  EXPECT_THROW(SlurmClient(context()).try_cancel("7"), Error);
  EXPECT_TRUE(SlurmClient(context(), kLong, {.outlasts_stop = true}).try_cancel("8").succeeded());
  EXPECT_EQ(calls(), "scancel 8\n");
}

TEST_F(SlurmClientTest, RunsCommandsOnAnotherHostAndNamesItInErrors) {
  const SlurmClient slurm(context(), "login2", [](const SlurmClient::Words& command, auto) {
    if (command[0] == "squeue") return ChildResult{.exit_code = 0, .out = "17 PENDING BeginTime\n"};
    return ChildResult{.exit_code = 1, .err = "denied\n"};
  });
  EXPECT_EQ(slurm.jobs_named("sweep").at(0).id, "17");
  EXPECT_THAT([&] { slurm.cancel("17"); },
              ::testing::ThrowsMessage<Error>("on login2, scancel exited with 1: denied"));
}

TEST(SlurmJob, TheMemoryOfANodeCountsBeforeTheMemoryOfItsCpus) {
  Caller caller{.environment = {{"SLURM_MEM_PER_CPU", "3"}, {"SLURM_CPUS_ON_NODE", "4"}}};
  EXPECT_EQ(SlurmJob::of(caller).memory_bytes, 12U << 20);
  caller.environment["SLURM_MEM_PER_NODE"] = "5";
  EXPECT_EQ(SlurmJob::of(caller).memory_bytes, 5U << 20);
}

class JobsTest : public ToolTest {
 protected:
  JobsTest() { configure("none"); }

  void configure(const std::string& private_data) const {
    install("scontrol", "echo 'ClusterName   = here'; echo 'PrivateData   = " + private_data + "'");
  }
  JobState state_of(const std::string& job, std::optional<std::uint32_t> owner = std::nullopt) {
    return Jobs(context(), kLong).state_of(job, owner);
  }
};

constexpr const char* kForgotten =
    "echo 'slurm_load_jobs error: Invalid job id specified' >&2; exit 1";

TEST_F(JobsTest, ReadsSlurmsAnswers) {
  EXPECT_EQ(state_of("slurm:here:7"), kUnknown);
  for (const auto& [script, state] : std::vector<std::pair<std::string, JobState>>{
           {"echo PENDING", kAlive},
           {"echo SUSPENDED", kAlive},
           {"echo REQUEUE_HOLD", kAlive},
           {"echo FAILED; echo RUNNING; echo COMPLETED", kAlive},
           {"echo 'CLUSTER: here'; echo TIMEOUT", kOver},
           {kForgotten, kOver},
           {"echo REVOKED", kUnknown},
           {"echo what; echo COMPLETED", kUnknown},
           {"echo COMPLETED; kill -9 $$", kUnknown},
           {"echo 'Unable to contact slurm controller' >&2; exit 1", kUnknown}}) {
    install("squeue", script);
    EXPECT_EQ(state_of("slurm:here:7"), state) << script;
  }
}

TEST_F(JobsTest, IgnoresTheUsersFiltersAndRemembersAnswers) {
  caller_.environment.insert({{"SQUEUE_USERS", "bob"}, {"SLURM_CLUSTERS", "there"}});
  install("squeue", R"([ -n "$SQUEUE_USERS$SLURM_CLUSTERS" ] || echo RUNNING)");
  Jobs jobs(context(), kLong);
  EXPECT_EQ(jobs.state_of("slurm:here:7"), kAlive);
  EXPECT_EQ(jobs.state_of("slurm:here:7"), kAlive);
  EXPECT_EQ(calls(),
            "scontrol show config\nsqueue --noheader --all --states=all --format=%T --jobs=7\n");
}

TEST_F(JobsTest, ListsTheQueueOnceForManyJobs) {
  install("squeue",
          "case $* in *--jobs=*) ;; *) echo 7 7 RUNNING; echo 9 8 PENDING; "
          "echo 10 10 COMPLETED ;; esac");
  Jobs jobs(context(), kLong);
  for (int id = 100; id < 150; ++id)
    EXPECT_EQ(jobs.state_of("slurm::" + std::to_string(id)), kOver);
  EXPECT_EQ(jobs.state_of("slurm::7"), kAlive);
  EXPECT_EQ(jobs.state_of("slurm::8"), kAlive);  // An array.
  EXPECT_EQ(jobs.state_of("slurm::10"), kOver);
  EXPECT_EQ(std::ranges::count(calls(), '\n'), 3);
}

TEST_F(JobsTest, AQueueThatIsNotUnderstoodEndsNoJob) {
  install("squeue", "case $* in *--jobs=*) echo RUNNING ;; *) echo Welcome ;; esac");
  Jobs jobs(context(), kLong);
  for (int id = 1; id < 6; ++id) EXPECT_EQ(jobs.state_of("slurm::" + std::to_string(id)), kAlive);
}

TEST_F(JobsTest, AJobOfAnotherClusterIsAskedForThere) {
  install("squeue", std::string("case $1 in --clusters=near) echo RUNNING ;; --clusters=*) exit 1 "
                                ";; *) ") +
                        kForgotten + " ;; esac");
  EXPECT_EQ(state_of("slurm:near:7"), kAlive);
  EXPECT_EQ(state_of("slurm:far:7"), kUnknown);
  EXPECT_EQ(state_of("slurm:here:7"), kOver);
}

TEST_F(JobsTest, AJobThatMayBeHiddenIsNotOver) {
  install("squeue", kForgotten);
  EXPECT_EQ(state_of("slurm:here:7", 1001), kOver);
  configure("accounts,jobs");
  EXPECT_EQ(state_of("slurm:here:7", 1001), kUnknown);
  EXPECT_EQ(state_of("slurm:here:7", 1000), kOver);
  install("scontrol", "exit 1");
  EXPECT_EQ(state_of("slurm::7", 1001), kUnknown);
}

TEST_F(JobsTest, AsksNoMoreAfterAHang) {
  install("squeue", "sleep 999");
  Jobs jobs(context(), kShort);
  EXPECT_EQ(jobs.state_of("slurm::7"), kUnknown);
  install("squeue", "echo RUNNING");
  EXPECT_EQ(jobs.state_of("slurm::8"), kUnknown);
  EXPECT_THAT(warnings_, ElementsAre(HasSubstr("squeue gave no answer")));
}

TEST_F(JobsTest, AsksNothingAboutAMalformedJob) {
  install("squeue", kForgotten);
  install("qstat", "");
  for (const char* job :
       {"", "7", "slurm", "slurm:7", "slurm:here:", "slurm:here:0", "lsf:7", "slurm:here:7,8",
        "slurm:here:4294967303", "slurm:all:7", "slurm:a,b:7", "slurm:here:7\n", "pbs:", "pbs:-x",
        "pbs:7.a@b", "pbs:7[.a", "pbs:7.a b"}) {
    EXPECT_EQ(state_of(job), kUnknown) << job;
  }
  EXPECT_EQ(calls(), "");
}

TEST_F(JobsTest, AsksOnlyTheDefaultPbsServer) {
  for (const auto& [script, state] : std::vector<std::pair<std::string, JobState>>{
           {"echo 'Job Id: 7[2].pbs1.test'; echo '    job_state = Q'", kAlive},
           {"echo 'Job Id: 7[2].pbs1.test'; echo '    job_state = X'", kOver},
           {"echo 'Job Id: 7[2].pbs1.test'; echo '    job_state = M'", kUnknown},
           {"echo 'qstat: Unknown Job Id 7[2].pbs1' >&2; exit 153", kOver},
           {"echo 'qstat: 7[2].pbs1 Job has finished, use -x' >&2; exit 35", kOver},
           {"echo 'qstat: Unauthorized Request 7[2].pbs1' >&2; exit 159", kUnknown}}) {
    install("qstat", script);
    EXPECT_EQ(state_of("pbs:7[2].pbs1.test"), state) << script;
    EXPECT_EQ(state_of("pbs:7[2].pbs2.test"), kUnknown) << script;
  }
  EXPECT_THAT(calls(), StartsWith("qstat -f 7[2]\nqstat -f 7[2]\n"));
}

}  // namespace
}  // namespace stage
