#include "core/tiers/create.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <chrono>
#include <utility>

#include "io/base/error.h"
#include "io/base/path.h"
#include "io/fs/acl.h"
#include "io/process/process_token.h"

namespace stage {
namespace {

Permissions granted_by_acl(const Acl& acl, std::uint32_t group) {
  Permissions entries{acl.mode, group};
  for (const auto& [id, bits] : acl.users) entries.named.push_back({false, id, bits});
  for (const auto& [id, bits] : acl.groups) entries.named.push_back({true, id, bits});
  return under_mask(std::move(entries), acl.mask.value_or(7));
}

std::string acl_for(const Permissions& permissions) {
  Acl acl{.mode = permissions.mode & 0777};
  for (const Grant& entry : permissions.named) {
    (entry.is_group ? acl.groups : acl.users)[entry.id] = entry.bits;
    acl.mask = shown_mode(permissions) >> 3 & 7;
  }
  return encode_acl(acl);
}

// Returns false if the file system has no ACLs, or cannot hold this one or its ids.
bool try_to_set_acl(const Handle& handle, const char* key, const Permissions& permissions) {
  try {
    handle.set_attribute(key, acl_for(permissions));
    return true;
  } catch (const Error& error) {
    // Without POSIX ACLs, as on NFS 4, a folder has no default ACL that could let too many in.
    if (error.code() == EOPNOTSUPP && std::string_view(key) == kDefaultAcl) return false;
    constexpr std::array kRefusals{EOPNOTSUPP, EINVAL, E2BIG, ERANGE, ENOSPC};
    if (permissions.named.empty() || std::ranges::count(kRefusals, error.code()) == 0) throw;
    return false;
  }
}

// Another group member may have just created the shared folder, and not yet have given it the
// tier's group. This waits briefly for that to happen.
void wait_for_creator(const Context& context, const Folder& parent, const std::string& name,
                      const Permissions& permissions) {
  constexpr std::chrono::seconds kLongestWait{2};
  const Instant deadline = Scheduler::now() + kLongestWait;
  while (Scheduler::now() < deadline) {
    const std::optional<FileStatus> status = parent.status_of(name);
    if (!status || context.is_mine(*status) || status->group == permissions.group) return;
    if (context.caller.now() - time_from_ns(status->stamp.ctime_ns) > kLongestWait) return;
    context.scheduler.sleep_for(std::chrono::milliseconds(20));
  }
}

// A teammate may have renamed one of the user's private folders to the new folder's name. So access
// is widened only if the folder is empty.
void give_access_to_new(const Folder& folder, const Permissions& permissions) {
  const bool lets_more_in = (shown_mode(permissions) & ~folder.status().mode & 077) != 0;
  if (lets_more_in && !folder.names().empty()) throw ChangedError(folder.path());
  give_access(folder, permissions);
}

// Writes a file under a temporary name, and renames it to `name`. Returns false if that name is
// taken and `replaces` is not set.
bool place_file(const Folder& parent, const std::string& name, const Permissions& permissions,
                const WriteFile& write, bool replaces) {
  const std::string temporary = ".new-" + unique_suffix();
  std::string undo = temporary;  // What to remove after a failure.
  try {
    write_new_file(parent, temporary, permissions, write);
    if (replaces) {
      parent.rename(temporary, parent, name);
    } else if (parent.rename_if_free(temporary, parent, name)) {
      undo = name;  // The next command would take an unsynced file for a durable one.
    } else {
      parent.remove_file(temporary);
      return false;
    }
    parent.sync();
    return true;
  } catch (const Error&) {
    parent.remove_file(undo);
    throw;
  }
}

}  // namespace

FileStatus give_access(const Handle& handle, const Permissions& permissions, bool may_have_acl) {
  FileStatus status = handle.status();
  const std::string acl = may_have_acl ? handle.attribute(kAccessAcl) : "";
  if (granted_by(status, acl) == permissions) return status;
  if (status.group != permissions.group) handle.set_group(permissions.group);
  // A chmod would only move the mask, and so switch entries on that were off.
  if (!acl.empty() || !permissions.named.empty()) {
    if (!try_to_set_acl(handle, kAccessAcl, permissions))
      return give_access(handle, without_acl(permissions));
    status = handle.status();
  }
  if (status.mode != shown_mode(permissions)) handle.set_mode(shown_mode(permissions));
  return handle.status();
}

Folder make_folder(const Folder& parent, const std::string& name, const Permissions& permissions) {
  const bool made = parent.make_folder(name, without_acl(permissions).mode);
  Folder folder = parent.open_folder(name);
  if (made) give_access_to_new(folder, permissions);
  return folder;
}

void sync_name_of(const Folder& folder) {
  try {
    folder.open_folder("..").sync();
  } catch (const Error& error) {
    // If the parent is closed to us, stage did not create the folder.
    if (error.failure() != Failure::kDenied) throw;
  }
}

Folder make_lasting_folder(const Context& context, const Folder& parent, const std::string& name,
                           const Permissions& permissions, Links links) {
  const bool is_absent = !parent.status_of(name);
  // The parent's name is synced first. Then any folder that has a durable child is durable itself.
  if (is_absent) sync_name_of(parent);
  if (is_absent && parent.make_folder(name, shown_mode(permissions))) {
    try {
      Folder folder = parent.open_folder(name);
      give_access_to_new(folder, permissions);
      folder.sync();
      parent.sync();
      return folder;
    } catch (const Error&) {
      parent.remove_empty_folder(name);  // The next command would take it for durable.
      throw;
    }
  }
  const bool is_common = (permissions.mode & (kSetgid | 070)) == (kSetgid | 070);
  if (!is_common) return parent.open_folder(name, links);
  wait_for_creator(context, parent, name, permissions);
  Folder folder = parent.open_folder(name, links);
  // An earlier command may have been killed before it set the folder's access. Correcting that
  // reveals nothing as long as the folder is empty.
  const FileStatus status = folder.status();
  const bool looks_right =
      status.mode == shown_mode(permissions) && status.group == permissions.group;
  if (context.is_mine(status) && !looks_right && folder.names().empty()) {
    give_access(folder, permissions);
  }
  return folder;
}

void write_new_file(const Folder& parent, const std::string& name, const Permissions& permissions,
                    const WriteFile& write) {
  File file = parent.create_file(name, without_acl(permissions).mode);
  try {
    give_access(file, permissions);
  } catch (const Error& error) {
    // A user outside the folder's inherited group cannot give that group to a file.
    if (error.code() != EPERM) throw;
    give_access(file, in_group(permissions, file.status().group));
  }
  write(file);
  file.sync();
  file.close();
}

void replace_file(const Folder& parent, const std::string& name, const Permissions& permissions,
                  const WriteFile& write) {
  place_file(parent, name, permissions, write, true);
}

bool add_file(const Folder& parent, const std::string& name, const Permissions& permissions,
              const WriteFile& write) {
  return place_file(parent, name, permissions, write, false);
}

Permissions granted_by(const FileStatus& status, const std::string& acl) {
  const std::optional<Acl> entries = decode_acl(acl);
  if (!entries) return {status.mode, status.group};
  Permissions permissions = granted_by_acl(*entries, status.group);
  permissions.mode |= status.mode & ~0777U;
  return permissions;
}

Permissions granted_by(const Handle& handle) {
  return granted_by(handle.status(), handle.attribute(kAccessAcl));
}

Permissions granted_by(const Folder& parent, const std::string& name, const FileStatus& status) {
  return granted_by(status, parent.attribute(kAccessAcl, name));
}

std::optional<Permissions> default_acl_of(const Handle& parent, const std::string& name,
                                          std::uint32_t group) {
  const std::optional<Acl> acl = decode_acl(parent.attribute(kDefaultAcl, name));
  return acl ? std::optional(granted_by_acl(*acl, group)) : std::nullopt;
}

void set_default_acl(const Handle& folder, const Permissions& permissions) {
  if (!try_to_set_acl(folder, kDefaultAcl, permissions))
    try_to_set_acl(folder, kDefaultAcl, without_acl(permissions));
}

Permissions gate_of(const Folder& disk, const std::string& folder) {
  Permissions gate = open_gate();
  std::string path = "/";
  for (const std::string& name : split_path(folder)) {
    path = join(path, name);
    const std::optional<FileStatus> status = disk.status_of(path);
    if (!status) throw ChangedError(path);
    gate = behind(gate, granted_by(disk, path, *status));
  }
  return gate;
}

}  // namespace stage
