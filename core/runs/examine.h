#pragma once

#include <set>
#include <string>

#include "core/layouts/layouts.h"
#include "core/runs/run_folder.h"
#include "core/transfer/source.h"

namespace stage {

// Checks the structure of any source: each container in it, and its layout if it has one. What
// comes from a download cache is then also checked, as it is read, against the cache's hashes.
Examination examine_tree(Context& context, Source& source);

// What --weights-only leaves out of `save`, as paths from `root`. Throws Failure::kUsage where the
// weights cannot be had without the rest.
std::set<std::string> beyond_weights(const Save& save, const Inspection& inspection,
                                     const std::string& root);

// The source for a copy of `save`, with the side files that a loader needs. Its examination
// inspects the save again, as it is when it is copied.
SourceSpec source_for(Context& context, const Save& save, const Inspection& inspection,
                      const RunId& run, bool weights_only);

// The save at `path`, or with that prefix, if it is one that loads only with files beside it.
std::optional<SourceSpec> source_with_side_files(Context& context, const std::string& path);

}  // namespace stage
