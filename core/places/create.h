#pragma once

#include <functional>
#include <string>

#include "core/context.h"
#include "io/folder.h"
#include "policies/access.h"

namespace stage {

// Creating things with exactly the access that they should have, whatever the umask.

// Changes only what differs. Returns the status afterwards.
FileStatus give_access(const Handle& handle, Permissions permissions);

// Opens the folder `name`, making it first if it is absent.
Folder make_folder(const Folder& parent, const std::string& name, Permissions permissions);

// For a folder that is about to be relied on, and whose maker may have been killed before syncing
// it.
void sync_name_of(const Folder& folder);

// As make_folder(), for a folder that other processes and users may be making at the same time. It
// is durable on return.
Folder make_lasting_folder(const Context& context, const Folder& parent, const std::string& name,
                           Permissions permissions, Links links = Links::kKeep);

using WriteFile = std::function<void(const File&)>;

// Creates, writes, syncs and closes a file.
void write_new_file(const Folder& parent, const std::string& name, Permissions permissions,
                    const WriteFile& write);

// As write_new_file(), but readers see the old file or the whole new one, also after a power cut.
void replace_file(const Folder& parent, const std::string& name, Permissions permissions,
                  const WriteFile& write);

// As replace_file(), but returns false and changes nothing if the name is taken.
bool add_file(const Folder& parent, const std::string& name, Permissions permissions,
              const WriteFile& write);

// What the entry `name` in `parent` grants. For an entry with an ACL the group's bits are those of
// the owning group, not of the mask.
Permissions granted_by(const Folder& parent, const std::string& name, const FileStatus& status);

// Who can get into the resolved `folder`, with all its ancestors counted.
Permissions gate_of(const Folder& disk, const std::string& folder);

}  // namespace stage
