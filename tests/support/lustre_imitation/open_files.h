#pragma once

#include <cstdio>
#include <iomanip>
#include <map>
#include <mutex>
#include <optional>
#include <sstream>
#include <string>

#include "posix.h"

namespace imitation {

// Which files are open, so that they can outlast their names as on NFS. Thread-safe.
class OpenFiles {
 public:
  void open(ino_t inode) {
    const std::scoped_lock lock{mutex_};
    ++files_[inode].descriptors;
  }

  void close(ino_t inode) {
    const std::scoped_lock lock{mutex_};
    Entry& file = files_.at(inode);
    if (--file.descriptors > 0) return;
    if (file.hidden_in) unlinkat(file.hidden_in->number(), hidden_name(inode).c_str(), 0);
    files_.erase(inode);
  }

  bool is_open(ino_t inode) {
    const std::scoped_lock lock{mutex_};
    return files_.contains(inode);
  }

  // If `name` is an open file, gives it a hidden name until its last close, and returns true.
  bool hide(int folder, const char* name) {
    const std::scoped_lock lock{mutex_};
    struct stat status{};
    if (fstatat(folder, name, &status, AT_SYMLINK_NOFOLLOW) != 0) return false;
    const auto file = files_.find(status.st_ino);
    if (file == files_.end()) return false;
    if (file->second.hidden_in) refuse(EBUSY);
    checked(renameat(folder, name, folder, hidden_name(status.st_ino).c_str()));
    file->second.hidden_in.emplace(dup(folder));
    return true;
  }

 private:
  struct Entry {
    int descriptors = 0;
    std::optional<Descriptor> hidden_in;
  };

  static std::string hidden_name(ino_t inode) {
    std::ostringstream name;
    name << ".nfs" << std::hex << std::setfill('0') << std::setw(16) << inode << "00000001";
    return name.str();
  }

  std::mutex mutex_;
  std::map<ino_t, Entry> files_;
};

}  // namespace imitation
