#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "core/tiers/context.h"
#include "io/fs/links.h"

namespace stage {

// What another user has left in a shared folder must not aim a command at the caller's own files.

// As resolve_path(), for a place that is about to be copied, written, shared or removed. Throws
// Failure::kDenied at a link that is not the caller's, root's or its target's owner's, unless the
// path ends at data that is open to whoever can write the link's folder, and is someone else's or a
// file in a folder that they can write too. The way to a tier's root comes from the settings, and
// is taken as it is.
ResolvedPath resolve_trusted(const Context& context, const std::string& absolute_path);

struct StoredFile {
  File file;
  std::uint32_t owner = 0;  // Who wrote it, whatever it says.
};

// Opens a manifest or a record. Nothing if it is absent. Throws Failure::kDamaged for a link, a
// folder, or a FIFO, whose reader might wait forever.
std::optional<StoredFile> find_stored(const Folder& folder, const std::string& name);

}  // namespace stage
