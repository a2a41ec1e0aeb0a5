#include "daemon/schedule/time_of_day.h"

#include <gtest/gtest.h>

#include "io/base/error.h"

namespace stage {
namespace {

using namespace std::chrono_literals;

TEST(TimeOfDay, IsReadAsPeopleWriteIt) {
  for (const auto& [text, expected] : {std::pair("02:30", "02:30"),
                                       {" 2.30 ", "02:30"},
                                       {"23", "23:00"},
                                       {"0:08", "00:08"},
                                       {"12am", "00:00"},
                                       {"12:05 PM", "12:05"},
                                       {"11pm", "23:00"}}) {
    EXPECT_EQ(TimeOfDay::parse(text).text(), expected) << text;
  }
}

TEST(TimeOfDay, IsRefusedIfUnclear) {
  for (const char* text :
       {"", "pm", "24", "230", "2:60", "2.5", "2:", "13pm", "0am", "-1", "1:2:3"}) {
    EXPECT_THROW(TimeOfDay::parse(text), Error) << text;
  }
}

TEST(TimeOfDay, ComesNextByTheNodesClock) {
  const Time midnight = std::chrono::sys_days(2026y / 3 / 1);
  const TimeOfDay at{2, 30};
  EXPECT_EQ(at.next_after(midnight, 0min), midnight + 2h + 30min);
  EXPECT_EQ(at.next_after(midnight + 2h + 30min, 0min), midnight + 26h + 30min);
  EXPECT_EQ(at.next_after(midnight, 5h + 30min), midnight + 21h);
  EXPECT_EQ(at.next_after(midnight, -8h), midnight + 10h + 30min);
}

}  // namespace
}  // namespace stage
