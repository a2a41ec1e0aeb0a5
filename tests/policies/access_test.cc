#include "policies/access.h"

#include <gtest/gtest.h>

#include <ostream>
#include <random>
#include <vector>

namespace stage {

void PrintTo(const Permissions& permissions, std::ostream* out) {
  *out << std::oct << permissions.mode << std::dec << " for group " << permissions.group;
  for (const Grant& entry : permissions.named)
    *out << (entry.is_group ? " g:" : " u:") << entry.id << ":" << entry.bits;
}

namespace {

constexpr std::uint32_t kTeam = 1;
constexpr std::uint32_t kOther = 2;
constexpr std::uint32_t kThird = 4;
constexpr std::uint32_t kAnn = 10;  // The owner.
constexpr std::uint32_t kBob = 11;
constexpr std::uint32_t kEve = 12;
constexpr std::uint32_t kNobody = 13;

// What the kernel grants a user who is not the owner. `groups` has a bit for each of theirs.
std::uint32_t granted(const Permissions& permissions, std::uint32_t groups,
                      std::uint32_t user = kNobody) {
  bool is_member = (groups & permissions.group) != 0;
  std::uint32_t bits = is_member ? permissions.mode >> 3 & 7 : 0;
  for (const Grant& entry : permissions.named) {
    if ((shown_mode(permissions) & 070) == 0) break;  // Linux does not look at the ACL then.
    if (!entry.is_group && entry.id == user) return entry.bits;
    if (entry.is_group && (groups & entry.id) != 0) {
      is_member = true;
      bits |= entry.bits;
    }
  }
  return is_member ? bits : permissions.mode & 7;
}

Permissions random_permissions(std::mt19937& random) {
  const auto bits = [&] {
    return static_cast<std::uint32_t>(random() % 2 == 0 ? 5 : random() % 8);
  };
  Permissions entries{0700 | bits() << 3 | bits(), 1U << random() % 3};
  for (const std::uint32_t id : {kBob, kEve, kTeam, kOther, kThird}) {
    if (random() % 4 == 0) entries.named.push_back({id < kAnn, id, bits()});
  }
  return under_mask(entries, bits());
}

// Calls `check` with two random permissions, for each user in each set of groups.
void for_random_cases(const auto& check) {
  for (std::uint32_t seed = 0; seed < 1500 && !::testing::Test::HasFailure(); ++seed) {
    std::mt19937 random(seed);
    const Permissions a = random_permissions(random);
    const Permissions b = random_permissions(random);
    SCOPED_TRACE(::testing::PrintToString(std::pair(a, b)));
    for (const std::uint32_t user : {kBob, kEve, kNobody}) {
      for (std::uint32_t groups = 0; groups < 8; ++groups)
        check(a, b, groups, [&](const Permissions& one) { return granted(one, groups, user); });
    }
  }
}

std::vector<Permissions> all_permissions() {
  std::vector<Permissions> all;
  for (std::uint32_t bits = 0; bits <= 077; ++bits) {
    for (const std::uint32_t group : {kTeam, kOther}) all.push_back({0700 | bits, group});
  }
  return all;
}

TEST(Access, OfWhatACommandCreates) {
  const AccessRule shared{.shared = true, .group = kTeam, .setgid = true, .umask = 077};
  const AccessRule sealed{.shared = true, .group = kTeam, .setgid = true, .read_only = true};
  const AccessRule plain{.group = kTeam, .umask = 022};
  struct Case {
    AccessRule rule;
    Permissions source;
    std::uint32_t file;
    std::uint32_t folder;
  };
  for (const Case& one : {Case{shared, {0600, kOther}, 0640, 02750},
                          {shared, {06777, kTeam}, 0750, 02750},
                          {shared, {0, kTeam}, 0440, 02750},
                          {sealed, {0666, kTeam}, 0440, 02750},
                          {sealed, {0700, kTeam}, 0550, 02750},
                          {plain, {0666, kTeam}, 0644, 0744},
                          {plain, {07755, kTeam}, 0755, 0755},
                          {plain, {0550, kTeam}, 0550, 0750},
                          {plain, {0755, kOther}, 0755, 0755}}) {
    SCOPED_TRACE(::testing::PrintToString(one.source));
    EXPECT_EQ(one.rule.for_file(one.source), (Permissions{one.file, kTeam}));
    EXPECT_EQ(one.rule.for_folder(one.source), (Permissions{one.folder, kTeam}));
  }
  EXPECT_EQ(shared.for_common_folder().mode, 02770U);
  EXPECT_EQ(shared.for_folder_of_items().mode, 03770U);
  EXPECT_EQ(plain.for_folder_of_items().mode, 0755U);
}

TEST(Access, WhatAModeCannotSayOfACopyIsKeptInAnAcl) {
  const AccessRule rule{.group = kTeam, .umask = 022, .owner = kAnn};
  EXPECT_EQ(rule.for_file({0660, kOther}), (Permissions{0600, kTeam, {{true, kOther, 4}}}));
  EXPECT_EQ(rule.for_file({0604, kOther}), (Permissions{0604, kTeam, {{true, kOther, 0}}}));
  EXPECT_EQ(rule.for_file({0640, kAnn}), (Permissions{0600, kTeam}));
  const Permissions named{0640, kTeam, {{false, kBob, 0}, {false, kEve, 4}}};
  EXPECT_EQ(rule.for_file(named), named);
  EXPECT_EQ(without_acl(named), (Permissions{0600, kTeam}));
}

TEST(Access, NoResultGrantsMoreThanWhatItWasMadeFrom) {
  for_random_cases([](const Permissions& a, const Permissions& b, std::uint32_t, const auto& bits) {
    EXPECT_EQ(bits(behind(a, b)) & ~((bits(a) & 1) != 0 ? bits(b) : 0), 0U);
    EXPECT_EQ(bits(for_readers_of(a, false, b)) & ~((bits(a) & 4) != 0 ? bits(b) : 0), 0U);
    EXPECT_EQ(bits(within(a, b)) & ~(bits(a) & bits(b)), 0U);
    EXPECT_EQ(bits(without_acl(a)) & ~bits(a), 0U);
    EXPECT_EQ(bits(in_group(a, b.group)) & ~bits(a), 0U);
    EXPECT_EQ(bits(within(a, a)), bits(a));
  });
}

TEST(Access, ACopyThatKeepsAccessAddsNobodyWhateverTheDefaultAcl) {
  for_random_cases([](Permissions source, const Permissions& acl, std::uint32_t, const auto& bits) {
    AccessRule rule{.group = acl.group, .owner = kAnn, .default_acl = acl};
    EXPECT_EQ(bits(rule.for_folder(source)) & ~bits(source), 0U);
    rule.shared = rule.read_only = true;
    EXPECT_EQ(bits(rule.keeping_access().for_file(source)) & ~(bits(source) & 5), 0U);
    source.is_behind_foreign_link = true;
    EXPECT_EQ(bits(rule.for_file(source)) & ~bits(source), 0U);
  });
}

TEST(Access, WithNothingToLimitItACopyInTheSameGroupKeepsAllAccess) {
  for_random_cases(
      [](const Permissions& source, const Permissions&, std::uint32_t, const auto& bits) {
        const AccessRule rule{.group = source.group, .owner = kAnn};
        EXPECT_EQ(bits(rule.for_file(source)), bits(source));
      });
}

TEST(Access, SharingInPlaceChangesNothingForThoseOutsideTheGroup) {
  for_random_cases(
      [](const Permissions& a, const Permissions&, std::uint32_t groups, const auto& bits) {
        const Permissions shared = shared_in_place(a, true, kTeam, kAnn);
        EXPECT_EQ(bits(shared) & 2 & ~bits(a), 0U);
        EXPECT_TRUE((groups & kTeam) != 0 || bits(shared) == bits(a));
        EXPECT_TRUE(group_can_read(shared, true, kTeam));
        EXPECT_EQ(shared_in_place(shared, true, kTeam, kAnn), shared);
      });
}

TEST(Access, NobodyGainsFromACopyThatIsNotShared) {
  const AccessRule rule{.group = kTeam};
  for (const Permissions& source : all_permissions()) {
    for (std::uint32_t groups = 0; groups < 4; ++groups) {
      for (const Permissions& copy : {rule.for_file(source), rule.for_folder(source)}) {
        ASSERT_EQ(granted(copy, groups) & ~granted(source, groups), 0U)
            << ::testing::PrintToString(source);
      }
    }
  }
}

TEST(Access, BehindAGateIsNeverMoreThanTheKernelGrants) {
  for (const Permissions& gate : all_permissions()) {
    for (const Permissions& inner : all_permissions()) {
      for (std::uint32_t groups = 0; groups < 4; ++groups) {
        const std::uint32_t real = (granted(gate, groups) & 1) != 0 ? granted(inner, groups) : 0;
        ASSERT_EQ(granted(behind(gate, inner), groups) & ~real, 0U)
            << ::testing::PrintToString(std::pair(gate, inner));
      }
    }
  }
}

TEST(Access, BehindAGateKeepsWhatAnAclCanSay) {
  EXPECT_EQ(behind({0711, kOther}, {0664, kTeam}), (Permissions{0664, kTeam}));
  EXPECT_EQ(behind({0750, kTeam}, {0664, kTeam}), (Permissions{0660, kTeam}));
  EXPECT_EQ(behind({0750, kOther}, {0664, kTeam}), (Permissions{0600, kTeam, {{true, kOther, 4}}}));
  EXPECT_EQ(behind({0700, kTeam}, {0664, kTeam}), (Permissions{0600, kTeam}));
}

TEST(Access, WhatAGroupCanDoIsWhatTheKernelGrantsItsMembers) {
  for (const Permissions& entry : all_permissions()) {
    const std::uint32_t bits = granted(entry, kTeam);
    EXPECT_EQ(group_can_enter(entry, kTeam), (bits & 1) == 1);
    EXPECT_EQ(group_can_read(entry, false, kTeam), (bits & 4) == 4);
    EXPECT_EQ(group_can_read(entry, true, kTeam), (bits & 5) == 5);
    EXPECT_EQ(group_can_empty(entry, kTeam), bits == 7);
  }
}

TEST(Access, AGroupEmptiesNoStickyFolderAndGoesByItsAclEntry) {
  EXPECT_TRUE(group_can_empty({02770, kTeam}, kTeam));
  EXPECT_FALSE(group_can_empty({03770, kTeam}, kTeam));
  EXPECT_FALSE(group_can_empty({01777, kOther}, kTeam));
  EXPECT_TRUE(group_can_empty({0700, kOther, {{true, kTeam, 7}}}, kTeam));
  EXPECT_FALSE(group_can_empty({0777, kOther, {{true, kTeam, 5}}}, kTeam));
}

TEST(Access, AGroupThatMayDeleteWritesOnlyTheFoldersOfASharedCopy) {
  const AccessRule usual{.shared = true, .group = kTeam, .setgid = true, .read_only = true};
  AccessRule open = usual;
  open.group_may_delete = true;
  EXPECT_EQ(open.for_folder({0700, kOther}), (Permissions{02770, kTeam}));
  EXPECT_EQ(open.for_file({0666, kTeam}), (Permissions{0440, kTeam}));
  EXPECT_TRUE(group_can_empty(open.without_guests().for_folder({01777, kTeam}), kTeam));
  EXPECT_FALSE(group_can_write(open.keeping_access().for_folder({0777, kTeam}), kTeam));
  Permissions closed{0700, kTeam};
  closed.is_behind_foreign_link = true;
  EXPECT_EQ(open.for_folder(closed), usual.for_folder(closed));
}

TEST(Access, AGroupThatMayDeleteGainsOnlyWritingAndNobodyElseGains) {
  for_random_cases([](Permissions source, const Permissions& acl, std::uint32_t groups,
                      const auto& bits) {
    const AccessRule usual{.shared = true, .group = kTeam, .owner = kAnn, .default_acl = acl};
    AccessRule open = usual;
    open.group_may_delete = true;
    source.is_behind_foreign_link = acl.group == kOther;
    const std::uint32_t changed = bits(open.for_folder(source)) ^ bits(usual.for_folder(source));
    EXPECT_EQ(changed & ((groups & kTeam) != 0 ? 5U : 7U), 0U);
  });
}

TEST(Access, SharingInPlaceAddsReadingAndNothingElse) {
  const auto shared = [](const Permissions& present, bool is_folder) {
    return shared_in_place(present, is_folder, kTeam, kAnn);
  };
  EXPECT_EQ(shared({0600, kTeam}, false), (Permissions{0640, kTeam}));
  EXPECT_EQ(shared({0704, kTeam}, false), (Permissions{0754, kTeam}));
  EXPECT_EQ(shared({0660, kTeam}, false), (Permissions{0660, kTeam}));
  EXPECT_EQ(shared({0644, kOther}, false), (Permissions{0644, kTeam}));
  EXPECT_EQ(shared({0660, kOther}, false), (Permissions{0640, kTeam, {{true, kOther, 6}}}));
  EXPECT_EQ(shared({02770, kAnn}, false), (Permissions{0750, kTeam}));
  EXPECT_EQ(shared({0770, kAnn}, true), (Permissions{02750, kTeam}));
}

}  // namespace
}  // namespace stage
