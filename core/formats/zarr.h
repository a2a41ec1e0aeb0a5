#pragma once

#include "core/formats/bytes.h"
#include "core/formats/container.h"

namespace stage {

// Checks a chunk of a Zarr array, as Orbax writes without OCDBT, by the headers of its zstd frames
// and blocks. That costs a small read for each 128 KiB. Any other codec is unknown, including gzip,
// whose blocks do not state their lengths. So is a Zarr shard, which has data after its frames.
ContainerCheck check_zarr_chunk(const Bytes& bytes);

}  // namespace stage
