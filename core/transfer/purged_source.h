#pragma once

#include <optional>

#include "core/items/item.h"
#include "core/transfer/store.h"

// Tells a source that the purge has thinned from one that was edited, by its earlier copies.
namespace stage {

// The section of the user's own records that concerns remotes. Its entries expire.
inline constexpr const char* kRemotesSection = "remotes";

// Throws PurgedError if `source` lies on a purged tier, and lacks old files that its newest copy
// has, unless it was saved anew or is taken by force. The copies are looked for among `versions`,
// the recorded items of the source's name, and what was last sent to a remote.
void check_not_purged(Context& context, Source& source, StoredFolders versions);

// A remote keeps no stamps, and is out of reach for most commands. So the manifest and the stamps
// of a source that was sent are kept among the user's own records, as an item without files.
std::optional<Item> find_sent_source(Context& context, const SourceSpec& spec);
// Does nothing unless all of `source` is hashed. A failure is a warning.
void remember_sent_source(Context& context, Source& source, ItemKind kind);

}  // namespace stage
