#include "policies/name_matches.h"

#include <gtest/gtest.h>

namespace stage {
namespace {

using Matches = std::vector<NameMatch>;

constexpr std::uint32_t kAnn = 1;
constexpr std::uint32_t kBob = 2;

NameMatch source_in(const std::string& folder) {
  const std::string path = folder + "/chat";
  return {.path = path,
          .folder = folder,
          .unversioned_path = path,
          .owner = kAnn,
          .lineage = {path},
          .origin = path};
}

// An item whose content differs from that of items published at other times.
NameMatch pulled_to(const std::string& folder, const std::string& from, std::int64_t time) {
  NameMatch match = source_in(folder);
  match.path += "@" + std::to_string(time);
  match.lineage = {match.path, from};
  match.origin = from;
  match.item = NameMatch::ItemFacts{std::to_string(time), time_from_ns(time), from};
  return match;
}

NameMatch promoted_to(const std::string& folder, const std::string& from, std::int64_t time) {
  NameMatch match = pulled_to(folder, from, time);
  match.promoted = time_from_ns(time);
  return match;
}

std::size_t chosen(const Matches& matches, Prefer prefer, std::uint32_t caller = kAnn) {
  return choose_match(matches, prefer, false, caller).index;
}

TEST(NameMatches, ASourceAndTheVersionsMadeFromItAreRelatedButAnotherSourceIsNot) {
  Matches matches{pulled_to("/fast", "/a/chat", 1), pulled_to("/fast", "/a/chat", 2),
                  source_in("/a")};
  EXPECT_TRUE(are_all_related(matches));

  matches.push_back(source_in("/b"));
  EXPECT_FALSE(are_all_related(matches));
}

TEST(NameMatches, EqualContentJoinsTwoSources) {
  EXPECT_TRUE(
      are_all_related(Matches{source_in("/a"), source_in("/b"), pulled_to("/x", "/a/chat", 1),
                              pulled_to("/y", "/b/chat", 1)}));
}

TEST(NameMatches, PromotesOfTwoRunsAreOneNameOnlyInOneFolderOrIfOneUserChoseIt) {
  EXPECT_TRUE(are_all_related(Matches{promoted_to("/w", "/a", 1), promoted_to("/w", "/b", 2)}));

  Matches matches{promoted_to("/w/a", "/a", 1), promoted_to("/w/b", "/b", 2)};
  matches[0].item->has_chosen_name = true;
  EXPECT_FALSE(are_all_related(matches));
  matches[1].item->has_chosen_name = true;
  EXPECT_TRUE(are_all_related(matches));
  matches[1].owner = kBob;
  EXPECT_FALSE(are_all_related(matches));
}

TEST(NameMatches, ANameThatWasNeverPromotedMeansItsSourceOrItsNewestWholeItem) {
  Matches matches{pulled_to("/f", "/a/chat", 1), source_in("/a"), pulled_to("/f", "/a/chat", 2),
                  pulled_to("/f", "/a/chat", 3)};
  matches[3].item->is_filtered = true;

  EXPECT_EQ(chosen(matches, Prefer::kPromoted), 1U);
  EXPECT_EQ(chosen(matches, Prefer::kItem), 2U);
  matches[1].exists = false;
  EXPECT_EQ(chosen(matches, Prefer::kPromoted), 2U);
}

TEST(NameMatches, APromotedNameHidesItsSourceExceptFromAnotherPromote) {
  const Matches matches{source_in("/a"), promoted_to("/w", "/a/chat", 2),
                        promoted_to("/w", "/a/chat", 1), pulled_to("/f", "/a/chat", 3)};

  const MatchChoice choice = choose_match(matches, Prefer::kPromoted, false, kAnn);
  EXPECT_EQ(choice.index, 1U);
  EXPECT_TRUE(choice.is_promote);
  EXPECT_EQ(choice.hidden_source, 0U);
  EXPECT_EQ(chosen(matches, Prefer::kItem), 1U);
  EXPECT_EQ(chosen(matches, Prefer::kSource), 0U);
  EXPECT_FALSE(choose_match(matches, Prefer::kPromoted, true, kAnn).is_promote);
}

TEST(NameMatches, OfEqualPromotesALastingPlainOneIsTaken) {
  Matches matches(3, promoted_to("/w", "/a/chat", 2));
  matches.push_back(promoted_to("/w", "/a/chat", 1));
  matches[1].item->is_packed = true;
  for (std::size_t i = 1; i < matches.size(); ++i) matches[i].item->is_lasting = true;

  EXPECT_EQ(chosen(matches, Prefer::kPromoted), 2U);
}

TEST(NameMatches, PromotingATeammatesFolderFixesItsNameOnlyForOneself) {
  Matches matches{source_in("/a"), promoted_to("/w", "/a/chat", 1)};
  matches[1].owner = kBob;

  EXPECT_EQ(chosen(matches, Prefer::kPromoted, kAnn), 0U);
  EXPECT_EQ(chosen(matches, Prefer::kPromoted, kBob), 1U);
}

}  // namespace
}  // namespace stage
