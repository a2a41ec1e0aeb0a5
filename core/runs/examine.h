#pragma once

#include <set>
#include <string>

#include "core/layouts/layouts.h"
#include "core/runs/run_folder.h"
#include "core/transfer/source.h"

namespace stage {

// Checks the structure of any source: each container file in it, and its layout if it has one. A
// source in a download cache is also set up to be checked against the cache's hashes as it is read.
Examination examine_tree(Context& context, Source& source);

// If `spec` names only an ONNX model, adds those files of its external data that exist.
SourceSpec with_external_data(Context& context, SourceSpec spec);

// What --weights-only leaves out of `save`, as paths from `root`. Throws Failure::kUsage where the
// weights cannot be had without the rest.
std::set<std::string> beyond_weights(const FoundCheckpoint& save, const Inspection& inspection,
                                     const std::string& root);

// Describes the source for a copy of `save`, with the side files that a loader needs. The transfer
// inspects the save again, after it has listed it.
SourceSpec source_for(Context& context, const FoundCheckpoint& save, const Inspection& inspection,
                      const RunId& run, bool weights_only);

// If `path` is a save, or the prefix of one, that loads only with the files beside it, describes
// the source for a copy that includes them.
std::optional<SourceSpec> source_with_side_files(Context& context, const std::string& path);

}  // namespace stage
