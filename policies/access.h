#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <vector>

namespace stage {

inline constexpr std::uint32_t kSetgid = 02000;

// The rwx bits that an ACL gives to one user or group.
struct Grant {
  bool is_group = false;
  std::uint32_t id = 0;
  std::uint32_t bits = 0;

  auto operator<=>(const Grant&) const = default;
};

// What a file or folder grants. It has no mask: the mode's group bits are the owning group's own,
// and all that `named` says is in effect.
struct Permissions {
  std::uint32_t mode = 0;
  std::uint32_t group = 0;
  std::vector<Grant> named;  // Sorted, so users come first.
  // The way to it leads through a link that anyone may have planted. No copy adds readers to it.
  bool is_behind_foreign_link = false;

  bool operator==(const Permissions&) const = default;
};

inline Permissions open_gate() { return {0777, 0}; }

// What the entries of an ACL grant under its `mask`.
Permissions under_mask(Permissions entries, std::uint32_t mask);
// The mode that stat shows, whose group bits are the mask if there are named entries.
std::uint32_t shown_mode(const Permissions& permissions);

// Who is in which group is not known here. So each result below holds for any membership, and where
// one ACL cannot say it exactly, it grants less. Owners are left out, since they can chmod.

// What `inner` really grants to those who must first enter the folder `gate`. Fold this over a
// file's ancestors to get its effective access.
Permissions behind(const Permissions& gate, const Permissions& inner);
// `inner`, for only those who can read `entry` too.
Permissions for_readers_of(const Permissions& entry, bool is_folder, const Permissions& inner);
// `permissions`, less what `limit` does not grant.
Permissions within(const Permissions& limit, const Permissions& permissions);
// The same access, for a file that belongs to `group`.
Permissions in_group(const Permissions& permissions, std::uint32_t group);
// For a file system that has no ACLs.
Permissions without_acl(const Permissions& permissions);
// For a read-only file that the readers of `folder` may read.
Permissions read_only_in(Permissions folder);

// These ask about a member who is in no other group, and is not named.
bool group_can_enter(const Permissions& folder, std::uint32_t group);
bool group_can_read(const Permissions& entry, bool is_folder, std::uint32_t group);
bool group_can_write(const Permissions& entry, std::uint32_t group);

bool anyone_can_read(const Permissions& entry);
// Whether nobody but `owner` can read it. A group with a user's number counts as that user alone.
bool is_private(const Permissions& entry, std::uint32_t owner);

// How access is given to what a command creates at a destination.
struct AccessRule {
  // If set, the group and the guests read everything, and others nothing. If not, nobody gains
  // access that they did not have at the source.
  bool shared = false;
  std::uint32_t group = 0;
  bool setgid = false;
  std::uint32_t umask = 0;  // Has no say where `shared` is set.
  bool read_only = false;   // For files.
  std::uint32_t owner = 0;
  // The destination's. Those whom it names and lets read are the guests.
  std::optional<Permissions> default_acl;

  Permissions for_file(const Permissions& source) const;
  Permissions for_folder(const Permissions& source) const;
  // For a folder that copies nothing, and is only on the way to one that does.
  Permissions for_parent_folder() const;
  // For a folder in which every member of a shared tier can add, rename and remove names.
  Permissions for_common_folder() const;
  // For one that every member can add items to, and remove only their own from.
  Permissions for_folder_of_items() const;

  // The same, except that a shared tier adds no readers.
  AccessRule keeping_access() const;
  // The same, except that a shared tier adds only its group.
  AccessRule without_guests() const;

  bool operator==(const AccessRule&) const = default;
};

// What `share` makes of an entry of `owner`'s: readable by `group`. Nobody else gains or loses
// anything, and nobody gains the right to write.
Permissions shared_in_place(const Permissions& present, bool is_folder, std::uint32_t group,
                            std::uint32_t owner);

// What a copy that kept its source's access becomes when it is promoted under the shared `rule`.
Permissions promoted_in_place(Permissions present, bool is_folder, const AccessRule& rule);

}  // namespace stage
