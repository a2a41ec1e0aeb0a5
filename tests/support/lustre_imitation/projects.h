#pragma once

#include <sys/statvfs.h>

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <map>
#include <mutex>
#include <span>
#include <vector>

#include "posix.h"

namespace imitation {

using ProjectId = std::uint32_t;
constexpr ProjectId kNoProject = 0;

struct Amount {
  std::uint64_t bytes = 0;
  std::uint64_t files = 0;  // Folders and links count too.
};

struct ProjectTerms {
  Amount limit;                                   // Zero is no limit.
  std::chrono::duration<double> freeing_delay{};  // How long a deleted file still counts.
};

struct ProjectQuota {
  Amount used;
  Amount limit;
};

// Lustre's project ids, and the quota of each project. New names inherit the id of their folder.
// What is changed directly in the backing folder is not seen. Thread-safe.
class Projects {
 public:
  // Gives `top` and all below it the id, as `lfs project -s -r -p` does.
  void assign(ProjectId id, const std::filesystem::path& top);
  void set_terms(ProjectId id, const ProjectTerms& terms);

  ProjectId id_of(ino_t inode) const;
  ProjectQuota quota_of(ProjectId id) const;

  // Replaces the disk's figures by those of the file's project, which never show an excess.
  void clip(ino_t inode, struct statvfs& usage) const;

  // Refuses with EDQUOT if the project of `folder` may have no more files.
  void admit_create(ino_t folder) const;

  // Refuses with EXDEV if the folder `moved` would leave or enter a project.
  void admit_folder_rename(ino_t moved, ino_t from, ino_t to) const;

  // Counts a file that was made in `folder`, or was renamed into it, against that folder's project.
  void adopt(ino_t folder, const struct stat& status);

  // Takes a file's status from just before one of its names was removed.
  void remove(const struct stat& status);

  // Takes a file's status from just after its size was set.
  void resize(const struct stat& status);

  // Notes an `fallocate` up to the offset `end`. It reserves nothing, and what is then written
  // below that offset counts twice for a while.
  void preallocate(ino_t inode, off_t end);

  // Writes to the file, or refuses with EDQUOT. Returns how many bytes were written.
  std::size_t write(const Descriptor& file, ino_t inode, std::span<const char> data, off_t offset);

 private:
  using Clock = std::chrono::steady_clock;

  struct Member {
    ProjectId id = kNoProject;
    std::uint64_t bytes = 0;
    off_t preallocated_end = 0;
  };

  // Room that no file holds, but that counts until `end`.
  struct Lingering {
    Amount amount;
    Clock::time_point end;
  };

  struct Account {
    ProjectTerms terms;
    Amount held;
    std::vector<Lingering> lingering;
  };

  // These need the mutex.
  ProjectId id_of_locked(ino_t inode) const;
  ProjectQuota quota_of_locked(ProjectId id) const;
  void join(ProjectId id, const struct stat& status);
  void leave(ino_t inode);
  void recount(Member& member, const struct stat& status);
  void linger(ProjectId id, Amount amount, std::chrono::duration<double> time);

  mutable std::mutex mutex_;
  std::map<ino_t, Member> members_;
  std::map<ProjectId, Account> accounts_;
};

}  // namespace imitation
