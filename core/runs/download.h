#pragma once

#include <string>

#include "core/layouts/view.h"
#include "core/transfer/source.h"

namespace stage {

// Checks a source that huggingface_hub has downloaded, into its cache or with --local-dir. Returns
// a message that names unfinished downloads, or the empty string, as it does for any other source.
// A file that is merely absent is no fault, since people take part of a repository on purpose.
//
// The files of a cache's snapshot are from now on also checked against its hashes as they are read.
std::string check_download(Context& context, const View& view, Source& source);

}  // namespace stage
