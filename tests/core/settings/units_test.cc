#include "core/base/units.h"

#include <gmock/gmock.h>

#include <utility>

#include "io/base/error.h"

namespace stage {
namespace {

using namespace std::chrono_literals;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

constexpr std::uint64_t kGiB = 1 << 30;

// Each case is a text and a part of the cause.
void expect_refusals(auto parse, std::initializer_list<std::pair<const char*, const char*>> cases) {
  for (const auto& one : cases) {
    EXPECT_THAT([&] { parse(one.first); }, ThrowsMessage<Error>(HasSubstr(one.second)))
        << one.first;
  }
}

TEST(Units, BareLettersAreBinaryAndSiUnitsDecimal) {
  for (const char* text : {"800G", "800g", "800GiB", " 800 gib ", "800Gi", "819200M"}) {
    EXPECT_EQ(parse_size(text), 800 * kGiB) << text;
  }
  for (const char* text : {"1.5 tb", "1500GB", "1_500_000 MB", "1500000000000", ".0015PB"}) {
    EXPECT_EQ(parse_size(text), 1'500'000'000'000U) << text;
  }
  EXPECT_EQ(parse_size("0"), 0U);
  EXPECT_EQ(parse_size("1.1kB"), 1100U);
  EXPECT_EQ(parse_size("18446744073709551615 bytes"), UINT64_MAX);
}

TEST(Units, RefusesBadSizes) {
  expect_refusals(parse_size, {{"", "empty"},
                               {"-1G", "negative"},
                               {"1,500G", "comma"},
                               {"nan", "number is missing"},
                               {"inf", "number is missing"},
                               {"1e9", "left over"},
                               {"1 500G", "left over"},
                               {"1.2.3G", "decimal point"},
                               {"1.500", "fractions"},
                               {"5 Gbit", "no unit 'Gbit'"},
                               {"16384P", "too large"},
                               {"18446744073709551616", "too large"}});
}

TEST(Units, RatesAreSizesPerSecond) {
  for (const char* text : {"1.5G", "1.5GiB/s", "1.5 gib / S"}) {
    EXPECT_EQ(parse_rate(text), 3 * kGiB / 2) << text;
  }
  expect_refusals(parse_rate, {{"0", "zero"},
                               {"0.0001K/s", "zero"},
                               {"5M/h", "per second"},
                               {"5M/", "per second"},
                               {"100Mb/s", "bits or bytes"}});
}

TEST(Units, ParsesDurations) {
  for (const char* text : {"40d", "40 days", "40 D", "960h", "5w 5d"}) {
    EXPECT_EQ(parse_duration(text), 40 * 24h) << text;
  }
  for (const char* text : {"1.5h", "1h30m", "90 min", "5400s"}) {
    EXPECT_EQ(parse_duration(text), 90min) << text;
  }
  expect_refusals(parse_duration, {{"40", "no unit"},
                                   {"1h30", "no unit"},
                                   {"24:00:00", "no unit"},
                                   {"-1d", "negative"},
                                   {"2 months", "'months' is not"},
                                   {"1m 2d", "large to small"},
                                   {"99999999999999999999d", "100 years"}});
}

TEST(Units, ParsesCounts) {
  EXPECT_EQ(parse_count("500_000"), 500000U);
  expect_refusals(parse_count, {{"500.000", "decimal point"}, {"5k", "left over"}});
}

TEST(Units, FormatsSizes) {
  EXPECT_EQ(format_size(0), "0 B");
  EXPECT_EQ(format_size(1023), "1023 B");
  EXPECT_EQ(format_size(3 * kGiB / 2), "1.5 GiB");
  EXPECT_EQ(format_size(800 * kGiB), "800 GiB");
  EXPECT_EQ(format_size(kGiB - 1), "1 GiB");
  EXPECT_EQ(format_size(UINT64_MAX), "16 EiB");
}

TEST(Units, FormatsDurations) {
  EXPECT_EQ(format_duration(-5s), "0s");
  EXPECT_EQ(format_duration(59s), "59s");
  EXPECT_EQ(format_duration(200s), "3m 20s");
  EXPECT_EQ(format_duration(1h + 5min + 7s), "1h 5m");
  EXPECT_EQ(format_duration(40 * 24h), "40d");
}

}  // namespace
}  // namespace stage
