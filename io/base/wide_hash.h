#pragma once

#include <cstddef>

#include "io/base/hash.h"

// hash(), compiled for x86's wider vectors. xxHash has a dispatcher of its own, but conda-forge's
// library and Debian's archive are built without it. Each requires a CPU that has its vectors.

namespace stage {

Digest hash_with_avx2(const void* bytes, std::size_t size);
Digest hash_with_avx512(const void* bytes, std::size_t size);

}  // namespace stage
