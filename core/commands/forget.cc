#include "core/commands/forget.h"

#include <algorithm>

#include "core/commands/project_names.h"
#include "core/locations/location.h"
#include "core/runs/located_run.h"
#include "core/runs/tracked.h"

namespace stage {

Forgotten forget(Context& context, const std::string& run) {
  refuse_project_name(context, run, "forget");
  LocatedRun index(context, locate_name_or_path(context, run).path);
  Forgotten result{.run = index.run().path};
  for (const Checkpoint* copy : index.copies()) result.copies.push_back(copy->item->path());
  // By the clock, so that no earlier generation comes back even where the record was lost.
  const auto now = static_cast<std::uint64_t>(context.caller.now().time_since_epoch().count());
  write_run_record(context, index.record().successor(now));
  untrack_with_run(context, result.run);
  return result;
}

}  // namespace stage
