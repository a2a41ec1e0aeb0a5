#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <vector>

// Who may read and write what `stage` creates or shares, as arithmetic on modes and POSIX ACLs.
namespace stage {

inline constexpr std::uint32_t kSetgid = 02000;

// The rwx bits that an ACL gives to one user or group.
struct Grant {
  bool is_group = false;
  std::uint32_t id = 0;
  std::uint32_t bits = 0;

  auto operator<=>(const Grant&) const = default;
};

// What a file or folder grants. There is no mask: the mode's group bits belong to the owning group
// alone, and every entry of `named` is in effect.
struct Permissions {
  std::uint32_t mode = 0;
  std::uint32_t group = 0;
  std::vector<Grant> named;  // Sorted, so users come first.
  // The path leads through a link that anyone may have planted, so no copy may add readers.
  bool is_behind_foreign_link = false;

  bool operator==(const Permissions&) const = default;
};

// The permissions of a folder that keeps nobody out. A fold of behind() starts with these.
inline Permissions open_gate() { return {0777, 0}; }

// Applies an ACL's `mask` to its entries.
Permissions under_mask(Permissions entries, std::uint32_t mask);
// The mode that stat shows, whose group bits are the mask if there are named entries.
std::uint32_t shown_mode(const Permissions& permissions);

// These functions do not know who is in which group. So each result holds for any membership, and
// if one ACL cannot express a result exactly, it grants less. Owners are ignored: they can chmod.

// What `inner` really grants to those who must first enter the folder `parent`. Fold this over a
// file's ancestors to get its effective access.
Permissions behind(const Permissions& parent, const Permissions& inner);
// Restricts `inner` to those who can also read `entry`.
Permissions for_readers_of(const Permissions& entry, bool is_folder, const Permissions& inner);
// Removes from `permissions` whatever `limit` does not grant.
Permissions within(const Permissions& limit, const Permissions& permissions);
// Expresses the same access for a file that belongs to `group`.
Permissions in_group(const Permissions& permissions, std::uint32_t group);
// The mode that grants no more than `permissions`, for a file system that has no ACLs.
Permissions without_acl(const Permissions& permissions);
// Lets whoever can read execute too, or else nobody.
Permissions with_execute_bits(Permissions permissions, bool is_executable);
// The permissions of a read-only file that the readers of `folder` may read.
Permissions read_only_in(Permissions folder);

// These ask about a member of `group` who is in no other group and has no entry of their own.
bool group_can_enter(const Permissions& folder, std::uint32_t group);
bool group_can_read(const Permissions& entry, bool is_folder, std::uint32_t group);
bool group_can_write(const Permissions& entry, std::uint32_t group);

// Whether such a member can remove any name from `folder`, which a sticky folder does not allow.
bool group_can_empty(const Permissions& folder, std::uint32_t group);
bool anyone_can_read(const Permissions& entry);
// Whether nobody but `owner` can read it. A group with a user's number counts as that user alone.
bool is_private(const Permissions& entry, std::uint32_t owner);

// Decides the permissions of what a command creates at a destination.
struct AccessRule {
  // If set, the group and the guests read everything, and others nothing. If not, nobody gains
  // access that they did not have at the source. Guests are the readers in `default_acl`.
  bool shared = false;
  std::uint32_t group = 0;
  bool setgid = false;
  std::uint32_t umask = 0;  // Ignored if `shared` is set.
  bool read_only = false;   // Applies to files only.
  std::uint32_t owner = 0;
  // The default ACL of the destination folder.
  std::optional<Permissions> default_acl;
  bool group_may_delete = false;  // With `shared`, the group can write the folders of the copy.

  Permissions for_file(const Permissions& source) const;
  Permissions for_folder(const Permissions& source) const;
  // For a folder that is not a copy of anything, but only a parent of the copy.
  Permissions for_parent_folder() const;
  // For a folder in which every member of a shared tier can add, rename and remove names.
  Permissions for_common_folder() const;
  // For a folder in which every member can add items, but remove only their own.
  Permissions for_folder_of_items() const;

  // Returns this rule, changed so that a shared tier adds no readers.
  AccessRule keeping_access() const;
  // Returns this rule, changed so that a shared tier adds only its group.
  AccessRule without_guests() const;

  bool operator==(const AccessRule&) const = default;
};

// The permissions that `stage share` gives to an entry of `owner`'s, so that `group` can read it.
// Nobody else gains or loses anything, and nobody gains the right to write.
Permissions shared_in_place(const Permissions& present, bool is_folder, std::uint32_t group,
                            std::uint32_t owner);

// The new permissions of a copy that kept its source's access and is now promoted under `rule`.
Permissions promoted_in_place(Permissions present, bool is_folder, const AccessRule& rule);

}  // namespace stage
