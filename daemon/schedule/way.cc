#include "daemon/schedule/way.h"

#include "core/base/text.h"
#include "core/records/record_file.h"
#include "core/slurm/slurm.h"
#include "daemon/schedule/line.h"

namespace stage {

std::vector<Way> all_ways() { return {cron_way(), scrontab_way(), job_way()}; }

std::vector<std::string> names_of_ways() {
  std::vector<std::string> names;
  for (const Way& way : all_ways()) names.push_back(way.name);
  return names;
}

Way find_way(const std::string& name, const std::string& origin) {
  for (const Way& way : all_ways()) {
    if (way.name == lower_case(name)) return way;
  }
  throw Error(Failure::kUsage, origin + ": " + quote(name) + " is no way to schedule",
              suggest(name, names_of_ways()));
}

// A user with two states has two schedules. And one way must not cancel the job of another.
std::string sweep_job_name(Context& context, const std::string& way) {
  return "stage-nightly-" + way + "-" + short_hash(state_home(context)).substr(0, 6);
}

std::vector<std::string> sweep_job_options(Context& context, const Schedule& schedule) {
  std::vector<std::string> options = job_options(context);
  // The sweep keeps its own messages. A file for them would stop the job once the quota is full.
  options.insert(options.end(), {"--job-name=" + sweep_job_name(context, schedule.way),
                                 "--ntasks=1", "--chdir=/", "--output=/dev/null"});
  if (!schedule.mail.empty()) {
    options.insert(options.end(), {"--mail-type=FAIL", "--mail-user=" + schedule.mail});
  }
  return options;
}

}  // namespace stage
