#include "policies/access.h"

#include <algorithm>
#include <utility>

namespace stage {
namespace {

constexpr std::uint32_t kSticky = 01000;
constexpr std::uint32_t kOwner = 0700;
constexpr std::uint32_t kOwnerExecute = 0100;
constexpr std::uint32_t kMayRead = 04;
constexpr std::uint32_t kMayWrite = 02;
constexpr std::uint32_t kMayEnter = 01;

bool has_bits(std::uint32_t bits, std::uint32_t wanted) { return (bits & wanted) == wanted; }
std::uint32_t bits_to_read(bool is_folder) { return is_folder ? kMayRead | kMayEnter : kMayRead; }

// The bits that sharing grants. They include running a file that its owner can run.
std::uint32_t bits_to_share(const Permissions& entry, bool is_folder) {
  return bits_to_read(is_folder || (entry.mode & kOwnerExecute) != 0);
}

// Permissions in which the owning group is an entry like any other. The kernel gives a named user
// that entry's bits, a member of any listed groups those groups' bits, and anyone else `others`.
struct Grants {
  std::vector<Grant> entries;
  std::uint32_t others = 0;

  static Grants of(const Permissions& permissions) {
    Grants grants{{{true, permissions.group, permissions.mode >> 3 & 7}}, permissions.mode & 7};
    for (const Grant& entry : permissions.named) {
      if (entry.is_group && entry.id == permissions.group) {
        grants.entries.front().bits |= entry.bits;
      } else {
        grants.entries.push_back(entry);
      }
    }
    return grants;
  }

  std::optional<std::uint32_t> bits_of(const Grant& who) const {
    for (const Grant& entry : entries) {
      if (entry.is_group == who.is_group && entry.id == who.id) return entry.bits;
    }
    return std::nullopt;
  }

  // The least and the most that a user who is not named can get.
  std::uint32_t least() const {
    std::uint32_t bits = others;
    for (const Grant& entry : entries) bits &= entry.is_group ? entry.bits : 7;
    return bits;
  }
  std::uint32_t most() const {
    std::uint32_t bits = others;
    for (const Grant& entry : entries) bits |= entry.is_group ? entry.bits : 0;
    return bits;
  }

  std::uint32_t least_for(const Grant& who) const { return bits_of(who).value_or(least()); }

  void add_if_absent(const Grant& entry) {
    if (!bits_of(entry)) entries.push_back(entry);
  }

  // Returns these grants without the entries that change nothing.
  Grants simplified() const {
    Grants fewer = *this;
    std::erase_if(fewer.entries, [least = least(), most = most(), this](const Grant& entry) {
      return entry.bits == least && entry.bits == (entry.is_group ? others : most);
    });
    return fewer;
  }

  // An owner needs no entry, nor does a group that has only the owner in it.
  void drop_entries_for(std::uint32_t owner) {
    std::erase_if(entries, [&](const Grant& entry) {
      return entry.id == owner && (!entry.is_group || has_bits(entry.bits, others));
    });
  }

  // Returns `like` with these grants in place of its own. Its group and its owner's bits stay.
  Permissions as(Permissions like) const {
    like.mode = (like.mode & ~077U) | least_for({true, like.group}) << 3 | others;
    like.named = entries;
    std::erase_if(like.named, [&](const Grant& e) { return e.is_group && e.id == like.group; });
    std::ranges::sort(like.named);
    return like;
  }
};

// Grants only what `one` and `other` both do.
Grants both(const Grants& one, const Grants& other) {
  const Grants a = one.simplified();
  const Grants b = other.simplified();
  Grants common{.others = a.others & b.others};
  for (const Grants* side : {&a, &b}) {
    for (const Grant& who : side->entries)
      common.add_if_absent({who.is_group, who.id, a.least_for(who) & b.least_for(who)});
  }
  // A user whom one side names may pass the other side by a group, unless an entry denies it.
  std::erase_if(common.entries, [&, least = common.least(), most = common.most()](const Grant& e) {
    return !e.is_group && has_bits(least, e.bits) &&
           has_bits(a.bits_of(e).value_or(7) & b.bits_of(e).value_or(7), most);
  });
  return common.simplified();
}

// Restricts `inner` to those to whom `test` gives all of the `needed` bits.
Permissions for_those_with(std::uint32_t needed, const Permissions& test, Permissions inner) {
  inner.is_behind_foreign_link |= test.is_behind_foreign_link;
  if (test.named.empty() && has_bits(test.mode, needed << 3 | needed)) return inner;
  Grants passing = Grants::of(test);
  passing.others = has_bits(passing.others, needed) ? 7 : 0;
  for (Grant& entry : passing.entries) entry.bits = has_bits(entry.bits, needed) ? 7 : 0;
  return both(passing, Grants::of(inner)).as(inner);
}

// Leaves nobody but the owner more than `bits`.
Permissions with_at_most(std::uint32_t bits, Permissions permissions) {
  permissions.mode &= ~077U | bits << 3 | bits;
  for (Grant& entry : permissions.named) entry.bits &= bits;
  return permissions;
}

std::uint32_t bits_for_members(const Permissions& entry, std::uint32_t group) {
  return Grants::of(entry).bits_of({true, group}).value_or(entry.mode & 7);
}

// The most that `rule` lets a copy grant.
Permissions ceiling_of(const AccessRule& rule) {
  Permissions ceiling = rule.default_acl.value_or(Permissions{~rule.umask & 077});
  ceiling.group = rule.group;
  if (rule.shared) ceiling.mode = 050;
  return ceiling;
}

// Returns `copy` with the grants that `rule` gives to a copy of `source`.
Permissions granting(const AccessRule& rule, const Permissions& source, bool is_folder,
                     const Permissions& copy) {
  Grants kept = Grants::of(source).simplified();
  kept.drop_entries_for(rule.owner);
  if (rule.shared) {
    const Grants shared =
        Grants::of(with_at_most(bits_to_share(source, is_folder), ceiling_of(rule)));
    return (source.is_behind_foreign_link ? both(kept, shared) : shared).as(copy);
  }
  // The umask limits the users and groups that only the source names, just as it limits the group.
  Grants ceiling = Grants::of(ceiling_of(rule));
  for (const Grant& who : kept.entries)
    ceiling.add_if_absent({who.is_group, who.id, ~rule.umask >> 3 & 7});
  return both(kept, ceiling).as(copy);
}

bool keeps_from_reading(const Grant& entry) { return !has_bits(entry.bits, kMayRead); }

}  // namespace

Permissions under_mask(Permissions entries, std::uint32_t mask) {
  // With an empty mask Linux goes by the mode alone. An entry that shuts someone out on purpose is
  // kept if that changes nothing now, so that it still holds when the group is let in later.
  if (mask == 0) {
    std::erase_if(entries.named,
                  [&](const Grant& entry) { return entry.bits != 0 || (entries.mode & 7) != 0; });
  }
  entries.mode &= ~070U | mask << 3;
  for (Grant& entry : entries.named) entry.bits &= mask;
  return entries;
}

std::uint32_t shown_mode(const Permissions& permissions) {
  std::uint32_t mode = permissions.mode;
  for (const Grant& entry : permissions.named) mode |= entry.bits << 3;
  // An empty mask would give those who are shut out what others have.
  return permissions.named.empty() || (mode & 070) != 0 ? mode : mode | (mode & 7) << 3;
}

Permissions behind(const Permissions& parent, const Permissions& inner) {
  return for_those_with(kMayEnter, parent, inner);
}

Permissions for_readers_of(const Permissions& entry, bool is_folder, const Permissions& inner) {
  return for_those_with(bits_to_read(is_folder), entry, inner);
}

Permissions within(const Permissions& limit, const Permissions& permissions) {
  return both(Grants::of(limit), Grants::of(permissions)).as(permissions);
}

Permissions in_group(const Permissions& permissions, std::uint32_t group) {
  return Grants::of(permissions).simplified().as({permissions.mode, group});
}

Permissions without_acl(const Permissions& permissions) {
  std::uint32_t mode = permissions.mode;
  for (const Grant& entry : permissions.named)
    mode &= ~077U | (entry.is_group ? 7 : entry.bits) << 3 | entry.bits;
  return {mode, permissions.group};
}

Permissions with_execute_bits(Permissions permissions, bool is_executable) {
  const auto adjusted = [&](std::uint32_t bits) {
    return (bits & 0666) | (is_executable ? (bits & 0444) >> 2 : 0);
  };
  permissions.mode = adjusted(permissions.mode);
  for (Grant& entry : permissions.named) entry.bits = adjusted(entry.bits);
  return permissions;
}

Permissions read_only_in(Permissions folder) {
  folder.mode &= 0444;
  return with_at_most(kMayRead, std::move(folder));
}

bool group_can_enter(const Permissions& folder, std::uint32_t group) {
  return has_bits(bits_for_members(folder, group), kMayEnter);
}

bool group_can_read(const Permissions& entry, bool is_folder, std::uint32_t group) {
  return has_bits(bits_for_members(entry, group), bits_to_read(is_folder));
}

bool group_can_write(const Permissions& entry, std::uint32_t group) {
  return has_bits(bits_for_members(entry, group), kMayWrite);
}

bool group_can_empty(const Permissions& folder, std::uint32_t group) {
  return (folder.mode & kSticky) == 0 &&
         has_bits(bits_for_members(folder, group), kMayRead | kMayWrite | kMayEnter);
}

bool anyone_can_read(const Permissions& entry) { return has_bits(without_acl(entry).mode, 044); }

bool is_private(const Permissions& entry, std::uint32_t owner) {
  Grants grants = Grants::of(entry);
  grants.drop_entries_for(owner);
  return !has_bits(grants.others, kMayRead) &&
         std::ranges::all_of(grants.entries, keeps_from_reading);
}

Permissions AccessRule::for_file(const Permissions& source) const {
  Permissions file = granting(*this, source, false, {(source.mode & kOwner) | 0400, group});
  if (!read_only) return file;
  file.mode &= ~0200U;
  return in_group(with_at_most(kMayRead | kMayEnter, std::move(file)), group);
}

Permissions AccessRule::for_folder(const Permissions& source) const {
  Permissions folder = granting(*this, source, true, {setgid ? kSetgid | kOwner : kOwner, group});
  if (shared && group_may_delete && group_can_read(folder, true, group))
    folder.mode |= kMayWrite << 3;
  return folder;
}

Permissions AccessRule::for_parent_folder() const {
  Permissions folder = ceiling_of(*this);
  folder.mode |= setgid ? kSetgid | kOwner : kOwner;
  return folder;
}

Permissions AccessRule::for_common_folder() const {
  Permissions folder = for_parent_folder();
  if (shared) folder.mode |= 070;
  return folder;
}

Permissions AccessRule::for_folder_of_items() const {
  Permissions folder = for_common_folder();
  if (shared) folder.mode |= kSticky;
  return folder;
}

AccessRule AccessRule::keeping_access() const {
  if (!shared) return *this;
  AccessRule rule = *this;
  rule.shared = false;
  rule.umask = 027;  // As in all of a shared tier, the group writes nothing and others get nothing.
  rule.default_acl = with_at_most(kMayRead | kMayEnter, ceiling_of(*this));
  return rule;
}

AccessRule AccessRule::without_guests() const {
  AccessRule rule = *this;
  if (!shared || !rule.default_acl) return rule;
  std::erase_if(rule.default_acl->named, [](const Grant& entry) { return entry.bits != 0; });
  return rule;
}

Permissions shared_in_place(const Permissions& present, bool is_folder, std::uint32_t group,
                            std::uint32_t owner) {
  Permissions shared = present;
  if (present.group != group) {
    // The old group keeps its access by an entry, where that makes a difference.
    Grants grants = Grants::of(present);
    Grants needed = grants.simplified();
    needed.drop_entries_for(owner);
    std::erase_if(grants.entries, [&](const Grant& entry) {
      return entry.is_group && entry.id == present.group && !needed.bits_of(entry);
    });
    shared = grants.as({present.mode & ~kSetgid, group});
  }
  shared.mode |= bits_to_share(present, is_folder) << 3 | (is_folder ? kSetgid : 0);
  return shared;
}

Permissions promoted_in_place(Permissions present, bool is_folder, const AccessRule& rule) {
  const Permissions promoted = is_folder ? rule.for_folder(present) : rule.for_file(present);
  std::erase_if(present.named, keeps_from_reading);
  Grants grants = Grants::of(promoted);
  for (const Grant& entry : present.named) grants.add_if_absent(entry);
  return grants.as(promoted);
}

}  // namespace stage
