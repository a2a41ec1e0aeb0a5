#include "core/places/trust.h"

#include <algorithm>
#include <cerrno>
#include <utility>
#include <vector>

#include "core/items/stored_json.h"
#include "core/places/create.h"
#include "io/accounts.h"
#include "io/error.h"

namespace stage {
namespace {

struct DoubtfulLink {
  std::string path;
  std::uint32_t owner = 0;
};

// A place that is not there yet counts as the folder that it would be made in.
ResolvedPath nearest_to(const Context& context, const ResolvedPath& place) {
  if (place.status) return place;
  const std::string folder = nearest_folder(context.disk, place.path);
  return {folder, context.disk.status_of(folder)};
}

// Whether the link shows the caller's command nothing that its maker could not have used directly.
bool is_harmless(const Context& context, const DoubtfulLink& link, const ResolvedPath& end) {
  const std::optional<FileStatus> holder = context.disk.status_of(parent_of(link.path));
  if (!holder || !end.status || context.is_mine(*end.status)) return false;
  const Permissions access = behind(gate_of(context.disk, parent_of(end.path)),
                                    granted_by(context.disk, end.path, *end.status));
  const bool only_another_group_writes =
      access.group != holder->group && (access.mode & 022) == 020;
  return !only_another_group_writes &&
         group_can_read(access, end.status->type == FileType::kFolder, holder->group);
}

// The longest part of `path` that the settings give as a tier's path.
std::string tier_path_in(const Settings& settings, const std::string& path) {
  std::string longest = "/";
  for (const Tier& tier : settings.tiers) {
    if (is_within(path, tier.path) && tier.path.size() > longest.size()) longest = tier.path;
  }
  return longest;
}

}  // namespace

ResolvedPath resolve_trusted(const Context& context, const std::string& absolute_path) {
  const std::string start = tier_path_in(context.settings, absolute_path);
  ResolvedPath resolved = resolve_path(context.disk, start);
  std::vector<DoubtfulLink> doubtful;
  for (const std::string& name : split_path(absolute_path.substr(start.size()))) {
    const std::string entry = join(resolved.path, name);
    resolved = resolve_path(context.disk, parent_of(entry), name);
    for (const std::uint32_t owner : resolved.link_owners) {
      if (owner == context.caller.user.id || owner == 0) continue;
      const std::optional<FileStatus> target = nearest_to(context, resolved).status;
      if (!target || target->owner != owner) doubtful.push_back({entry, owner});
    }
  }
  for (const DoubtfulLink& link : doubtful) {
    if (is_harmless(context, link, nearest_to(context, resolved))) continue;
    throw Error(Failure::kDenied,
                "refusing to follow " + link.path + " to " + resolved.path + ": the link is " +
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
