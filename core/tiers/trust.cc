#include "core/tiers/trust.h"

#include <algorithm>
#include <cerrno>
#include <utility>
#include <vector>

#include "core/base/stored_json.h"
#include "core/tiers/create.h"
#include "io/base/error.h"
#include "io/fs/links.h"
#include "io/process/accounts.h"

namespace stage {
namespace {

// Returns `place`, or its nearest existing ancestor if it does not exist yet.
ResolvedPath nearest_to(const Context& context, const ResolvedPath& place) {
  if (place.status) return place;
  const std::string folder = nearest_folder(context.disk, place.path);
  return {folder, context.disk.status_of(folder)};
}

// Returns who can reach `place`, counting its ancestors. Requires: `place` exists.
Permissions effective_access(const Context& context, const ResolvedPath& place) {
  return behind(gate_of(context.disk, parent_of(place.path)),
                granted_by(context.disk, place.path, place.status.value()));
}

// Whether the group that can write the folder `holder` can read `place`, and no other group can
// write `place`.
bool is_open_to(const Context& context, const FileStatus& holder, const ResolvedPath& place) {
  if (!place.status) return false;
  const Permissions access = effective_access(context, place);
  const bool a_group_writes = group_can_write(access, access.group) ||
                              std::ranges::any_of(access.named, [&](const Grant& entry) {
                                return entry.is_group && group_can_write(access, entry.id);
                              });
  return (!a_group_writes || group_can_write(access, holder.group)) &&
         group_can_read(access, place.status->type == FileType::kFolder, holder.group);
}

// Whether `place` is a file that the group of `holder` could replace anyway, as in a shared cache.
bool is_common_file(const Context& context, const FileStatus& holder, const ResolvedPath& place) {
  if (!place.status || place.status->type != FileType::kFile) return false;
  const ResolvedPath folder = nearest_to(context, {parent_of(place.path)});
  return folder.status && group_can_write(effective_access(context, folder), holder.group);
}

// Whether `link` is part of the site's setup: it lies in "/", or on a tier's configured path. Its
// owner does not tell, because in a container even root's links may seem to be a stranger's.
bool is_part_of_site_setup(const Context& context, const std::string& link) {
  bool is_on_tier_path = parent_of(link) == "/";
  for (const Tier& tier : context.settings.tiers) {
    context.best_effort([&] {
      resolve_path(context.disk, "/", tier.path,
                   [&](const std::string& path, const Link&) { is_on_tier_path |= path == link; });
    });
  }
  return is_on_tier_path;
}

// Whether following the link at `path`, on the way to `end`, exposes nothing that the link's
// creator could not have used directly.
bool is_harmless(const Context& context, const std::string& path, const Link& link,
                 const ResolvedPath& end) {
  const ResolvedPath target =
      nearest_to(context, resolve_path(context.disk, parent_of(path), link.target));
  const std::optional<FileStatus> holder = context.disk.status_of(parent_of(path));
  if (!holder || !target.status || !end.status) return false;
  if (target.status->owner == link.owner) return true;
  const bool ends_at_foreign_file = !context.is_mine(*end.status);
  const bool leads_to_foreign_file =
      !context.is_mine(*target.status) && is_open_to(context, *holder, target);
  return (ends_at_foreign_file || leads_to_foreign_file || is_common_file(context, *holder, end)) &&
         is_open_to(context, *holder, end);
}

}  // namespace

ResolvedPath resolve_trusted(const Context& context, const std::string& absolute_path) {
  std::vector<std::pair<std::string, Link>> foreign_links;
  ResolvedPath resolved = resolve_path(
      context.disk, "/", absolute_path, [&](const std::string& path, const Link& link) {
        if (link.owner != context.caller.user.id && link.owner != 0)
          foreign_links.emplace_back(path, link);
      });
  for (const auto& [path, link] : foreign_links) {
    if (is_harmless(context, path, link, nearest_to(context, resolved)) ||
        is_part_of_site_setup(context, path))
      continue;
    throw Error(Failure::kDenied,
                "refusing to follow " + path + " to " + resolved.path + ": the link belongs to " +
                    user_name(link.owner) + ", but its target does not",
                "if you do mean the link's target, give the target's own path");
  }
  return resolved;
}

std::optional<StoredFile> find_stored(const Folder& folder, const std::string& name) {
  try {
    std::optional<File> file = folder.find_file(name);
    if (!file) return std::nullopt;
    const FileStatus status = file->status();
    if (status.type == FileType::kFile) return StoredFile{std::move(*file), status.owner};
  } catch (const Error& error) {
    if (error.code() != ELOOP && error.code() != ENXIO) throw;  // A link, or a socket.
  }
  throw damaged_file(folder.path_of(name), "it is not a plain file");
}

}  // namespace stage
