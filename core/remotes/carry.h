#pragma once

#include <cstdint>
#include <functional>

#include "core/remotes/transport.h"
#include "io/base/error.h"

namespace stage {

// Moves the files of a load one way.
using Move = std::function<bool(const Load&, Existing, const Meter&)>;

// How much of `load` is not among what the receiving side has `present`.
std::uint64_t bytes_lacking(const Transport& transport, const Load& load, const Contents& present);

// Moves `load`, going on from what is `present`. No transport vouches for what it did not move in
// one go, so in that case both sides are compared, and what differs is moved again. Returns the
// bytes moved.
std::uint64_t carry(Transport& transport, const Load& load, const Contents& present,
                    const Move& move, const Meter& meter);

// For copies at `location` that do not have the bytes that were sent.
Error bad_copy(const std::string& location, const std::string& what);

}  // namespace stage
