#include "projects.h"

#include <algorithm>

namespace imitation {
namespace {

constexpr std::chrono::seconds kCountsTwiceFor{3};

std::uint64_t bytes_held(const struct stat& status) {
  return S_ISREG(status.st_mode) ? status.st_blocks * S_BLKSIZE : 0;
}

// Whether the range holds data already, so that writing it again takes no more room.
bool is_filled(const Descriptor& file, off_t offset, std::size_t size) {
  return lseek(file.number(), offset, SEEK_HOLE) >= offset + static_cast<off_t>(size);
}

}  // namespace

void Projects::assign(ProjectId id, const std::filesystem::path& top) {
  const std::scoped_lock lock{mutex_};
  const auto take = [&](const std::filesystem::path& path) {
    join(id, Descriptor{open(path.c_str(), O_PATH | O_NOFOLLOW)}.status());
  };
  take(top);
  for (const auto& entry : std::filesystem::recursive_directory_iterator{top}) take(entry.path());
}

void Projects::set_terms(ProjectId id, const ProjectTerms& terms) {
  const std::scoped_lock lock{mutex_};
  accounts_[id].terms = terms;
}

ProjectId Projects::id_of(ino_t inode) const {
  const std::scoped_lock lock{mutex_};
  return id_of_locked(inode);
}

ProjectQuota Projects::quota_of(ProjectId id) const {
  const std::scoped_lock lock{mutex_};
  return quota_of_locked(id);
}

void Projects::clip(ino_t inode, struct statvfs& usage) const {
  const auto [used, limit] = quota_of(id_of(inode));
  if (limit.bytes > 0) {
    usage.f_blocks = limit.bytes / usage.f_frsize;
    usage.f_bavail = (limit.bytes - std::min(limit.bytes, used.bytes)) / usage.f_frsize;
    usage.f_bfree = usage.f_bavail;
  }
  if (limit.files > 0) {
    usage.f_files = limit.files;
    usage.f_ffree = limit.files - std::min(limit.files, used.files);
  }
}

void Projects::admit_create(ino_t folder) const {
  const auto [used, limit] = quota_of(id_of(folder));
  if (limit.files > 0 && used.files >= limit.files) refuse(EDQUOT);
}

void Projects::admit_folder_rename(ino_t moved, ino_t from, ino_t to) const {
  const std::scoped_lock lock{mutex_};
  const ProjectId source = id_of_locked(from);
  const ProjectId target = id_of_locked(to);
  const bool leaves = source != kNoProject && source != target;
  const bool enters = target != kNoProject && target != id_of_locked(moved);
  if (leaves || enters) refuse(EXDEV);
}

void Projects::adopt(ino_t folder, const struct stat& status) {
  const std::scoped_lock lock{mutex_};
  const ProjectId id = id_of_locked(folder);
  if (id != id_of_locked(status.st_ino)) join(id, status);
}

void Projects::remove(const struct stat& status) {
  if (!S_ISDIR(status.st_mode) && status.st_nlink > 1) return;
  const std::scoped_lock lock{mutex_};
  const auto member = members_.find(status.st_ino);
  if (member == members_.end()) return;
  const ProjectId id = member->second.id;
  linger(id, {.bytes = member->second.bytes, .files = 1}, accounts_[id].terms.freeing_delay);
  leave(status.st_ino);
}

void Projects::resize(const struct stat& status) {
  const std::scoped_lock lock{mutex_};
  const auto member = members_.find(status.st_ino);
  if (member != members_.end()) recount(member->second, status);
}

void Projects::preallocate(ino_t inode, off_t end) {
  const std::scoped_lock lock{mutex_};
  const auto member = members_.find(inode);
  if (member == members_.end()) return;
  member->second.preallocated_end = std::max(member->second.preallocated_end, end);
}

std::size_t Projects::write(const Descriptor& file, ino_t inode, std::span<const char> data,
                            off_t offset) {
  const auto put = [&] { return checked(pwrite(file.number(), data.data(), data.size(), offset)); };
  std::unique_lock lock{mutex_};
  const auto found = members_.find(inode);
  if (found == members_.end()) {
    lock.unlock();
    return put();
  }

  // The lock is kept, so that writes at once cannot pass the limit together.
  Member& member = found->second;
  const std::uint64_t growth = is_filled(file, offset, data.size()) ? 0 : data.size();
  const std::uint64_t surplus = offset < member.preallocated_end ? growth : 0;
  const auto [used, limit] = quota_of_locked(member.id);
  if (limit.bytes > 0 && growth > 0 && used.bytes + growth + surplus > limit.bytes) refuse(EDQUOT);
  const std::size_t bytes = put();
  recount(member, file.status());
  if (surplus > 0) linger(member.id, {.bytes = surplus}, kCountsTwiceFor);
  return bytes;
}

ProjectId Projects::id_of_locked(ino_t inode) const {
  const auto member = members_.find(inode);
  return member == members_.end() ? kNoProject : member->second.id;
}

ProjectQuota Projects::quota_of_locked(ProjectId id) const {
  const auto account = accounts_.find(id);
  if (account == accounts_.end()) return {};
  Amount used = account->second.held;
  const Clock::time_point now = Clock::now();
  for (const auto& [amount, end] : account->second.lingering) {
    if (end <= now) continue;
    used.bytes += amount.bytes;
    used.files += amount.files;
  }
  return {.used = used, .limit = account->second.terms.limit};
}

void Projects::join(ProjectId id, const struct stat& status) {
  leave(status.st_ino);
  if (id == kNoProject) return;
  ++accounts_[id].held.files;
  recount(members_[status.st_ino] = {.id = id}, status);
}

void Projects::leave(ino_t inode) {
  const auto member = members_.extract(inode);
  if (!member) return;
  Amount& held = accounts_[member.mapped().id].held;
  held.bytes -= member.mapped().bytes;
  --held.files;
}

void Projects::recount(Member& member, const struct stat& status) {
  Amount& held = accounts_[member.id].held;
  held.bytes -= member.bytes;
  member.bytes = bytes_held(status);
  held.bytes += member.bytes;
}

void Projects::linger(ProjectId id, Amount amount, std::chrono::duration<double> time) {
  std::vector<Lingering>& lingering = accounts_[id].lingering;
  const Clock::time_point now = Clock::now();
  std::erase_if(lingering, [&](const Lingering& one) { return one.end <= now; });
  lingering.push_back({amount, now + std::chrono::duration_cast<Clock::duration>(time)});
}

}  // namespace imitation
