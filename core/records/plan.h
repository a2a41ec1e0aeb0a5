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

// One line of a plan. A dry run prints the step, and a real run carries it out.
struct Step {
  std::string verb;  // "trash", "evict", "rescue"...
  std::string path;
  std::uint64_t bytes = 0;
  std::string reason;
  std::string to;                // The tier or remote that a rescue goes to.
  std::optional<Time> deadline;  // For a rescue: when the purge may begin, or the tier ends.
  // The resolved paths of all that the step covers, if that is more than `path`.
  std::vector<std::string> members;
  // These are for the history: what a removed copy was made from, and the copy that a step made.
  std::string source;
  std::string copy;
  bool concerns_group = false;  // The members of the path's tier may read of the step too.
  // Checks again the facts that the step rests on, and then acts. Throws StalePlanError if they
  // have changed.
  std::function<void()> carry_out;
};

using Steps = std::vector<Step>;

inline void append(Steps more, Steps& steps) {
  steps.insert(steps.end(), std::make_move_iterator(more.begin()),
               std::make_move_iterator(more.end()));
}

// Thrown by a step that was left undone because things have changed since it was planned. It does
// not mean that anything is damaged.
class StalePlanError : public Error {
 public:
  StalePlanError(const std::string& path, const std::string& why)
      : Error(Failure::kDamaged, path + " was left in place: " + why, "run the command again") {}
};

// Formats the date in UTC, as in "2026-03-01".
std::string date_of(Time time);

// Returns "the tier work ends on 2027-06-30". Requires: the tier has an end.
std::string describe_end(const Tier& tier);

// Formats a step, as in "evict fast:pretrained_models/gpt2 (523 MiB): least recently used".
std::string describe(Context& context, const Step& step);
// Returns the line of describe(), followed by an indented line for each member.
std::vector<std::string> plan_lines(Context& context, const Step& step);

}  // namespace stage
