#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "core/remotes/transport.h"
#include "io/base/error.h"

namespace stage {

// Calls Transport::send() or Transport::fetch(), and returns its result.
using CopyBatch = std::function<bool(const FileBatch&, Existing, const Meter&)>;

std::uint64_t total_size(const std::vector<const Entry*>& files);

// How many bytes of `batch` remain to be copied, if the receiving side has the files `present`.
std::uint64_t bytes_lacking(const Transport& transport, const FileBatch& batch,
                            const Contents& present);

// Copies `batch`, continuing the files that are `present` on the receiving side. A transport
// vouches only for what it has copied in one go. So after a resume both sides are compared, and the
// files that differ are copied again. Returns the number of bytes copied.
std::uint64_t copy_resuming(Transport& transport, const FileBatch& batch, const Contents& present,
                            const CopyBatch& copy, const Meter& meter);

// The error for a copy to or from `location` whose two sides differ afterwards, as `what` says.
Error bad_copy(const std::string& location, const std::string& what);

}  // namespace stage
