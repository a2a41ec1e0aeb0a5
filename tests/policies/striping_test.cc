#include "policies/striping.h"

#include <gtest/gtest.h>

#include "io/fs/stripes.h"

namespace stage {
namespace {

constexpr std::uint64_t kMiB = 1 << 20;

TEST(Striping, SpreadsOnlyLargeFilesAndNoFileOverEveryServer) {
  EXPECT_EQ(stripes_for(0), 1U);
  EXPECT_EQ(stripes_for(256 * kMiB), 1U);
  EXPECT_EQ(stripes_for(256 * kMiB + 1), 2U);
  EXPECT_EQ(stripes_for(5'000'000'000), 19U);
  EXPECT_EQ(stripes_for(std::uint64_t{4} << 40), 32U);
}

TEST(Striping, OnlyAPlainLayoutWithOneStripeCountsAsNoChoice) {
  EXPECT_TRUE(is_single_stripe(""));
  EXPECT_TRUE(is_single_stripe(layout_with_stripes(0)));
  EXPECT_TRUE(is_single_stripe(layout_with_stripes(1)));
  EXPECT_FALSE(is_single_stripe(layout_with_stripes(4)));
  EXPECT_FALSE(is_single_stripe(layout_with_stripes(0xFFFF)));                    // All servers.
  EXPECT_FALSE(is_single_stripe(layout_with_stripes(1) + std::string(16, 'p')));  // With a pool.
}

}  // namespace
}  // namespace stage
