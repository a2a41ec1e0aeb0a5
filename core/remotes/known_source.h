#pragma once

#include <optional>

#include "core/transfer/source.h"

namespace stage {

// A remote item has no stamps of its source beside it. These records stand in for them, so that a
// repeat reads nothing. They are a cache.

// The identity of `source`, if its digests are all known or it was hashed in this very state.
std::optional<Digest> known_id(Context& context, Source& source);

// The same, by hashing what is unknown.
Digest hashed_id(Source& source);

void remember_id(Context& context, const Source& source, const Digest& id);

}  // namespace stage
