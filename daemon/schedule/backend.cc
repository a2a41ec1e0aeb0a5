#include "daemon/schedule/backend.h"

#include "core/base/text.h"
#include "core/records/record_file.h"
#include "core/slurm/slurm.h"
#include "daemon/schedule/sweep_line.h"

namespace stage {

std::vector<ScheduleBackend> all_backends() {
  return {cron_backend(), scrontab_backend(), job_backend()};
}

std::vector<std::string> backend_names() {
  std::vector<std::string> names;
  for (const ScheduleBackend& backend : all_backends()) names.push_back(backend.name);
  return names;
}

ScheduleBackend find_backend(const std::string& name, const std::string& origin) {
  for (const ScheduleBackend& backend : all_backends()) {
    if (backend.name == lower_case(name)) return backend;
  }
  throw Error(Failure::kUsage, origin + ": " + quote(name) + " is not a known scheduler",
              suggest(name, backend_names()));
}

// The name includes the backend, so that one backend cannot cancel the job of another. It includes
// the state folder, because a user with two state folders has two schedules.
std::string sweep_job_name(Context& context, const std::string& backend) {
  return "stage-nightly-" + backend + "-" + short_hash(state_home(context)).substr(0, 6);
}

std::vector<std::string> sweep_job_options(Context& context, const Schedule& schedule) {
  std::vector<std::string> options = job_options(context);
  // The sweep records its own messages. With an output file, a full quota would stop the job.
  options.insert(options.end(), {"--job-name=" + sweep_job_name(context, schedule.way),
                                 "--ntasks=1", "--chdir=/", "--output=/dev/null"});
  if (!schedule.mail.empty()) {
    options.insert(options.end(), {"--mail-type=FAIL", "--mail-user=" + schedule.mail});
  }
  return options;
}

}  // namespace stage
