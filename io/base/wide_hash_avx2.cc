#define XXH_INLINE_ALL
#include <xxhash.h>

#include "io/base/wide_hash.h"

namespace stage {

Digest hash_with_avx2(const void* bytes, std::size_t size) {
  const XXH128_hash_t value = XXH3_128bits(bytes, size);
  return {value.high64, value.low64};
}

}  // namespace stage
