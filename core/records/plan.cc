#include "core/records/plan.h"

#include <fmt/chrono.h>
#include <fmt/format.h>

#include "core/base/units.h"

namespace stage {
std::string date_of(Time time) {
  return fmt::format(
      "{:%F}",
      fmt::gmtime(std::chrono::floor<std::chrono::seconds>(time).time_since_epoch().count()));
}

std::string describe_end(const Tier& tier) {
  return "the tier " + tier.name + " ends on " + date_of(tier.ends.value());
}

std::string describe(Context& context, const Step& step) {
  return fmt::format("{} {}{}{}: {}", step.verb, context.describe(step.path),
                     step.bytes > 0 ? " (" + format_size(step.bytes) + ")" : "",
                     step.to.empty() ? "" : " to " + step.to, step.reason);
}

std::vector<std::string> plan_lines(Context& context, const Step& step) {
  std::vector<std::string> lines{describe(context, step)};
  if (step.members == std::vector{step.path}) return lines;
  for (const std::string& member : step.members) lines.push_back("  " + context.describe(member));
  return lines;
}

}  // namespace stage
