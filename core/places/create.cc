#include "core/places/create.h"

#include <chrono>

#include "io/acl.h"
#include "io/error.h"
#include "io/path.h"
#include "io/process_token.h"

namespace stage {
namespace {

Permissions permissions_of(const FileStatus& status) { return {status.mode, status.group}; }

// Another member may be between making a common folder and giving it the tier's group.
void wait_for_its_maker(const Context& context, const Folder& parent, const std::string& name,
                        Permissions permissions) {
  constexpr std::chrono::seconds kPatience{2};
  const Instant deadline = Scheduler::now() + kPatience;
  while (Scheduler::now() < deadline) {
    const std::optional<FileStatus> status = parent.status_of(name);
    if (!status || context.is_mine(*status) || status->group == permissions.group) return;
    if (context.caller.now() - time_from_ns(status->stamp.ctime_ns) > kPatience) return;
    context.scheduler.sleep_for(std::chrono::milliseconds(20));
  }
}

// A teammate may have renamed another of the user's folders to the new one's name.
void give_access_to_new(const Folder& folder, Permissions permissions) {
  const FileStatus status = folder.status();
  if (permissions_of(status) == permissions) return;
  const bool lets_more_in = (permissions.mode & ~status.mode & 077) != 0;
  if (lets_more_in && !folder.names().empty()) throw ChangedError(folder.path());
  give_access(folder, permissions);
}

// Writes under a temporary name, which `place` then renames.
bool place_file(const Folder& parent, Permissions permissions, const WriteFile& write,
                const std::function<bool(const std::string&)>& place) {
  const std::string temporary = ".new-" + unique_suffix();
  try {
    write_new_file(parent, temporary, permissions, write);
    if (!place(temporary)) {
      parent.remove_file(temporary);
      return false;
    }
  } catch (const Error&) {
    parent.remove_file(temporary);
    throw;
  }
  parent.sync();
  return true;
}

}  // namespace

FileStatus give_access(const Handle& handle, Permissions permissions) {
  const FileStatus status = handle.status();
  if (permissions_of(status) == permissions) return status;
  if (status.group != permissions.group) handle.set_group(permissions.group);
  if (status.mode != permissions.mode) handle.set_mode(permissions.mode);
  return handle.status();
}

Folder make_folder(const Folder& parent, const std::string& name, Permissions permissions) {
  const bool made = parent.make_folder(name, permissions.mode);
  Folder folder = parent.open_folder(name);
  if (made) give_access_to_new(folder, permissions);
  return folder;
}

void sync_name_of(const Folder& folder) {
  try {
    folder.open_folder("..").sync();
  } catch (const Error& error) {
    if (error.failure() != Failure::kDenied) throw;  // Then stage has made nothing there.
  }
}

Folder make_lasting_folder(const Context& context, const Folder& parent, const std::string& name,
                           Permissions permissions, Links links) {
  const bool is_absent = !parent.status_of(name);
  if (is_absent) sync_name_of(parent);  // So a folder that holds a lasting one is durable itself.
  if (is_absent && parent.make_folder(name, permissions.mode)) {
    try {
      Folder folder = parent.open_folder(name);
      give_access_to_new(folder, permissions);
      folder.sync();
      parent.sync();
      return folder;
    } catch (const Error&) {
      parent.remove_empty_folder(name);  // The next to come would take it for durable.
      throw;
    }
  }
  const bool is_common = (permissions.mode & (kSetgid | 070)) == (kSetgid | 070);
  if (!is_common) return parent.open_folder(name, links);
  wait_for_its_maker(context, parent, name, permissions);
  Folder folder = parent.open_folder(name, links);
  // We may have been killed halfway through making it. While it is empty, mending it shows nothing.
  const FileStatus status = folder.status();
  if (context.is_mine(status) && permissions_of(status) != permissions && folder.names().empty()) {
    give_access(folder, permissions);
  }
  return folder;
}

void write_new_file(const Folder& parent, const std::string& name, Permissions permissions,
                    const WriteFile& write) {
  File file = parent.create_file(name, permissions.mode);
  give_access(file, permissions);
  write(file);
  file.sync();
  file.close();
}

void replace_file(const Folder& parent, const std::string& name, Permissions permissions,
                  const WriteFile& write) {
  place_file(parent, permissions, write, [&](const std::string& temporary) {
    parent.rename(temporary, parent, name);
    return true;
  });
}

bool add_file(const Folder& parent, const std::string& name, Permissions permissions,
              const WriteFile& write) {
  bool is_placed = false;
  try {
    return place_file(parent, permissions, write, [&](const std::string& temporary) {
      return is_placed = parent.rename_if_free(temporary, parent, name);
    });
  } catch (const Error&) {
    if (is_placed) parent.remove_file(name);  // The next to come would take it for durable.
    throw;
  }
}

Permissions granted_by(const Folder& parent, const std::string& name, const FileStatus& status) {
  Permissions permissions = permissions_of(status);
  if ((status.mode >> 3 & 7 & ~status.mode) == 0) return permissions;  // No more than anyone gets.
  if (const auto bits = owning_group_bits(parent.attribute(kAccessAcl, name))) {
    permissions.mode &= ~070U | *bits << 3;
  }
  return permissions;
}

Permissions gate_of(const Folder& disk, const std::string& folder) {
  Permissions gate = kOpenGate;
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
