#include "policies/access.h"

namespace stage {
namespace {

constexpr std::uint32_t kOwner = 0700;
constexpr std::uint32_t kOwnerExecute = 0100;
constexpr std::uint32_t kGroupExecute = 010;
constexpr std::uint32_t kOthersExecute = 01;

std::uint32_t group_bits(Permissions permissions) { return permissions.mode >> 3 & 7; }

// What a user gets whether or not they are in the file's group.
std::uint32_t anyones_bits(Permissions permissions) {
  return group_bits(permissions) & permissions.mode;
}

std::uint32_t bits_for_members(Permissions permissions, std::uint32_t group) {
  return permissions.group == group ? group_bits(permissions) : anyones_bits(permissions);
}

// The group's and others' bits of a copy that belongs to `group`.
std::uint32_t kept_bits(Permissions source, std::uint32_t group) {
  const std::uint32_t others = source.group == group ? source.mode & 7 : anyones_bits(source);
  return bits_for_members(source, group) << 3 | others;
}

}  // namespace

Permissions behind(Permissions gate, Permissions inner) {
  if ((gate.mode & kGroupExecute) == 0) return {inner.mode & kOwner, inner.group};
  if ((gate.mode & kOthersExecute) != 0) return inner;
  return {(inner.mode & kOwner) | bits_for_members(inner, gate.group) << 3, gate.group};
}

bool group_can_enter(Permissions folder, std::uint32_t group) {
  return (folder.mode & (folder.group == group ? kGroupExecute : kOthersExecute)) != 0;
}

bool group_can_read(Permissions entry, bool is_folder, std::uint32_t group) {
  const std::uint32_t needed = is_folder ? 05 : 04;
  return ((entry.group == group ? group_bits(entry) : entry.mode) & needed) == needed;
}

Permissions AccessRule::for_file(Permissions source) const {
  std::uint32_t mode = (source.mode & kOwner) | 0400;
  if (shared) {
    mode |= (source.mode & kOwnerExecute) != 0 ? 050 : 040;
  } else {
    mode |= kept_bits(source, group) & ~umask;
  }
  return {read_only ? mode & ~0222U : mode, group};
}

Permissions AccessRule::for_folder(Permissions source) const {
  const std::uint32_t mode = kOwner | (shared ? 050 : kept_bits(source, group) & ~umask);
  return {setgid ? mode | kSetgid : mode, group};
}

Permissions AccessRule::for_common_folder() const {
  return shared ? Permissions{kSetgid | 0770, group} : for_folder(kOpenGate);
}

AccessRule AccessRule::keeping_access() const {
  if (!shared) return *this;
  AccessRule rule = *this;
  rule.shared = false;
  rule.umask = 027;  // As in all of a shared tier, the group writes nothing and others get nothing.
  return rule;
}

Permissions shared_in_place(Permissions present, bool is_folder, std::uint32_t group) {
  std::uint32_t mode = present.mode;
  // What the old group could do, the new one must not inherit.
  if (present.group != group) mode &= ~(kSetgid | 070);
  mode |= is_folder || (mode & kOwnerExecute) != 0 ? 050 : 040;
  return {is_folder ? mode | kSetgid : mode, group};
}

}  // namespace stage
