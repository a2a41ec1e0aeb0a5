#pragma once

#include <cstddef>

#include "io/base/hash.h"

// These are hash(), compiled for x86's wider vectors. Each may be called only on a CPU that has
// them. xxHash can choose by itself, but conda-forge's library and Debian's archive are built
// without that.

namespace stage {

Digest hash_with_avx2(const void* bytes, std::size_t size);
Digest hash_with_avx512(const void* bytes, std::size_t size);

}  // namespace stage
