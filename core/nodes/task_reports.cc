#include "core/nodes/task_reports.h"

#include <fmt/core.h>

#include <utility>

#include "core/base/whole_number.h"
#include "io/engine/tasks.h"

namespace stage {
namespace {

constexpr std::chrono::milliseconds kReportInterval{500};
constexpr std::string_view kProgressPrefix = "stage-progress ";

}  // namespace

void run_with_progress_lines(Scheduler& scheduler, Output& out,
                             const std::function<void(std::uint64_t& bytes)>& work) {
  std::uint64_t unreported = 0;
  std::uint64_t progress = 0;
  const auto report = [&] {
    if (std::exchange(progress, scheduler.progress()) == scheduler.progress()) return;
    out.write(fmt::format("{}{}\n", kProgressPrefix, std::exchange(unreported, 0)));
  };
  const Ticker reports(scheduler, kReportInterval, report);
  work(unreported);
  report();
}

std::uint64_t reported_bytes(std::string_view line) {
  return line.starts_with(kProgressPrefix)
             ? whole_number(line.substr(kProgressPrefix.size())).value_or(0)
             : 0;
}

}  // namespace stage
