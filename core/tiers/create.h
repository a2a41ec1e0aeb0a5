#pragma once

#include <functional>
#include <string>

#include "core/tiers/context.h"
#include "io/fs/folder.h"
#include "policies/access.h"

namespace stage {

// Reading who has access, and creating things with exactly the access that they should have,
// whatever the umask and the default ACL.

// Changes only what differs. Where ACLs cannot be stored, it grants less. Returns the status
// afterwards. A caller who knows that the file has no ACL yet saves a request by saying so.
FileStatus give_access(const Handle& handle, const Permissions& permissions,
                       bool may_have_acl = true);

// Opens the folder `name`, making it first if it is absent.
Folder make_folder(const Folder& parent, const std::string& name, const Permissions& permissions);

// For a folder that is about to be relied on, and whose maker may have been killed before syncing
// it.
void sync_name_of(const Folder& folder);

// As make_folder(), for a folder that other processes and users may be making at the same time. It
// is durable on return.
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

// What a file or folder grants whose attribute kAccessAcl is `acl`.
Permissions granted_by(const FileStatus& status, const std::string& acl);
Permissions granted_by(const Handle& handle);
// The same for the entry `name` in `parent`.
Permissions granted_by(const Folder& parent, const std::string& name, const FileStatus& status);

// What the default ACL of the folder `name` in `parent` grants to new files that belong to `group`.
std::optional<Permissions> default_acl_of(const Handle& parent, const std::string& name,
                                          std::uint32_t group);
void set_default_acl(const Handle& folder, const Permissions& permissions);

// Who can get into the resolved `folder`, with all its ancestors counted.
Permissions gate_of(const Folder& disk, const std::string& folder);

}  // namespace stage
