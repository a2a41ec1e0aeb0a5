#include "policies/access.h"

#include <gtest/gtest.h>

#include <ostream>
#include <vector>

namespace stage {

void PrintTo(const Permissions& permissions, std::ostream* out) {
  *out << std::oct << permissions.mode << std::dec << " for group " << permissions.group;
}

namespace {

constexpr std::uint32_t kTeam = 1;
constexpr std::uint32_t kOther = 2;

// What the kernel grants a user who is not the owner. `groups` has the bits kTeam and kOther.
std::uint32_t granted(Permissions permissions, std::uint32_t groups) {
  return ((groups & permissions.group) != 0 ? permissions.mode >> 3 : permissions.mode) & 7;
}

std::vector<Permissions> all_permissions() {
  std::vector<Permissions> all;
  for (std::uint32_t bits = 0; bits <= 077; ++bits) {
    for (const std::uint32_t group : {kTeam, kOther}) all.push_back({0700 | bits, group});
  }
  return all;
}

TEST(Access, OfWhatACommandCreates) {
  constexpr AccessRule kShared{.shared = true, .group = kTeam, .setgid = true, .umask = 077};
  constexpr AccessRule kSealed{.shared = true, .group = kTeam, .setgid = true, .read_only = true};
  constexpr AccessRule kPlain{.group = kTeam, .umask = 022};
  struct Case {
    AccessRule rule;
    Permissions source;
    std::uint32_t file;
    std::uint32_t folder;
  };
  for (const Case& one : {Case{kShared, {0600, kOther}, 0640, 02750},
                          {kShared, {06777, kTeam}, 0750, 02750},
                          {kShared, {0, kTeam}, 0440, 02750},
                          {kSealed, {0666, kTeam}, 0440, 02750},
                          {kSealed, {0700, kTeam}, 0550, 02750},
                          {kPlain, {0666, kTeam}, 0644, 0744},
                          {kPlain, {07755, kTeam}, 0755, 0755},
                          {kPlain, {0550, kTeam}, 0550, 0750},
                          {kPlain, {0750, kOther}, 0700, 0700},
                          {kPlain, {0755, kOther}, 0755, 0755},
                          {kPlain, {0705, kOther}, 0700, 0700}}) {
    SCOPED_TRACE(::testing::PrintToString(one.source));
    EXPECT_EQ(one.rule.for_file(one.source), (Permissions{one.file, kTeam}));
    EXPECT_EQ(one.rule.for_folder(one.source), (Permissions{one.folder, kTeam}));
  }
  EXPECT_EQ(kShared.for_common_folder().mode, 02770U);
  EXPECT_EQ(kPlain.for_common_folder().mode, 0755U);
}

TEST(Access, NobodyGainsFromACopyThatIsNotShared) {
  constexpr AccessRule kRule{.group = kTeam};
  for (const Permissions source : all_permissions()) {
    for (std::uint32_t groups = 0; groups < 4; ++groups) {
      for (const Permissions copy : {kRule.for_file(source), kRule.for_folder(source)}) {
        ASSERT_EQ(granted(copy, groups) & ~granted(source, groups), 0U)
            << ::testing::PrintToString(source);
      }
    }
  }
}

TEST(Access, BehindAGateIsNeverMoreThanTheKernelGrants) {
  for (const Permissions gate : all_permissions()) {
    for (const Permissions inner : all_permissions()) {
      for (std::uint32_t groups = 0; groups < 4; ++groups) {
        const std::uint32_t real = (granted(gate, groups) & 1) != 0 ? granted(inner, groups) : 0;
        ASSERT_EQ(granted(behind(gate, inner), groups) & ~real, 0U)
            << ::testing::PrintToString(std::pair(gate, inner));
      }
    }
  }
}

TEST(Access, BehindAGateKeepsWhatAModeCanSay) {
  EXPECT_EQ(behind({0711, kOther}, {0664, kTeam}), (Permissions{0664, kTeam}));
  EXPECT_EQ(behind({0750, kTeam}, {0664, kTeam}), (Permissions{0660, kTeam}));
  EXPECT_EQ(behind({0750, kOther}, {0664, kTeam}), (Permissions{0640, kOther}));
  EXPECT_EQ(behind({0700, kTeam}, {0664, kTeam}), (Permissions{0600, kTeam}));
}

TEST(Access, WhatAGroupCanDoIsWhatTheKernelGrantsItsMembers) {
  for (const Permissions entry : all_permissions()) {
    const std::uint32_t bits = granted(entry, kTeam);
    EXPECT_EQ(group_can_enter(entry, kTeam), (bits & 1) == 1);
    EXPECT_EQ(group_can_read(entry, false, kTeam), (bits & 4) == 4);
    EXPECT_EQ(group_can_read(entry, true, kTeam), (bits & 5) == 5);
  }
}

TEST(Access, SharingInPlaceAddsReadingAndNothingElse) {
  EXPECT_EQ(shared_in_place({0600, kTeam}, false, kTeam), (Permissions{0640, kTeam}));
  EXPECT_EQ(shared_in_place({0704, kTeam}, false, kTeam), (Permissions{0754, kTeam}));
  EXPECT_EQ(shared_in_place({0660, kTeam}, false, kTeam), (Permissions{0660, kTeam}));
  EXPECT_EQ(shared_in_place({0660, kOther}, false, kTeam), (Permissions{0640, kTeam}));
  EXPECT_EQ(shared_in_place({02770, kOther}, false, kTeam), (Permissions{0750, kTeam}));
  EXPECT_EQ(shared_in_place({0770, kOther}, true, kTeam), (Permissions{02750, kTeam}));
}

}  // namespace
}  // namespace stage
