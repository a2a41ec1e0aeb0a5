#include "daemon/schedule/examine.h"

#include "core/base/escape.h"
#include "core/lifecycle/last_sweep.h"
#include "core/records/plan.h"
#include "core/runs/tracked.h"
#include "daemon/schedule/schedule.h"
#include "io/process/process_token.h"

namespace stage {
namespace {

void examine_backends(DoctorReport& checkup) {
  HostShell shell(checkup.context(), "");
  for (const ScheduleBackend& backend : all_backends()) {
    go_on_after(
        [&] {
          backend.state(shell);
          checkup.note("--with " + backend.name + " is available");
        },
        [&](const Error& error) {
          checkup.note("--with " + backend.name + " is not available");
          checkup.context().reporter.detail(error.what());
        });
  }
}

void examine_schedule(DoctorReport& checkup) {
  Context& context = checkup.context();
  const std::size_t tracked = read_tracked(context, [&](const Error& error) {
                                checkup.fault(error.what(), "run `stage track` on that path again");
                              }).size();
  const std::optional<Schedule> schedule = read_schedule(context);
  if (!schedule) {
    if (tracked == 0) return checkup.note("none is installed, and nothing is tracked");
    return checkup.fault(
        "none is installed, so nothing sweeps " + count_of(tracked, "tracked path"),
        "run: stage schedule install");
  }
  checkup.note(describe_place(*schedule) + " at " + schedule->at.text() + ", for " +
               count_of(tracked, "tracked path"));
  if (schedule->via.empty() && (schedule->node.empty() || schedule->node == host_name())) {
    schedule_status(context, "");
  } else {
    checkup.note("to check that it is still installed, run: stage schedule show");
  }
}

void examine_last_sweep(DoctorReport& checkup) {
  if (const std::string concern = concern_about_sweeps(checkup.context()); !concern.empty())
    return checkup.fault(concern, "run: stage sweep");
  const std::optional<LastSweep> last = read_last_sweep(checkup.context());
  checkup.note(!last ? "none yet"
                     : date_of(last->time) + (last->failure.empty() ? ", succeeded" : ", failed"));
}

}  // namespace

void examine_sweeps(DoctorReport& checkup) {
  checkup.look_at("schedule", "see: stage schedule show", [&] { examine_schedule(checkup); });
  checkup.look_at("schedule", "check that /bin/sh works", [&] { examine_backends(checkup); });
  checkup.look_at("last sweep", "run: stage sweep", [&] { examine_last_sweep(checkup); });
}

}  // namespace stage
