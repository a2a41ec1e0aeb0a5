#pragma once

#include <cstdint>
#include <span>

#include "core/transfer/draft_writer.h"

namespace stage {

// Gives each draft the pieces that it lacks, reading each once, and saves their progress every
// second. Adds the bytes that it moves to `bytes_read` as it goes.
void fill(Context& context, Listing& source, std::span<DraftWriter* const> drafts,
          std::uint64_t& bytes_read);

}  // namespace stage
