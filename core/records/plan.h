#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "core/tiers/context.h"
#include "io/base/error.h"
#include "io/fs/text_file.h"

namespace stage {

// One line of a plan. A dry run prints it; a real run carries out the same.
struct Step {
  std::string verb;  // "trash", "evict", "rescue"...
  std::string path;
  std::uint64_t bytes = 0;
  std::string reason;
  std::string to;                    // The tier that a rescue goes to.
  std::optional<Time> deadline;      // Of a rescue.
  std::vector<std::string> members;  // Resolved: all that it covers, if that is more than `path`.
  // Checks again what the plan rests on, and throws Doubt if that no longer holds.
  std::function<void()> carry_out;
};

using Steps = std::vector<Step>;

inline void append(Steps more, Steps& steps) {
  steps.insert(steps.end(), std::make_move_iterator(more.begin()),
               std::make_move_iterator(more.end()));
}

// Things have changed since a step was planned, so it was left undone. Nothing is wrong.
class Doubt : public Error {
 public:
  Doubt(const std::string& path, const std::string& why)
      : Error(Failure::kDamaged, path + " stays: " + why, "run the command again") {}
};

// "2026-03-01", in UTC.
std::string date_of(Time time);

// "evict fast:pretrained_models/gpt2 (523 MiB): least recently used".
std::string describe(Context& context, const Step& step);
// That line, and an indented one for each member.
std::vector<std::string> plan_lines(Context& context, const Step& step);

// Carries out steps, and keeps a record of each among the user's own.
class History {
 public:
  explicit History(Context& context) : context_(context) {}

  void perform(const Steps& steps);
  // In a dry run, does nothing. Throws what the step throws, having recorded that too.
  void perform(const Step& step);

  // Deletes records that are more than a year old.
  static void clear_old(Context& context);

 private:
  void record(const Step& step, const std::string& failure);

  Context& context_;
  std::optional<File> file_;
  std::uint64_t size_ = 0;
  bool has_failed_ = false;
};

}  // namespace stage
