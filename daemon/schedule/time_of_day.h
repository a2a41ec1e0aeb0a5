#pragma once

#include <chrono>
#include <string>
#include <string_view>

#include "policies/purge.h"

namespace stage {

// An hour and a minute on the clock of some node.
struct TimeOfDay {
  unsigned hour = 0;
  unsigned minute = 0;

  // Reads "02:30", "2.30", "23", "2am" or "11:15 PM". Throws Failure::kUsage for other text.
  static TimeOfDay parse(std::string_view text);

  std::string text() const;         // "02:30"
  std::string cron_fields() const;  // "30 2 * * *"

  // Returns the first moment after `now` at which a clock that is `ahead_of_utc` shows this time.
  Time next_after(Time now, std::chrono::minutes ahead_of_utc) const;
};

}  // namespace stage
