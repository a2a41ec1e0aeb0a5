#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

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

// Whether the relative `path` is a lock file or a partial download inside kLocalDownloads.
bool is_download_leftover(const std::string& path);

// Whether `text` has the form ORG/NAME[@REVISION].
bool is_hub_repository(const std::string& text);

// Finds the cached snapshot of [datasets/][ORG/]NAME[@REVISION]. If no cache has it, the result's
// absence() names the command that downloads it.
ResolvedLocation locate_in_hub(Context& context, const std::string& repository);

// Returns the location "hf:ORG/NAME" of each repository that a cache holds.
std::vector<std::string> cached_repositories(Context& context);

// If `place` is a snapshot in a cache, returns it under the repository's name. If `place` is a
// repository's folder, does the same for the snapshot of its main branch.
std::optional<ResolvedLocation> hub_snapshot_of(Context& context, const ResolvedLocation& place);

// Returns the checksum that is promised by a link in a snapshot that points to `target`. The name
// in blobs/ is the hash of the bytes, but the name that it may link to in turn is not.
std::optional<PublishedSum> hub_blob_sum(const std::string& target);

// If the resolved `path` lies in a snapshot, returns the folder of that snapshot's repository.
std::optional<std::string> hub_repository_holding(const std::string& path);

}  // namespace stage
