#include "support/cluster.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/statfs.h>

#include <algorithm>
#include <array>
#include <memory>
#include <string_view>

#include "io/base/path.h"

namespace stage {
namespace {

constexpr std::uint32_t kFirstUid = 61000;

Time time_of(timespec time) { return Time(std::chrono::seconds(time.tv_sec)); }

// Not by std::filesystem, which is slow, and a simulated year lists thousands of trees.
void add_files_under(const std::string& folder, std::vector<SeenFile>& files) {
  const std::unique_ptr<DIR, int (*)(DIR*)> listing(::opendir(folder.c_str()), ::closedir);
  if (!listing) return;
  while (const dirent* entry = ::readdir(listing.get())) {
    const std::string_view name = entry->d_name;
    struct stat status{};
    if (name == "." || name == ".." ||
        ::fstatat(::dirfd(listing.get()), entry->d_name, &status, AT_SYMLINK_NOFOLLOW) != 0)
      continue;
    if (S_ISDIR(status.st_mode)) add_files_under(join(folder, name), files);
    if (!S_ISREG(status.st_mode)) continue;
    files.push_back({join(folder, name), static_cast<std::uint64_t>(status.st_size),
                     std::min(time_of(status.st_atim), time_of(status.st_mtim))});
  }
}

}  // namespace

Cluster::Cluster(int users) {
  sandbox_.spy.after = [this](Request& request) { after(request); };
  sandbox_.adjust_caller = [this](Caller& caller) {
    const std::string home = sandbox_ / ("home/" + std::to_string(user_));
    caller.environment["SCRATCH"] = scratch(user_);
    caller.environment["WORK"] = work(project_);
    caller.environment["FAST"] = fast(project_);
    if (is_cron_) caller.environment.clear();
    caller.environment["HOME"] = home;
    caller.environment["TMPDIR"] = sandbox_ / "local";  // Never the machine's own.
    caller.user = {kFirstUid + user_, caller.user.groups};
    caller.now = [this] { return now; };
  };
  for (const std::string& folder : {work(1), fast(1), parent_of(scratch(0)), sandbox_ / "home"})
    put_tree(folder, {});
  for (int user = 0; user < users; ++user) {
    write(user, scratch(user), {});
    write(user, sandbox_ / ("home/" + std::to_string(user)), {});
  }
}

CommandResult Cluster::run(int user, const std::vector<std::string>& arguments, int project) {
  project_ = project;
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
  std::vector<std::string> made;
  for (std::string path = folder; !path_exists(path); path = parent_of(path)) made.push_back(path);
  put_tree(folder, files);
  touch(made.empty() ? folder : parent_of(made.back()));
  for (const std::string& path : made) adopt(path);
  for (const auto& file : files) {
    for (std::string path = join(folder, file.first); path != folder; path = parent_of(path))
      adopt(path);
  }
}

void Cluster::touch(const std::string& path) const {
  const timespec time{std::chrono::floor<std::chrono::seconds>(now).time_since_epoch().count(), 0};
  ::utimensat(AT_FDCWD, path.c_str(), std::array{time, time}.data(), 0);
}

void Cluster::adopt(const std::string& path) {
  touch(path);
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
  add_files_under(folder, files);
  std::ranges::sort(files, {}, &SeenFile::path);
  return files;
}

}  // namespace stage
