#include "core/commands/forget.h"

#include "core/commands/project_names.h"
#include "core/locations/location.h"
#include "core/runs/located_run.h"
#include "core/runs/tracked.h"

namespace stage {

ForgetResult forget(Context& context, const std::string& run) {
  refuse_project_name(context, run, "forget");
  LocatedRun index(context, locate_name_or_path(context, run).path);
  ForgetResult result{.run = index.run().path};
  for (const Checkpoint* copy : index.copies()) result.copies.push_back(copy->item->path());
  // The new generation is taken from the clock, so that no earlier one recurs even if the run's
  // record was lost.
  const auto now = static_cast<std::uint64_t>(context.caller.now().time_since_epoch().count());
  write_run_record(context, index.record().successor(now));
  untrack_with_run(context, result.run);
  return result;
}

}  // namespace stage
