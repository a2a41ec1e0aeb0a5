#pragma once

#include <functional>
#include <string>
#include <vector>

#include "core/transfer/source.h"
#include "io/fs/tree.h"

namespace stage {

// By its ending alone.
bool looks_like_weights(const std::string& name);

// Passes each entry of a source to `take`, in no order, and warns of what it leaves out. Returns
// the resolved folders that it went through.
std::vector<std::string> walk_source(Context& context, const SourceSpec& spec,
                                     const std::function<void(Entry)>& take);

// What `entry` of `source` grants to those who get into its folder. For most files a walk goes by
// the mode, which may say too much; this also reads the ACL. `folders` is a tree on the root.
Permissions exact_permissions(const Source& source, Tree& folders, const Entry& entry);

// For a copy that would show `entry`, which is behind a foreign link, to someone new.
Error foreign_link_refused(const Source& source, const Entry& entry);

}  // namespace stage
