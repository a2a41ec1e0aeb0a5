#include "support/cluster.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/statfs.h>

#include <algorithm>
#include <array>
#include <filesystem>

#include "io/path.h"

namespace stage {
namespace {

constexpr std::uint32_t kFirstUid = 61000;

Time time_of(timespec time) { return Time(std::chrono::seconds(time.tv_sec)); }

}  // namespace

Cluster::Cluster(int users) {
  sandbox_.spy.after = [this](Request& request) { after(request); };
  sandbox_.adjust_caller = [this](Caller& caller) {
    const std::string home = sandbox_ / ("home/" + std::to_string(user_));
    caller.environment["SCRATCH"] = scratch(user_);
    if (is_cron_) caller.environment.clear();
    caller.environment["HOME"] = home;
    caller.environment["TMPDIR"] = sandbox_ / "local";  // Never the machine's own.
    caller.user = {kFirstUid + user_, caller.user.groups};
    caller.now = [this] { return now; };
  };
  for (int user = 0; user < users; ++user) {
    write(user, scratch(user), {});
    write(user, sandbox_ / ("home/" + std::to_string(user)), {});
  }
}

CommandResult Cluster::run(int user, const std::vector<std::string>& arguments) {
  user_ = user;
  return sandbox_.run(arguments);
}

CommandResult Cluster::run_from_cron(int user, const std::vector<std::string>& arguments) {
  is_cron_ = true;
  CommandResult result = run(user, arguments);
  is_cron_ = false;
  return result;
}

void Cluster::write(int user, const std::string& folder, const Sample& files) {
  user_ = user;
  put_tree(folder, files);
  adopt(folder);
  for (const auto& file : files) adopt(join(folder, file.first));
}

void Cluster::adopt(const std::string& path) {
  const timespec time{std::chrono::floor<std::chrono::seconds>(now).time_since_epoch().count(), 0};
  ::utimensat(AT_FDCWD, path.c_str(), std::array{time, time}.data(), 0);
  struct stat status{};
  if (::stat(path.c_str(), &status) == 0) owners_.emplace(status.st_ino, user_);
}

void Cluster::after(Request& request) {
  const auto path = [&] { return "/proc/self/fd/" + std::to_string(request.fd); };
  if (request.result < 0) return;
  if (request.op == Op::kWrite || request.op == Op::kSetTimesToNow) adopt(path());
  if (request.op == Op::kMakeFolder || (request.op == Op::kOpen && (request.flags & O_CREAT) != 0))
    adopt(path_behind(request.fd, request.name));
  if (request.op == Op::kStat) {
    auto& status = *static_cast<struct statx*>(request.data);
    if (const auto owner = owners_.find(status.stx_ino); owner != owners_.end())
      status.stx_uid = kFirstUid + owner->second;
  }
  if (request.op == Op::kStatFileSystem && work_quota &&
      is_within(path_behind(request.fd), work())) {
    auto& status = *static_cast<struct statfs*>(request.data);
    std::uint64_t used = 0;
    for (const SeenFile& file : files_under(work())) used += file.bytes;
    status.f_bsize = status.f_frsize = 1;
    status.f_blocks = *work_quota;
    status.f_bavail = status.f_bfree = *work_quota - std::min(used, *work_quota);
  }
  if (tamper) tamper(request);
}

std::vector<SeenFile> files_under(const std::string& folder) {
  std::vector<SeenFile> files;
  std::error_code absent;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(folder, absent)) {
    struct stat status{};
    if (::lstat(entry.path().c_str(), &status) != 0 || !S_ISREG(status.st_mode)) continue;
    files.push_back({entry.path(), static_cast<std::uint64_t>(status.st_size),
                     std::min(time_of(status.st_atim), time_of(status.st_mtim))});
  }
  std::ranges::sort(files, {}, &SeenFile::path);
  return files;
}

}  // namespace stage
