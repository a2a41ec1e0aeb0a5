#include "core/nodes/task_reports.h"

#include <fmt/core.h>

#include <utility>

#include "core/base/whole_number.h"
#include "io/engine/tasks.h"

namespace stage {
namespace {

constexpr std::chrono::milliseconds kInterval{500};
constexpr std::string_view kStart = "stage-progress ";

}  // namespace

void work_and_report(Scheduler& scheduler, Output& out,
                     const std::function<void(std::uint64_t& bytes)>& work) {
  std::uint64_t unreported = 0;
  std::uint64_t progress = 0;
  const auto report = [&] {
    if (std::exchange(progress, scheduler.progress()) == scheduler.progress()) return;
    out.write(fmt::format("{}{}\n", kStart, std::exchange(unreported, 0)));
  };
  const Ticker reports(scheduler, kInterval, report);
  work(unreported);
  report();
}

std::uint64_t reported_bytes(std::string_view line) {
  return line.starts_with(kStart) ? whole_number(line.substr(kStart.size())).value_or(0) : 0;
}

}  // namespace stage
