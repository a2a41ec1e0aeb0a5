#include "core/base/units.h"

#include <fmt/chrono.h>
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdlib>
#include <ctime>
#include <optional>

#include "core/base/text.h"
#include "io/base/error.h"

namespace stage {
namespace {

struct TimeUnit {
  std::int64_t seconds;
  std::array<std::string_view, 5> spellings;  // The first is the one that is printed.
};

constexpr std::int64_t kDaySeconds = 24 * 3600;
constexpr std::int64_t kDurationMaxSeconds = 36500 * kDaySeconds;  // Still fits in nanoseconds.
constexpr std::array<TimeUnit, 5> kTimeUnits{{
    {1, {"s", "sec", "secs", "second", "seconds"}},
    {60, {"m", "min", "mins", "minute", "minutes"}},
    {3600, {"h", "hr", "hrs", "hour", "hours"}},
    {kDaySeconds, {"d", "day", "days"}},
    {7 * kDaySeconds, {"w", "wk", "wks", "week", "weeks"}},
}};

// Reads the numbers and units of a quantity from left to right, and throws the errors about it.
class QuantityReader {
 public:
  QuantityReader(std::string_view text, std::string_view noun, std::string_view examples)
      : text_(trim(text)), rest_(text_), noun_(noun), examples_(examples) {
    if (text_.empty()) refuse("it is empty");
    if (text_.starts_with('-')) refuse("it is negative");
    if (text_.find(',') != text_.npos) refuse("a comma could mark thousands or decimals");
  }

  bool done() const { return rest_.empty(); }

  // A long double holds every 64-bit integer exactly.
  long double number() {
    const std::string_view digits = take("0123456789._");
    if (std::ranges::none_of(digits, is_digit)) refuse("a number is missing");
    if (std::ranges::count(digits, '.') > 1) refuse("it has more than one decimal point");
    if (digits.size() > 40) refuse("it has too many digits");
    return std::strtold(replace_all(digits, "_", "").c_str(), nullptr);
  }

  std::string_view word() { return take(kLetters); }

  // Consumes `symbol` if it comes next.
  bool skip(char symbol) { return !take({&symbol, 1}, 1).empty(); }

  void expect_end() const {
    if (!done()) refuse(fmt::format("{} is left over", quote(rest_)));
  }

  [[noreturn]] void refuse(std::string_view cause) const {
    throw Error(Failure::kUsage, fmt::format("{} is not a {}: {}", quote(text_), noun_, cause),
                fmt::format("write it like {}", examples_));
  }

 private:
  std::string_view take(std::string_view allowed, std::size_t most = std::string_view::npos) {
    const auto taken = rest_.substr(0, std::min(most, rest_.find_first_not_of(allowed)));
    rest_ = trim(rest_.substr(taken.size()));
    return taken;
  }

  std::string_view text_;
  std::string_view rest_;
  std::string_view noun_;
  std::string_view examples_;
};

std::optional<long double> bytes_in(std::string_view unit) {
  if (unit.empty() || unit == "b" || unit == "byte" || unit == "bytes") return 1;
  const std::size_t index = std::string_view("kmgtp").find(unit.front());
  if (index == unit.npos) return std::nullopt;
  const auto power = static_cast<long double>(index + 1);
  unit.remove_prefix(1);
  if (unit.empty() || unit == "i" || unit == "ib") return std::pow(1024.0L, power);
  if (unit == "b") return std::pow(1000.0L, power);
  return std::nullopt;
}

std::uint64_t to_bytes(const QuantityReader& reader, long double number, std::string_view unit) {
  const std::optional<long double> factor = bytes_in(lower_case(unit));
  if (!factor) reader.refuse(fmt::format("there is no unit {}", quote(unit)));
  if (*factor == 1 && number != std::floor(number)) reader.refuse("bytes have no fractions");
  const long double bytes = std::round(number * *factor);
  if (bytes >= 0x1p64L) reader.refuse("it is too large");
  return static_cast<std::uint64_t>(bytes);
}

std::int64_t seconds_in(const QuantityReader& reader, std::string_view word) {
  if (word.empty()) reader.refuse("a number has no unit");
  const std::string spelling = lower_case(word);
  for (const TimeUnit& unit : kTimeUnits) {
    if (std::ranges::count(unit.spellings, spelling) > 0) return unit.seconds;
  }
  reader.refuse(fmt::format("{} is not seconds, minutes, hours, days or weeks", quote(word)));
}

}  // namespace

std::uint64_t parse_size(std::string_view text) {
  QuantityReader reader(text, "size", "1500G, 1.5TiB or 20MB");
  const long double number = reader.number();
  const std::string_view unit = reader.word();
  reader.expect_end();
  return to_bytes(reader, number, unit);
}

void refuse_thousands_point(std::string_view size) {
  size = trim(size);
  const std::string_view number = size.substr(0, size.find_first_not_of("0123456789."));
  const std::size_t point = number.find('.');
  // Whoever means decimals has no reason to end them with a zero.
  if (point < 1 || point > 3 || number.size() != point + 4 || number.front() == '0' ||
      number.back() != '0')
    return;
  throw Error(Failure::kUsage, "in " + quote(size) + ", the point could mark thousands or decimals",
              "for thousands, leave out the point; for decimals, leave out the zeros at the end");
}

std::uint64_t parse_rate(std::string_view text) {
  QuantityReader reader(text, "rate", "500M, 1.5GiB/s or 200MB/s");
  const long double number = reader.number();
  const std::string_view unit = reader.word();
  if (reader.skip('/') && lower_case(reader.word()) != "s") reader.refuse("it is not per second");
  reader.expect_end();
  if (unit == "Kb" || unit == "Mb" || unit == "Gb" || unit == "Tb") {
    reader.refuse(fmt::format("{} could mean bits or bytes", quote(unit)));
  }
  const std::uint64_t rate = to_bytes(reader, number, unit);
  if (rate == 0) reader.refuse("at zero, nothing would ever be copied");
  return rate;
}

std::chrono::seconds parse_duration(std::string_view text) {
  QuantityReader reader(text, "duration", "90s, 30min, 24h or 40d");
  long double seconds = 0;
  std::int64_t previous_unit = kDurationMaxSeconds;
  while (!reader.done()) {
    const long double number = reader.number();
    const std::int64_t unit = seconds_in(reader, reader.word());
    if (unit >= previous_unit) reader.refuse("its units do not go from large to small");
    seconds += number * static_cast<long double>(unit);
    previous_unit = unit;
  }
  if (seconds > kDurationMaxSeconds) reader.refuse("it is longer than 100 years");
  return std::chrono::seconds(std::llround(seconds));
}

std::uint64_t parse_count(std::string_view text) {
  QuantityReader reader(text, "whole number", "8 or 500000");
  if (text.find('.') != text.npos) reader.refuse("it has a decimal point");
  const long double number = reader.number();
  reader.expect_end();
  return to_bytes(reader, number, "");
}

std::string format_size(std::uint64_t bytes) {
  constexpr std::array kUnits{"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  auto value = static_cast<double>(bytes);
  std::size_t unit = 0;
  for (; std::round(value * 10) >= 10240; ++unit) value /= 1024;
  return fmt::format("{:g} {}", std::round(value * 10) / 10, kUnits.at(unit));
}

std::chrono::sys_seconds parse_date(std::string_view text) {
  const auto refusal = [&](const std::string& cause) {
    return Error(Failure::kUsage, quote(text) + " is not a date: " + cause,
                 "write it like 2027-06-30, or 2027-06-30 18:00 +02:00");
  };
  const std::string typed = replace_all(lower_case(trim(text)), "/", "-");
  const char* rest = typed.c_str();
  std::tm parts{};
  const auto take = [&](const char* format) {
    std::tm more = parts;
    const char* end = ::strptime(rest, format, &more);
    if (end == nullptr) return false;
    parts = more;
    rest = end;
    return true;
  };
  if (typed.find_first_not_of(kDecimalDigits) != 4) throw refusal("it must begin with the year");
  if (!take("%Y-%m-%d") || is_digit(*rest))
    throw refusal("a month and its day must follow the year");
  if ((take("t%H:%M") || take(" %H:%M")) && take(":%S") && take(".")) {
    while (is_digit(*rest)) ++rest;
  }
  if (!take(" z") && !take(" utc")) take(" %z");
  if (*rest != '\0') throw refusal(quote(trim(rest)) + " is neither a time nor an offset from UTC");
  if (parts.tm_year < 100 || parts.tm_year >= 200)
    throw refusal("the year must be from 2000 to 2099");
  const std::tm as_typed = parts;
  const std::time_t seconds = ::timegm(&parts);
  if (parts.tm_mon != as_typed.tm_mon) throw refusal("that month has no such day");
  return std::chrono::sys_seconds(std::chrono::seconds(seconds - as_typed.tm_gmtoff));
}

std::string format_date(std::chrono::sys_seconds time) {
  const std::string text = fmt::format("{:%FT%TZ}", fmt::gmtime(time.time_since_epoch().count()));
  return replace_all(text, "T00:00:00Z", "");
}

std::string format_duration(std::chrono::seconds duration) {
  const std::int64_t seconds = std::max<std::int64_t>(duration.count(), 0);
  std::size_t index = kTimeUnits.size() - 2;  // Sites count in days, not in weeks.
  while (index > 0 && seconds < kTimeUnits[index].seconds) --index;
  const TimeUnit& major = kTimeUnits[index];
  const TimeUnit& minor = kTimeUnits[index > 0 ? index - 1 : 0];
  std::string text = fmt::format("{}{}", seconds / major.seconds, major.spellings[0]);
  const std::int64_t rest = seconds % major.seconds / minor.seconds;
  if (rest > 0) text += fmt::format(" {}{}", rest, minor.spellings[0]);
  return text;
}

}  // namespace stage
