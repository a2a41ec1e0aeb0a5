#pragma once

#include <cstddef>

#ifdef __has_feature
#if __has_feature(address_sanitizer)
#define STAGE_ADDRESS_SANITIZER
#elif __has_feature(thread_sanitizer)
#define STAGE_THREAD_SANITIZER
#endif
#elif defined(__SANITIZE_ADDRESS__)
#define STAGE_ADDRESS_SANITIZER
#endif

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming): the runtimes' names.
#if defined(STAGE_ADDRESS_SANITIZER) && defined(__clang__)
extern "C" void __asan_loadN(const void* start, std::size_t size);
extern "C" void __asan_storeN(const void* start, std::size_t size);
#define STAGE_ON_READ __asan_loadN
#define STAGE_ON_WRITE __asan_storeN
#elif defined(STAGE_THREAD_SANITIZER)
extern "C" void __tsan_read_range(const void* start, std::size_t size);
extern "C" void __tsan_write_range(const void* start, std::size_t size);
#define STAGE_ON_READ __tsan_read_range
#define STAGE_ON_WRITE __tsan_write_range
#endif
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)

namespace stage {

// A sanitizer does not see what io_uring or a prebuilt library does to memory. These functions make
// it check such an access as if the caller had made it. In other builds they do nothing.

inline void note_read([[maybe_unused]] const void* start, [[maybe_unused]] std::size_t size) {
#ifdef STAGE_ON_READ
  if (size > 0) STAGE_ON_READ(start, size);
#endif
}

inline void note_write([[maybe_unused]] void* start, [[maybe_unused]] std::size_t size) {
#ifdef STAGE_ON_WRITE
  if (size > 0) STAGE_ON_WRITE(start, size);
#endif
}

}  // namespace stage
