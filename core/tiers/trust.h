#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "core/tiers/context.h"
#include "io/fs/links.h"

namespace stage {

// These functions keep a link or a special file that another user has left in a shared folder from
// turning a command against the caller's own files.

// As resolve_path(), for a path that is about to be copied, written, shared or removed. A link is
// followed if it belongs to the caller, to root or to the owner of its target, or if it lies on a
// tier's configured path.
//
// Any other link throws Failure::kDenied, with one exception. The data that the path ends at must
// be open to all who can write the link's folder, and must be another user's, or be a file in a
// folder that those people can write too.
ResolvedPath resolve_trusted(const Context& context, const std::string& absolute_path);

struct StoredFile {
  File file;
  std::uint32_t owner = 0;  // The file's owner, who is its author whatever the content claims.
};

// Opens a manifest or a record, or returns nothing if it is absent. Throws Failure::kDamaged if it
// is a link, a folder, or a FIFO, on which a read could wait for ever.
std::optional<StoredFile> find_stored(const Folder& folder, const std::string& name);

}  // namespace stage
