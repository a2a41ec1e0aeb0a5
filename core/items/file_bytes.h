#pragma once

#include <cstdint>
#include <functional>
#include <memory>

#include "core/formats/bytes.h"
#include "io/fs/file.h"
#include "io/pipeline/pipeline.h"

namespace stage {

// Gives the format readers access to a plain file that had `size` bytes when it was listed.
std::unique_ptr<Bytes> bytes_of(File file, std::uint64_t size);
std::unique_ptr<Bytes> bytes_of(std::shared_ptr<const File> file, std::uint64_t size);

// The same for a file, such as a packed one, that `read` can deliver only in whole pieces.
std::unique_ptr<Bytes> bytes_of(Scheduler& scheduler, std::function<void(Pass)> read,
                                std::uint64_t size);

}  // namespace stage
