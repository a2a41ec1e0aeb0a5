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

// A place that is not there yet counts as the folder that it would be made in.
ResolvedPath nearest_to(const Context& context, const ResolvedPath& place) {
  if (place.status) return place;
  const std::string folder = nearest_folder(context.disk, place.path);
  return {folder, context.disk.status_of(folder)};
}

// Requires: it is there.
Permissions effective_access(const Context& context, const ResolvedPath& place) {
  return behind(gate_of(context.disk, parent_of(place.path)),
                granted_by(context.disk, place.path, place.status.value()));
}

// Whether those who can write the folder `holder` can read `place`, and no others can write it.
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

// Whether it is a file that those who can write `holder` could replace, as in a shared cache.
bool is_common_file(const Context& context, const FileStatus& holder, const ResolvedPath& place) {
  if (!place.status || place.status->type != FileType::kFile) return false;
  const ResolvedPath folder = nearest_to(context, {parent_of(place.path)});
  return folder.status && group_can_write(effective_access(context, folder), holder.group);
}

// In a container, even root's links may seem to be a stranger's.
bool is_the_sites(const Context& context, const std::string& link) {
  bool is_met = parent_of(link) == "/";
  for (const Tier& tier : context.settings.tiers) {
    go_on_after(
        [&] {
          follow_links(context.disk, "/", tier.path,
                       [&](const std::string& path, const Link&) { is_met |= path == link; });
        },
        [&](const Error& error) { context.reporter.detail(error.what()); });
  }
  return is_met;
}

// Whether the link at `path`, on the way to `end`, shows the caller's command nothing that its
// maker could not have used directly.
bool is_harmless(const Context& context, const std::string& path, const Link& link,
                 const ResolvedPath& end) {
  const ResolvedPath target =
      nearest_to(context, resolve_path(context.disk, parent_of(path), link.target));
  const std::optional<FileStatus> holder = context.disk.status_of(parent_of(path));
  if (!holder || !target.status || !end.status) return false;
  if (target.status->owner == link.owner) return true;
  const bool ends_at_anothers = !context.is_mine(*end.status);
  const bool leads_to_anothers =
      !context.is_mine(*target.status) && is_open_to(context, *holder, target);
  return (ends_at_anothers || leads_to_anothers || is_common_file(context, *holder, end)) &&
         is_open_to(context, *holder, end);
}

}  // namespace

ResolvedPath resolve_trusted(const Context& context, const std::string& absolute_path) {
  std::vector<std::pair<std::string, Link>> doubtful;
  ResolvedPath resolved = follow_links(
      context.disk, "/", absolute_path, [&](const std::string& path, const Link& link) {
        if (link.owner != context.caller.user.id && link.owner != 0)
          doubtful.emplace_back(path, link);
      });
  for (const auto& [path, link] : doubtful) {
    if (is_harmless(context, path, link, nearest_to(context, resolved)) ||
        is_the_sites(context, path))
      continue;
    throw Error(Failure::kDenied,
                "refusing to follow " + path + " to " + resolved.path + ": the link is " +
                    user_name(link.owner) + "'s, and what it leads to is not",
                "if that is the place that you mean, give its own path");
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
