#include "daemon/schedule/time_of_day.h"

#include <fmt/core.h>

#include "core/base/text.h"
#include "core/base/whole_number.h"
#include "io/base/error.h"

namespace stage {

TimeOfDay TimeOfDay::parse(std::string_view text) {
  const auto refusal = [&] {
    return Error(Failure::kUsage, quote(text) + " is not a time of day", "write it like 02:30");
  };
  const auto number = [&](std::string_view digits, unsigned least, unsigned most) {
    const std::optional<unsigned> value = whole_number<unsigned>(digits);
    if (!value || digits.size() > 2 || *value < least || *value > most) throw refusal();
    return *value;
  };
  const std::string lower = lower_case(trim(text));
  const bool is_after_noon = lower.ends_with("pm");
  const bool has_am_or_pm = is_after_noon || lower.ends_with("am");
  const std::string_view clock =
      trim(std::string_view(lower).substr(0, lower.size() - (has_am_or_pm ? 2 : 0)));
  const std::size_t mark = clock.find_first_of(":.");
  // The minutes need two digits, since "2.5" may well mean half past two.
  if (mark != clock.npos && clock.size() != mark + 3) throw refusal();
  const std::string_view hour = clock.substr(0, mark);
  return {has_am_or_pm ? number(hour, 1, 12) % 12 + (is_after_noon ? 12 : 0) : number(hour, 0, 23),
          mark == clock.npos ? 0 : number(clock.substr(mark + 1), 0, 59)};
}

std::string TimeOfDay::text() const { return fmt::format("{:02}:{:02}", hour, minute); }

std::string TimeOfDay::cron_fields() const { return fmt::format("{} {} * * *", minute, hour); }

Time TimeOfDay::next_after(Time now, std::chrono::minutes ahead_of_utc) const {
  const Time today = std::chrono::floor<std::chrono::days>(now + ahead_of_utc) +
                     std::chrono::hours(hour) + std::chrono::minutes(minute) - ahead_of_utc;
  return today > now ? today : today + std::chrono::days(1);
}

}  // namespace stage
