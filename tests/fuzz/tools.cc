// What other programs print, and the kernel's own text.

#include <algorithm>

#include "core/base/text.h"
#include "core/nodes/task_reports.h"
#include "core/remotes/rclone_output.h"
#include "core/remotes/rsync.h"
#include "core/remotes/ssh_output.h"
#include "core/slurm/job_output.h"
#include "core/slurm/slurm.h"
#include "core/space/quota_sources.h"
#include "daemon/schedule/table_text.h"
#include "fuzz/target.h"
#include "io/base/limits.h"
#include "io/fs/acl.h"

namespace stage::fuzz {
namespace {

using namespace std::string_literals;

// To these tools zero is no limit. Taken for one, it would have every copy refused.
bool check_quota(const std::optional<Quota>& quota) {
  require(!quota || (quota->max_bytes != 0 && quota->max_files != 0), "no limit is zero");
  return quota.has_value();
}

bool lfs(const std::string& input) {
  const bool has_project = parse_lfs_project(input).has_value();
  return check_quota(parse_lfs_quota(input)) || has_project;
}

bool cindata(const std::string& input) {
  const std::vector<Quota> quotas =
      parse_cindata(input, "/work/a/b").value_or(std::vector<Quota>{});
  for (const Quota& quota : quotas) check_quota(quota);
  return !quotas.empty();
}

bool jobs(const std::string& input) {
  const std::optional<JobState> state = state_in_squeue(input);
  require(state_in_squeue(input + "\nRUNNING\n") == JobState::kAlive,
          "one live task keeps a job alive");
  require(state_in_squeue(input + "\nREVOKED\nFAILED\n") != JobState::kOver,
          "a job is over only if all of it is known to be");
  const std::optional<std::string> states = states_of_job_in(input + "\n7 7 RUNNING\n", "7");
  require(!states || state_in_squeue(*states) == JobState::kAlive, "no other line ends a job");
  const std::optional<std::string> value = value_in(input, "job_state");
  require(!value || input.find(*value) != std::string::npos, "a value is one that was printed");
  return value || state.value_or(JobState::kUnknown) != JobState::kUnknown;
}

bool slurm(const std::string& input) {
  const auto is_number = [](const std::string& id) { return std::ranges::all_of(id, is_digit); };
  const std::optional<std::string> id =
      unless_refused(Failure::kIo, [&] { return submitted_id({.exit_code = 0, .out = input}); });
  require(!id || is_number(*id), "a new job's id is a number");
  const std::vector<QueuedJob> queued = jobs_in_squeue(input);
  require(std::ranges::all_of(queued, is_number, &QueuedJob::id), "scancel is given no option");
  const std::optional<TaskLine> line = task_line_in(input, 12);
  require(!line || line->task < 12, "a task is one of the step's");
  return id || !queued.empty() || (line && reported_bytes(line->text) > 0);
}

bool openssh(const std::string& input) {
  const auto is_one_line = [](const std::string& text) {
    return text.find_first_of("\r\n\x1b") == std::string::npos;
  };
  require(is_one_line(telling_line(input)), "a host's words cannot steer a terminal");
  require(!is_failed_login(input) || !is_dropped_connection(input),
          "a login that failed is not tried again");
  const std::chrono::system_clock::time_point now(std::chrono::years(56));
  const std::optional<std::string> expiry = expiry_of_certificates(input, now);
  require(!expiry || is_one_line(*expiry), "a date cannot steer a terminal");
  return expiry || is_failed_login(input) || is_dropped_connection(input) ||
         !certificate_files(input, "/home").empty() || shows_own_group(input, "our project");
}

bool crontab(const std::string& input) {
  const std::vector<std::string> marks{" sweep", "STATE="};
  const std::vector<std::string> lines = table_lines(input);
  std::vector<std::string> others = lines;
  take_entry(others, marks);
  auto kept = others.begin();
  for (const std::string& line : lines) {
    if (kept != others.end() && *kept == line) {
      ++kept;
      continue;
    }
    require(line.starts_with('#') || line.find(marks[0]) != std::string::npos ||
                assigns(line, "MAILTO") || assigns(line, "SHELL"),
            "no entry of the user's is taken out");
  }
  const std::string entry = "0 2 * * * STATE=/a stage sweep";
  std::vector<std::string> installed = with_block(others, {"MAILTO=ann", entry, "MAILTO="});
  require(take_entry(installed, marks) == entry && installed == others,
          "removing undoes installing");
  return !lines.empty();
}

bool rsync(const std::string& input) {
  std::uint64_t reported = 0;
  const auto take_line = rsync_meter([&](std::uint64_t bytes) {
    require(reported + bytes >= reported, "progress never goes back");
    reported += bytes;
  });
  take_line("5 0%");
  take_line(input);
  try {
    throw_rsync_failure({.exit_code = 23, .err = input}, "list");
  } catch (const Error& error) {
    require(*error.what() != '\0', "a failure names its cause");
  }
  const std::optional<Entry> entry = parse_rsync_entry(input);
  require(!entry || entry->stamp.mtime_ns >= 0, "a time does not overflow");
  return entry || reported > 5 || input.starts_with("rsync: ");
}

bool rclone(const std::string& input) {
  const RcloneLog log = parse_rclone_log(input);
  const std::optional<Entry> entry = unless_refused(Failure::kIo, [&] {
                                       return parse_rclone_entry(input);
                                     }).value_or(std::nullopt);
  require(!entry || entry->path.find('\0') == std::string::npos, "a name has no NUL");
  require(!entry || entry->is_file() || entry->size() == 0, "only a file has a size");
  return entry || log.bytes || log.message != trim(input);
}

// The files lie one after another, each behind its path.
bool kernel_text(const std::string& input) {
  const ReadKernelText read = [&](const std::string& path) {
    const std::vector<std::string> parts = parts_of(input, ">" + path + "\n");
    return parts.size() < 2 ? "" : parts[1].substr(0, parts[1].find('>'));
  };
  const std::optional<std::size_t> cpus = cgroup_cpus(read);
  require(cpus != 0, "a quota leaves a CPU");
  const std::optional<Acl> acl = decode_acl(input);
  require(!acl || decode_acl(encode_acl(*acl)) == acl, "an ACL is written as it was read");
  require(umask_of_default(input).value_or(0) <= 077, "a default ACL leaves the owner alone");
  return spare_memory(read) || cpus || acl;
}

}  // namespace

std::vector<Target> tool_targets() {
  return {
      {"lfs",
       lfs,
       {"/work 1024* 1000 2000 6d23h 7 0 100 -\n", "/a b\n [12] 0 0 - [3] 5 0 -\n",
        " 1234 P /work\n"}},
      {"cindata",
       cindata,
       {"USER AREADESCR AREAID FRESH USED QTA USED% aUSED aQTA aUSED%\n"
        "ann /work/ w1 5min 1.5G 2t 1% 100g 1T 9%\nann /work/a w2 5min 1G -- --% 2G 10T 9%\n"}},
      {"quota_command",
       [](const std::string& input) { return check_quota(parse_quota_command(input)); },
       {"1024 none\n", "1.5 TB 2T 10 500_000\r\n"}},
      {"jobs",
       jobs,
       {"CLUSTER: a\nCOMPLETED\nTIMEOUT\n", "PENDING\n", "Job Id: 1.pbs\n  job_state = R\n"}},
      {"slurm",
       slurm,
       {"Welcome\n17;leonardo\n", "17 PENDING JobHeldUser\n18 RUNNING None\n",
        " 3: stage-progress 4096"}},
      {"openssh",
       openssh,
       {"Welcome\r\nann@dm: Permission denied (publickey).\r\n", "Connection closed by ::1\n",
        "user ann\nidentityfile ~/.ssh/id_rsa\ncertificatefile /a b\n",
        "  Valid: from 2020-01-02T03:04:05 to 2020-01-02T15:04:05\n",
        "drwxr-s---    2 ann      our project      4096 Dec 25 12:00 ."}},
      {"crontab",
       crontab,
       {"# DO NOT EDIT THIS FILE\n# (a)\n# (b)\nMAILTO=bob\n\n1 1 * * * backup\n",
        join_list(with_block({"@daily a"}, {"#SCRON -t 5", "SHELL=/bin/sh",
                                            "#DISABLED: 0 2 * * * STATE=/a stage sweep"}),
                  "\n")}},
      {"rsync",
       rsync,
       {"rw-r--r-- >f+++++++++ 120 2026/01/02-03:04:05 a/b\\#012c//",
        "rwxrwxrwx cL+++++++++ 1 2026/01/02-03:04:05 l// -> a",
        "rwxr-xr-x cd+++++++++ 4096 2026/01/02-03:04:05 a///", "  1,234,567  45%  1.2MB/s  0:00:01",
        "rsync: [receiver] write failed on \"/a\": No space left on device (28)\n"}},
      {"rclone",
       rclone,
       {R"({"Path":"a/b","Name":"b","Size":12,"ModTime":"2026-01-02T03:04:05Z","IsDir":false},)",
        R"({"Path":"a","Size":-1,"IsDir":true})",
        R"({"level":"notice","msg":"\n","stats":{"bytes":120}})",
        R"({"level":"error","msg":"AccessDenied"})"}},
      {"kernel_text",
       kernel_text,
       {">/proc/self/cgroup\n0::/a\n>/sys/fs/cgroup/a/cpu.max\n150000 "
        "100000\n>/sys/fs/cgroup/memory.max\n4096\n"
        ">/sys/fs/cgroup/memory.stat\nanon 100\nshmem 20\n>/proc/meminfo\nMemAvailable: 8 kB\n",
        ">/proc/self/cgroup\n3:cpu,cpuacct:/\n>/sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us\n5\n"
        ">/sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us\n2\n",
        "\2\0\0\0\4\0\7\0\xff\xff\xff\xff\x10\0\5\0\xff\xff\xff\xff"s}}};
}

}  // namespace stage::fuzz
