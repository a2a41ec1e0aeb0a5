#include "core/commands/promote.h"

#include <algorithm>
#include <memory>

#include "core/items/version_name.h"
#include "core/places/lookup.h"
#include "core/transfer/versions.h"
#include "io/error.h"
#include "io/path.h"

namespace stage {
namespace {

// A run is its owner and its resolved path. The first with a name gets the plain name.
std::string folder_for_run(Context& context, const std::string& checkpoints,
                           const std::string& run) {
  const std::string identity = std::to_string(context.caller.user.id) + ":" + run;
  const std::string name = run == "/" ? "root" : name_of(run);
  std::string plain = join(checkpoints, name);
  const Records records(context, checkpoints);
  if (const std::optional<std::string> holder = records.run_in(plain)) {
    if (*holder == identity) return plain;
  } else {
    const std::optional<FileStatus> status = context.disk.status_of(plain);
    const bool is_usable =
        !status || (status->type == FileType::kFolder && context.is_mine(*status) && plain != run);
    if (is_usable && (context.dry_run || records.reserve_run(plain, identity))) return plain;
  }
  return join(checkpoints, version_name(name, hash(identity)));
}

}  // namespace

std::vector<Outcome> promote(Context& context, const PromoteRequest& request) {
  const Place source = look_up_existing(context, request.source, Prefer::kSource);
  SourceSpec spec = SourceSpec::of(source);
  spec.filter = request.filter;
  spec.force = request.force;
  const std::string name = request.as.value_or(name_without_version(name_of(source.path)));
  check_item_name(name);

  std::vector<std::string> folders;
  for (const std::string& to : request.to.empty() ? std::vector<std::string>{"work"} : request.to) {
    const Where where = locate_where(context, to, kPromotedFolder);
    const std::string folder = where.is_tier
                                   ? folder_for_run(context, where.folder, parent_of(source.path))
                                   : where.folder;
    if (std::ranges::count(folders, folder) == 0) folders.push_back(folder);
  }
  std::vector<std::string> paths = folders;
  paths.push_back(source.path);
  context.tune_for(paths);

  std::vector<std::unique_ptr<Versions>> versions;
  std::vector<Target*> targets;
  for (const std::string& folder : folders) {
    versions.push_back(
        std::make_unique<Versions>(context, folder, name, ItemKind::kPromote, request.options));
    targets.push_back(versions.back().get());
  }
  return transfer(context, spec, targets, request.options);
}

}  // namespace stage
