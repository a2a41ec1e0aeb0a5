// Highway is all headers but for the choice of a CPU's vectors. This stands in for its library,
// which is packaged only as a shared one, and calibrates a timer whenever it is loaded: that took a
// third of stage's start-up.

#include <hwy/targets.h>

#include <cstdio>
#include <cstdlib>

// NOLINTBEGIN(readability-identifier-naming): these are Highway's declarations.
namespace hwy {

std::int64_t SupportedTargets() {
  std::int64_t targets = HWY_ENABLED_BASELINE | HWY_EMU128;
#if HWY_ARCH_X86
#define STAGE_HAS(feature) (__builtin_cpu_supports(feature) != 0)
  if (!STAGE_HAS("sse4.2") || !STAGE_HAS("pclmul") || !STAGE_HAS("aes")) return targets;
  targets |= HWY_SSE4;
  if (!STAGE_HAS("avx2") || !STAGE_HAS("bmi") || !STAGE_HAS("bmi2") || !STAGE_HAS("fma"))
    return targets;
  targets |= HWY_AVX2;
  if (!STAGE_HAS("avx512f") || !STAGE_HAS("avx512vl") || !STAGE_HAS("avx512dq") ||
      !STAGE_HAS("avx512bw"))
    return targets;
  targets |= HWY_AVX3;
  if (STAGE_HAS("avx512vbmi") && STAGE_HAS("avx512vbmi2") && STAGE_HAS("avx512vnni") &&
      STAGE_HAS("avx512bitalg") && STAGE_HAS("avx512vpopcntdq") && STAGE_HAS("vpclmulqdq") &&
      STAGE_HAS("gfni"))
    targets |= HWY_AVX3_DL;
#undef STAGE_HAS
#endif
  return targets;
}

ChosenTarget& GetChosenTarget() {
  static ChosenTarget chosen;
  return chosen;
}

void Abort(const char* file, int line, const char* format, ...) {
  std::fprintf(stderr, "%s:%d: %s\n", file, line, format);
  std::abort();
}

}  // namespace hwy
// NOLINTEND(readability-identifier-naming)
