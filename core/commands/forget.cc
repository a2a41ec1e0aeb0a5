#include "core/commands/forget.h"

#include <algorithm>

#include "core/commands/project_names.h"
#include "core/places/location.h"
#include "core/runs/catalog.h"

namespace stage {

Forgotten forget(Context& context, const std::string& run) {
  refuse_project_name(context, run, "forget");
  Catalog catalog(context, locate_name_or_path(context, run).path);
  Forgotten result{.run = catalog.run().path};
  for (const Checkpoint* copy : catalog.copies()) result.copies.push_back(copy->item->path());
  // By the clock, so that no earlier generation comes back even where the record was lost.
  const auto now =
      std::chrono::floor<std::chrono::seconds>(context.caller.now()).time_since_epoch();
  const std::uint64_t generation =
      std::max<std::uint64_t>(catalog.run().generation + 1, now.count());
  if (!context.dry_run) write_run_record(context, result.run, {.generation = generation});
  return result;
}

}  // namespace stage
