#include "policies/tick.h"

#include <gtest/gtest.h>

namespace stage {
namespace {

using namespace std::chrono_literals;

constexpr Time kSecond{1'800'000'000s};

TEST(Tick, OfALocalFileIsAsLongAsItsTimeIsCoarse) {
  EXPECT_EQ(tick_left(kSecond, FileClock::kLocal, kSecond + 300ms), 750ms);
  EXPECT_EQ(tick_left(kSecond, FileClock::kLocal, kSecond + 1050ms), 0ms);
  EXPECT_EQ(tick_left(kSecond + 295ms, FileClock::kLocal, kSecond + 300ms), 15ms);
  EXPECT_EQ(tick_left(kSecond + 280ms, FileClock::kLocal, kSecond + 300ms), 0ms);
}

TEST(Tick, OfARemoteFileAllowsForAClockThatIsAMinuteBehind) {
  EXPECT_EQ(tick_left(kSecond - 59s, FileClock::kRemote, kSecond), 1050ms);
  EXPECT_EQ(tick_left(kSecond - 60s, FileClock::kRemote, kSecond), 0ms);
}

TEST(Tick, IsWholeWhereTimesCannotBeCompared) {
  EXPECT_EQ(tick_left(kSecond - 24h, FileClock::kUnknown, kSecond), 1050ms);
}

TEST(Tick, IsNoLongerForATimeInTheFuture) {
  EXPECT_EQ(tick_left(kSecond + 24h, FileClock::kLocal, kSecond), 1050ms);
  EXPECT_EQ(tick_left(Time::max(), FileClock::kLocal, kSecond), 20ms);
  EXPECT_EQ(tick_left(Time::max(), FileClock::kRemote, kSecond), 1050ms);
  EXPECT_EQ(tick_left(Time::min(), FileClock::kLocal, kSecond), 0ms);
}

}  // namespace
}  // namespace stage
