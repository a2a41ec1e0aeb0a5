#pragma once

#include <functional>
#include <string>
#include <vector>

#include "core/transfer/source.h"
#include "io/fs/tree.h"

namespace stage {

// Whether `name` ends as a file of weights does.
bool looks_like_weights(const std::string& name);

// Passes each entry of a source to `take`, in no order, and warns of what it leaves out. Returns
// the resolved folders that it went through.
std::vector<std::string> walk_source(Context& context, const SourceSpec& spec,
                                     const std::function<void(Entry)>& take);

// What `entry` of `source` grants to the users who can enter its folder. For most files a walk goes
// by the mode, which may grant too much, so this also reads the ACL. `folders` is the source's
// root.
Permissions exact_permissions(const Source& source, Tree& folders, const Entry& entry);

// The error for a copy that would give new readers to `entry`, which is behind another user's link.
Error foreign_link_refused(const Source& source, const Entry& entry);

}  // namespace stage
