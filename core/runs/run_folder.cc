#include "core/runs/run_folder.h"

#include <fmt/format.h>

#include "core/items/version_name.h"
#include "core/places/records.h"
#include "io/path.h"

namespace stage {

std::string run_holding(Context& context, const std::string& folder) {
  const std::string above = parent_of(folder);
  const Tier* tier = context.tier_of(above);
  const bool is_trainers = name_of(folder) == "checkpoints" || name_of(folder) == "checkpoint";
  return is_trainers && above != "/" && (tier == nullptr || context.root_of(*tier) != above)
             ? above
             : folder;
}

std::string folder_for_run(Context& context, const std::string& checkpoints, const RunId& run,
                           Reserve reserve) {
  const std::string identity =
      fmt::format("{}:{}:{}", context.caller.user.id, run.generation, run.path);
  const std::string name = run.path == "/" ? "root" : name_of(run.path);
  std::string plain = join(checkpoints, name);
  std::string own = join(checkpoints, version_name(name, hash(identity)));
  const Records records(context, checkpoints);
  if (const std::optional<std::string> holder = records.run_in(plain))
    return *holder == identity ? plain : own;

  const std::optional<FileStatus> status = context.disk.status_of(plain);
  // A run that is trained right there must not have copies put among its saves.
  const bool is_usable = !status || (status->type == FileType::kFolder &&
                                     context.is_mine(*status) && plain != run.path);
  if (!is_usable || context.disk.status_of(own)) return own;
  return reserve == Reserve::kNo || context.dry_run || records.reserve_run(plain, identity) ? plain
                                                                                            : own;
}

}  // namespace stage
