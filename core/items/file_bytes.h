#pragma once

#include <cstdint>
#include <functional>
#include <memory>

#include "core/formats/bytes.h"
#include "io/fs/file.h"
#include "io/pipeline/pipeline.h"

namespace stage {

// A plain file that was `size` bytes long.
std::unique_ptr<Bytes> bytes_of(File file, std::uint64_t size);
std::unique_ptr<Bytes> bytes_of(std::shared_ptr<const File> file, std::uint64_t size);

// A file that can be read only in whole pieces, by `read`.
std::unique_ptr<Bytes> bytes_of(Scheduler& scheduler, std::function<void(Pass)> read,
                                std::uint64_t size);

}  // namespace stage
