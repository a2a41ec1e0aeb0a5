#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "core/items/listing.h"
#include "core/locations/location.h"

namespace stage {

// A Hugging Face cache keeps each repository as
//
//   models--ORG--NAME/refs/BRANCH             the commit
//                     snapshots/COMMIT/FILE   a link to ../../blobs/HASH
//                     blobs/HASH              the bytes, or a link into a store for all
//                     repositories
inline constexpr std::string_view kHubPrefix = "hf:";

// A download with --local-dir has real files, and keeps its records in this folder beside them.
inline constexpr std::string_view kLocalDownloads = ".cache/huggingface";
inline constexpr std::string_view kIncompleteSuffix = ".incomplete";
inline constexpr std::string_view kLockSuffix = ".lock";

// Whether the relative `path` is a lock or a partial file among those records.
bool is_download_leftover(const std::string& path);

// Whether `text` has the form ORG/NAME[@REVISION].
bool is_hub_repository(const std::string& text);

// The snapshot of [datasets/][ORG/]NAME[@REVISION]. If no cache has it, the place's absence() gives
// the command that downloads it.
Place locate_in_hub(Context& context, const std::string& repository);

// If `place` is a repository's folder or one of its snapshots: that snapshot, or the main branch's,
// under the repository's name.
std::optional<Place> hub_snapshot_of(Context& context, const Place& place);

// The sum that a snapshot's link with the text `target` promises. The name of the first hop is the
// hash of the bytes; that of the second is not.
std::optional<PublishedSum> hub_blob_sum(const std::string& target);

// The folder of the repository that the resolved `path` lies in a snapshot of.
std::optional<std::string> hub_repository_holding(const std::string& path);

}  // namespace stage
