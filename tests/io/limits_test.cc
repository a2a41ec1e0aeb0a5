#include "io/base/limits.h"

#include <gtest/gtest.h>

#include <map>

namespace stage {
namespace {

using Files = std::map<std::string, std::string>;

ReadKernelText in_cgroup(const std::string& membership, Files files) {
  files["/proc/self/cgroup"] = membership;
  return [files](const std::string& path) { return files.contains(path) ? files.at(path) : ""; };
}

TEST(Limits, TheCpusAreTheTightestQuotaRoundedUp) {
  const Files files{{"/sys/fs/cgroup/job/cpu.max", "250000 100000\n"},
                    {"/sys/fs/cgroup/job/step/cpu.max", "800000 100000\n"},
                    {"/sys/fs/cgroup/free/cpu.max", "max 100000\n"},
                    {"/sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "-1\n"},
                    {"/sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000\n"},
                    {"/sys/fs/cgroup/cpu,cpuacct/job/cpu.cfs_quota_us", "50000\n"},
                    {"/sys/fs/cgroup/cpu,cpuacct/job/cpu.cfs_period_us", "100000\n"}};
  EXPECT_EQ(cgroup_cpus(in_cgroup("0::/job/step\n", files)), 3U);
  EXPECT_EQ(cgroup_cpus(in_cgroup("5:cpuset:/job\n4:cpu,cpuacct:/job\n", files)), 1U);
  for (const char* free : {"0::/free\n", "0::/\n", "4:cpu,cpuacct:/\n", "", "nonsense"}) {
    EXPECT_EQ(cgroup_cpus(in_cgroup(free, files)), std::nullopt) << free;
  }
}

TEST(Limits, TheSpareMemoryIsTheTightestLimitLessWhatCannotBeDropped) {
  const Files files{
      {"/proc/meminfo", "MemTotal:  900 kB\nMemAvailable:   100 kB\n"},
      {"/sys/fs/cgroup/job/memory.max", "9000\n"},
      {"/sys/fs/cgroup/job/memory.stat", "anon_thp 7\nanon 1000\nfile 7000\nshmem 500\n"},
      {"/sys/fs/cgroup/job/step/memory.max", "max\n"},
      {"/sys/fs/cgroup/full/memory.max", "10\n"},
      {"/sys/fs/cgroup/full/memory.stat", "anon 11\n"},
      {"/sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712\n"},
      {"/sys/fs/cgroup/memory/job/memory.limit_in_bytes", "8000\n"},
      {"/sys/fs/cgroup/memory/job/memory.stat", "rss 1\ntotal_rss 2000\ntotal_shmem 100\n"}};
  EXPECT_EQ(spare_memory(in_cgroup("0::/job/step\n", files)), 7500U);
  EXPECT_EQ(spare_memory(in_cgroup("0::/full\n", files)), 0U);
  EXPECT_EQ(spare_memory(in_cgroup("7:memory:/job\n4:cpu:/\n", files)), 5900U);
  EXPECT_EQ(spare_memory(in_cgroup("7:memory:/\n", files)), 102400U);
  EXPECT_EQ(spare_memory(in_cgroup("", {})), std::nullopt);
}

}  // namespace
}  // namespace stage
