#include "policies/filter.h"

#include <gtest/gtest.h>

namespace stage {
namespace {

TEST(Filter, MatchesNamesAtAnyDepthAndPathsFromTheRoot) {
  struct Case {
    const char* glob;
    const char* path;
    bool matches;
  };
  for (const Case& one : {Case{"*.pt", "a.pt", true},
                          {"*.pt", "x/y/a.pt", true},
                          {"*.pt", ".hidden.pt", true},
                          {"*.pt", "\xff\n.pt", true},
                          {"*.pt", "a.pth", false},
                          {"*.pt", "a.PT", false},
                          {"logs", "x/logs/a", true},
                          {"logs/", "x/logs/a", true},
                          {"logs", "logs2/a", false},
                          {"x*a", "x/a", false},
                          {"x/*.pt", "x/y/a.pt", true},
                          {"x/*.pt", "w/x/a.pt", false},
                          {"x/y", "x/y/a", true},
                          {"x/y", "x", false},
                          {"**/a", "a", true},
                          {"**/a", "x/y/a/b", true},
                          {"**/a", "ba", false},
                          {"**/x/a", "x/a", true},
                          {"**/x/a", "wx/a", false},
                          {"*/a", "a", false},
                          {"/a", "a", true},
                          {"/a", "x/a", false},
                          {"./a", "a/b", true},
                          {"./a", "x/a", false},
                          {"rank_[0-3]?", "rank_2b", true},
                          {"rank_[!0-3]", "rank_2", false},
                          {"a\\*", "a*", true},
                          {"a\\*", "ab", false},
                          {"[", "[", true}}) {
    SCOPED_TRACE(std::string(one.glob) + " against " + one.path);
    EXPECT_EQ(Filter{.include = {one.glob}}.takes(one.path), one.matches);
    EXPECT_EQ(Filter{.exclude = {one.glob}}.takes(one.path), !one.matches);
  }
}

TEST(Filter, AnyIncludeWillDoAndExcludeWins) {
  const Filter filter{.include = {"*.pt", "*.json"}, .exclude = {"old"}};
  EXPECT_TRUE(filter.takes("a.pt"));
  EXPECT_TRUE(filter.takes("a.json"));
  EXPECT_FALSE(filter.takes("old/a.pt"));
  EXPECT_FALSE(filter.takes("sub"));
  EXPECT_FALSE(filter.excludes("sub")) << "it must be entered, for what it may hold";
  EXPECT_TRUE(Filter{}.takes("anything"));
}

TEST(Filter, AnIncludedFolderMayHoldAnExcludedOne) {
  const Filter filter{.include = {"sub"}, .exclude = {"deep"}};
  EXPECT_TRUE(filter.takes("sub/a.dat"));
  EXPECT_TRUE(filter.takes("top/sub/e.dat"));
  EXPECT_FALSE(filter.takes("sub/deep/d.dat"));
}

TEST(Filter, ItsDescriptionIgnoresOrderAndRepeats) {
  EXPECT_EQ(Filter{}.describe(), "");
  EXPECT_EQ((Filter{.include = {"b", "a", "b"}, .exclude = {"c"}}.describe()),
            "--exclude c --include a --include b");
}

}  // namespace
}  // namespace stage
