#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "support/sandbox.h"

namespace stage {

// A sandbox with several users and two projects, a clock that the test moves, and a quota on the
// first project's `work`.
//
// The folders and files are real. The engine gives what a command writes the time of that clock,
// and shows it as its user's, which needs no root; the kernel keeps nobody out.
class Cluster {
 public:
  explicit Cluster(int users);

  const std::string& path() const { return sandbox_.path(); }
  std::string work(int project = 0) const { return sandbox_ / (project == 0 ? "work" : "work-b"); }
  std::string fast(int project = 0) const { return sandbox_ / (project == 0 ? "fast" : "fast-b"); }
  std::string scratch(int user) const { return sandbox_ / ("scratch/" + std::to_string(user)); }

  CommandResult run(int user, const std::vector<std::string>& arguments, int project = 0);
  // With nothing in the environment but $HOME.
  CommandResult run_from_cron(int user, const std::vector<std::string>& arguments);

  // Writes the files as `user`, now.
  void write(int user, const std::string& folder, const Sample& files);
  // Gives a file or folder the present time.
  void touch(const std::string& path) const;

  Time now = std::chrono::sys_days(std::chrono::year(2040) / 1 / 1);
  std::optional<std::uint64_t> work_quota;
  // Optional. Sees each request after the cluster has, and may falsify its result.
  std::function<void(Request&)> tamper;

 private:
  void after(Request& request);
  void adopt(const std::string& path);

  Sandbox sandbox_;
  int user_ = 0;
  int project_ = 0;
  bool is_cron_ = false;
  std::map<std::uint64_t, int> owners_;  // By inode.
};

// Every regular file under `folder`, with its size and the older of its atime and mtime.
struct SeenFile {
  std::string path;
  std::uint64_t bytes = 0;
  Time purge_clock;
};
std::vector<SeenFile> files_under(const std::string& folder);

}  // namespace stage
