#pragma once

#include <functional>
#include <string>

#include "core/tiers/context.h"
#include "io/fs/folder.h"
#include "policies/access.h"

namespace stage {

// These functions read who has access to a file, and create files and folders with exactly the
// access that they should have, whatever the umask and the default ACL say.

// Gives `handle` these permissions, changing only what differs, and returns its new status. If the
// file system cannot store the ACL, less access is granted. A caller who knows that the file has no
// ACL saves a request by clearing `may_have_acl`.
FileStatus give_access(const Handle& handle, const Permissions& permissions,
                       bool may_have_acl = true);

// Opens the folder `name`, making it first if it is absent.
Folder make_folder(const Folder& parent, const std::string& name, const Permissions& permissions);

// Syncs the parent of `folder`. Call this before relying on a folder whose creator may have been
// killed before it synced the name.
void sync_name_of(const Folder& folder);

// As make_folder(), but safe while other processes and users create the same folder. The folder is
// durable on return.
Folder make_lasting_folder(const Context& context, const Folder& parent, const std::string& name,
                           const Permissions& permissions, Links links = Links::kKeep);

using WriteFile = std::function<void(const File&)>;

// Creates, writes, syncs and closes a file.
void write_new_file(const Folder& parent, const std::string& name, const Permissions& permissions,
                    const WriteFile& write);

// As write_new_file(), but readers see the old file or the whole new one, also after a power cut.
void replace_file(const Folder& parent, const std::string& name, const Permissions& permissions,
                  const WriteFile& write);

// As replace_file(), but returns false and changes nothing if the name is taken.
bool add_file(const Folder& parent, const std::string& name, const Permissions& permissions,
              const WriteFile& write);

// Returns the permissions of a file or folder. `acl` is the value of its attribute kAccessAcl.
Permissions granted_by(const FileStatus& status, const std::string& acl);
Permissions granted_by(const Handle& handle);
// Returns the permissions of the entry `name` in `parent`, whose status is known.
Permissions granted_by(const Folder& parent, const std::string& name, const FileStatus& status);

// Returns what the default ACL of the folder `name` in `parent` grants to new files of `group`, or
// nothing if there is no default ACL.
std::optional<Permissions> default_acl_of(const Handle& parent, const std::string& name,
                                          std::uint32_t group);
void set_default_acl(const Handle& folder, const Permissions& permissions);

// Returns who can enter the resolved `folder`, taking all its ancestors into account.
Permissions gate_of(const Folder& disk, const std::string& folder);

}  // namespace stage
