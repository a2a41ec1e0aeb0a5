// Highway compiles this file once for each kind of CPU, by including it again.
#include "io/codec/kernels.h"

#include <algorithm>
#include <bit>
#include <cstring>

// On a CPU that no target fits, Highway emulates 16-byte vectors, since the shuffles need that
// many. Arm's scalable vectors are disabled: they cannot be kept in arrays, and NEON is as fast
// here.
#define HWY_BROKEN_EMU128 0
#define HWY_DISABLED_TARGETS (HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128 | HWY_SSSE3)
#define HWY_WANT_AVX3_DL      // This is AVX-512 as Ice Lake and Zen 4 have it.
#define HWY_IS_DEBUG_BUILD 0  // Highway's assertions would need its library.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "io/codec/kernels.cc"
#include <hwy/foreach_target.h>  // Must come before highway.h.
#include <hwy/highway.h>

#include "io/codec/shuffles.h"

HWY_BEFORE_NAMESPACE();
namespace stage::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using std::size_t;
using std::uint8_t;

constexpr hn::ScalableTag<uint8_t> kWide;
constexpr size_t kLanes = hn::MaxLanes(kWide);
// These are kept in plain arrays, since on Arm std::array would be compiled for another target.
using Wide = hn::Vec<decltype(kWide)>;

// Rotates 16-bit numbers, whose low and high bytes are in two vectors, by one bit.
HWY_INLINE void rotate_left(Wide& low, Wide& high) {
  const Wide sign = hn::ShiftRight<7>(high);
  high = hn::Or(hn::Add(high, high), hn::ShiftRight<7>(low));
  low = hn::Or(hn::Add(low, low), sign);
}

HWY_INLINE void rotate_right(Wide& low, Wide& high) {
  const Wide sign = hn::ShiftLeft<7>(low);
  low = hn::Or(hn::ShiftRight<1>(low), hn::ShiftLeft<7>(high));
  high = hn::Or(hn::ShiftRight<1>(high), sign);
}

HWY_INLINE void load_pairs(const uint8_t* from, Wide& even, Wide& odd) {
  const Wide first = hn::LoadU(kWide, from);
  const Wide second = hn::LoadU(kWide, from + kLanes);
  even = hn::ConcatEven(kWide, second, first);
  odd = hn::ConcatOdd(kWide, second, first);
}

HWY_INLINE void rotate_top(uint8_t* element, size_t width, int places) {
  const auto top = static_cast<std::uint16_t>(element[width - 1] << 8 | element[width - 2]);
  element[width - 1] = static_cast<uint8_t>(std::rotl(top, places) >> 8);
  element[width - 2] = static_cast<uint8_t>(std::rotl(top, places));
}

void split_planes(const uint8_t* elements, size_t count, Element element,
                  std::array<uint8_t*, kMaxPlanes> planes) {
  const size_t width = element.width;
  size_t i = 0;
  for (; width == 2 && i + kLanes <= count; i += kLanes) {
    Wide low;
    Wide high;
    load_pairs(elements + 2 * i, low, high);
    if (element.is_float) rotate_left(low, high);
    hn::StoreU(low, kWide, planes[0] + i);
    hn::StoreU(high, kWide, planes[1] + i);
  }
  for (; width == 4 && i + kLanes <= count; i += kLanes) {
    Wide even[2];
    Wide odd[2];
    load_pairs(elements + 4 * i, even[0], odd[0]);
    load_pairs(elements + 4 * i + 2 * kLanes, even[1], odd[1]);
    Wide low = hn::ConcatOdd(kWide, even[1], even[0]);
    Wide high = hn::ConcatOdd(kWide, odd[1], odd[0]);
    if (element.is_float) rotate_left(low, high);
    hn::StoreU(hn::ConcatEven(kWide, even[1], even[0]), kWide, planes[0] + i);
    hn::StoreU(hn::ConcatEven(kWide, odd[1], odd[0]), kWide, planes[1] + i);
    hn::StoreU(low, kWide, planes[2] + i);
    hn::StoreU(high, kWide, planes[3] + i);
  }
  for (std::array<uint8_t, kMaxPlanes> one{}; i < count; ++i) {
    std::copy_n(elements + width * i, width, one.begin());
    if (element.is_float) rotate_top(one.data(), width, 1);
    for (size_t plane = 0; plane < width; ++plane) planes[plane][i] = one[plane];
  }
}

void join_planes(std::array<const uint8_t*, kMaxPlanes> planes, size_t count, Element element,
                 uint8_t* elements) {
  const size_t width = element.width;
  size_t i = 0;
  for (; (width == 2 || width == 4) && i + kLanes <= count; i += kLanes) {
    Wide low = hn::LoadU(kWide, planes[width - 2] + i);
    Wide high = hn::LoadU(kWide, planes[width - 1] + i);
    if (element.is_float) rotate_right(low, high);
    if (width == 2) {
      hn::StoreInterleaved2(low, high, kWide, elements + 2 * i);
    } else {
      hn::StoreInterleaved4(hn::LoadU(kWide, planes[0] + i), hn::LoadU(kWide, planes[1] + i), low,
                            high, kWide, elements + 4 * i);
    }
  }
  for (; i < count; ++i) {
    for (size_t plane = 0; plane < width; ++plane) elements[width * i + plane] = planes[plane][i];
    if (element.is_float) rotate_top(elements + width * i, width, -1);
  }
}

void translate(const uint8_t* in, size_t count, const std::array<uint8_t, 256>& table,
               uint8_t usual, uint8_t* out) {
  Wide rows[16];
  Wide row_starts[16];
  size_t used = 0;
  for (size_t start = 0; start < table.size(); start += 16) {
    if (std::count(&table[start], &table[start] + 16, usual) == 16) continue;
    rows[used] = hn::LoadDup128(kWide, &table[start]);
    row_starts[used++] = hn::Set(kWide, static_cast<uint8_t>(start));
  }
  constexpr size_t kAtOnce = 4;
  size_t i = 0;
  for (; i + kAtOnce * kLanes <= count; i += kAtOnce * kLanes) {
    Wide column[kAtOnce];
    Wide row_start[kAtOnce];
    Wide result[kAtOnce];
    for (size_t k = 0; k < kAtOnce; ++k) {
      const Wide values = hn::LoadU(kWide, in + i + k * kLanes);
      column[k] = hn::And(values, hn::Set(kWide, 15));
      row_start[k] = hn::Xor(values, column[k]);
      result[k] = hn::Set(kWide, usual);
    }
    for (size_t row = 0; row < used; ++row) {
      for (size_t k = 0; k < kAtOnce; ++k) {
        result[k] = hn::IfThenElse(hn::Eq(row_start[k], row_starts[row]),
                                   hn::TableLookupBytes(rows[row], column[k]), result[k]);
      }
    }
    for (size_t k = 0; k < kAtOnce; ++k) hn::StoreU(result[k], kWide, out + i + k * kLanes);
  }
  for (; i < count; ++i) out[i] = table[in[i]];
}

void mark_at_least(const uint8_t* values, size_t count, uint8_t least, uint8_t* bits) {
  const Wide below = hn::Set(kWide, static_cast<uint8_t>(least - 1));
  for (size_t i = 0; i < count; i += kLanes) {
    hn::StoreMaskBits(kWide, hn::Gt(hn::LoadU(kWide, values + i), below), bits + i / 8);
  }
  if (count % 8 != 0) bits[count / 8] &= static_cast<uint8_t>((1U << (count % 8)) - 1);
}

size_t count_ones(const uint8_t* bits, size_t count) {
  const auto word_at = [bits](size_t index) {
    std::uint64_t word = 0;
    std::memcpy(&word, bits + index * sizeof(word), sizeof(word));
    return word;
  };
  size_t ones = std::popcount(word_at(count / 64) & ((std::uint64_t{1} << count % 64) - 1));
#pragma GCC unroll 4
  for (size_t i = 0; i < count / 64; ++i) ones += std::popcount(word_at(i));
  return ones;
}

#if HWY_TARGET == HWY_AVX3_DL  // It has instructions for what other targets need tables for.

void partition(uint8_t* values, size_t count, const uint8_t* bits, uint8_t* ones) {
  uint8_t* zeros = values;
  for (size_t i = 0; i < count; i += kLanes) {
    const Wide some = hn::LoadU(kWide, values + i);
    const auto is_one = hn::LoadMaskBits(kWide, bits + i / 8);
    hn::StoreU(hn::Compress(some, hn::Not(is_one)), kWide, zeros);
    hn::StoreU(hn::Compress(some, is_one), kWide, ones);
    ones += hn::CountTrue(kWide, is_one);
    zeros += kLanes - hn::CountTrue(kWide, is_one);
  }
}

// Puts the first lanes of `values` in the lanes `places` of `others`. Highway 1.0.3 lacks this.
HWY_INLINE Wide expand(Wide values, hn::Mask<decltype(kWide)> places, Wide others) {
  return {_mm512_mask_expand_epi8(others.raw, places.raw, values.raw)};
}

void merge(const uint8_t* zeros, const uint8_t* ones, const uint8_t* bits, size_t count,
           uint8_t* out) {
  for (size_t i = 0; i < count; i += kLanes) {
    const auto is_one = hn::LoadMaskBits(kWide, bits + i / 8);
    const Wide of_zeros = hn::LoadU(kWide, zeros);
    const Wide spread = expand(of_zeros, hn::Not(is_one), of_zeros);
    hn::StoreU(expand(hn::LoadU(kWide, ones), is_one, spread), kWide, out + i);
    ones += hn::CountTrue(kWide, is_one);
    zeros += kLanes - hn::CountTrue(kWide, is_one);
  }
}

#else

constexpr hn::Full128<uint8_t> kSixteen;
constexpr hn::Full64<uint8_t> kEight;

void partition(uint8_t* values, size_t count, const uint8_t* bits, uint8_t* ones) {
  uint8_t* zeros = values;
  for (const uint8_t* end = values + count; values < end; values += 16) {
    const auto sixteen = hn::LoadU(kSixteen, values);
    for (const Shuffles& shuffles : kPartitionShuffles) {
      const size_t mask = *bits++;
      const auto sorted = hn::TableLookupBytes(sixteen, hn::Load(kSixteen, shuffles[mask].data()));
      hn::StoreU(hn::LowerHalf(kEight, sorted), kEight, zeros);
      hn::StoreU(hn::UpperHalf(kEight, sorted), kEight, ones);
      ones += hwy::PopCount(mask);
      zeros += 8 - hwy::PopCount(mask);
    }
  }
}

void merge(const uint8_t* zeros, const uint8_t* ones, const uint8_t* bits, size_t count,
           uint8_t* out) {
  size_t taken = 0;  // How many of the `ones` have been merged.
  for (size_t i = 0; i < count; i += 64) {
#pragma GCC unroll 4
    for (size_t at = 0; at < 64; at += 16) {
      const uint8_t* two = bits + i / 8 + at / 8;
      const auto places = hn::Add(hn::Load(kSixteen, kMergeShuffles[0][two[0]].data()),
                                  hn::Load(kSixteen, kMergeShuffles[1][two[1]].data()));
      std::uint16_t mask = 0;
      std::memcpy(&mask, two, sizeof(mask));
      const auto of_ones = hn::TableLookupBytesOr0(hn::LoadU(kSixteen, ones + taken), places);
      const auto of_zeros =
          hn::TableLookupBytesOr0(hn::LoadU(kSixteen, zeros + i + at - taken), hn::Not(places));
      hn::StoreU(hn::Or(of_ones, of_zeros), kSixteen, out + i + at);
      taken += std::popcount(std::uint32_t{mask});
    }
  }
}

#endif

// The next two functions go through the columns backwards. Whatever a vector writes past the end of
// a row is then overwritten by a later store.
template <size_t kWidth>
void pack_rows_of(const uint8_t* values, size_t columns, uint8_t base, uint8_t* rows) {
  for (size_t at = (columns + kLanes - 1) / kLanes * kLanes; at > 0;) {
    at -= kLanes;
    Wide packed[kWidth];
    for (Wide& row : packed) row = hn::Zero(kWide);
#pragma GCC unroll 8
    for (size_t field = 0; field < 8; ++field) {
      const Wide value =
          hn::Sub(hn::LoadU(kWide, values + field * columns + at), hn::Set(kWide, base));
      const size_t row = field * kWidth / 8;
      const auto shift = static_cast<int>(field * kWidth % 8);
      packed[row] = hn::Or(packed[row], hn::ShiftLeftSame(value, shift));
      if (shift + kWidth > 8)
        packed[row + 1] = hn::Or(packed[row + 1], hn::ShiftRightSame(value, 8 - shift));
    }
    for (size_t row = 0; row < kWidth; ++row)
      hn::StoreU(packed[row], kWide, rows + row * columns + at);
  }
}

template <size_t kWidth>
void unpack_rows_of(const uint8_t* rows, size_t columns, const uint8_t* symbols, uint8_t* out) {
  const Wide table = hn::LoadDup128(kWide, symbols);
  for (size_t at = (columns + kLanes - 1) / kLanes * kLanes; at > 0;) {
    at -= kLanes;
    Wide packed[kWidth];
    for (size_t row = 0; row < kWidth; ++row)
      packed[row] = hn::LoadU(kWide, rows + row * columns + at);
#pragma GCC unroll 8
    for (size_t field = 0; field < 8; ++field) {
      const size_t row = field * kWidth / 8;
      const auto shift = static_cast<int>(field * kWidth % 8);
      Wide value = hn::ShiftRightSame(packed[row], shift);
      if (shift + kWidth > 8) value = hn::Or(value, hn::ShiftLeftSame(packed[row + 1], 8 - shift));
      value = hn::And(value, hn::Set(kWide, (1U << kWidth) - 1));
      hn::StoreU(hn::TableLookupBytes(table, value), kWide, out + field * columns + at);
    }
  }
}

void pack_rows(const uint8_t* values, size_t columns, uint8_t base, unsigned width, uint8_t* rows) {
  constexpr std::array kByWidth{pack_rows_of<1>, pack_rows_of<2>, pack_rows_of<3>, pack_rows_of<4>};
  kByWidth[width - 1](values, columns, base, rows);
}

void unpack_rows(const uint8_t* rows, size_t columns, unsigned width, const uint8_t* symbols,
                 uint8_t* out) {
  constexpr std::array kByWidth{unpack_rows_of<1>, unpack_rows_of<2>, unpack_rows_of<3>,
                                unpack_rows_of<4>};
  kByWidth[width - 1](rows, columns, symbols, out);
}

[[maybe_unused]] constexpr Kernels kKernels{HWY_TARGET,    split_planes, join_planes, translate,
                                            mark_at_least, count_ones,   partition,   merge,
                                            pack_rows,     unpack_rows};

}  // namespace
}  // namespace stage::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stage {

std::vector<const Kernels*> usable_kernels() {
  std::vector<const Kernels*> usable{&HWY_STATIC_DISPATCH(kKernels)};
#if HWY_ARCH_X86
#define STAGE_HAS(feature) (__builtin_cpu_supports(feature) != 0)
  const bool sse4 = STAGE_HAS("sse4.2") && STAGE_HAS("pclmul") && STAGE_HAS("aes");
  const bool avx2 =
      sse4 && STAGE_HAS("avx2") && STAGE_HAS("bmi") && STAGE_HAS("bmi2") && STAGE_HAS("fma");
  const bool avx3 = avx2 && STAGE_HAS("avx512f") && STAGE_HAS("avx512vl") &&
                    STAGE_HAS("avx512dq") && STAGE_HAS("avx512bw");
  const bool avx3_dl = avx3 && STAGE_HAS("avx512vbmi") && STAGE_HAS("avx512vbmi2") &&
                       STAGE_HAS("avx512vnni") && STAGE_HAS("avx512bitalg") &&
                       STAGE_HAS("avx512vpopcntdq") && STAGE_HAS("vpclmulqdq") && STAGE_HAS("gfni");
#undef STAGE_HAS
  // HWY_CHOOSE gives null for a target that was not compiled.
  const auto prefer = [&](bool is_supported, const Kernels* wider) {
    if (is_supported && wider != nullptr && wider != usable.back())
      usable.insert(usable.begin(), wider);
  };
  prefer(sse4, HWY_CHOOSE_SSE4(kKernels));
  prefer(avx2, HWY_CHOOSE_AVX2(kKernels));
  prefer(avx3, HWY_CHOOSE_AVX3(kKernels));
  prefer(avx3_dl, HWY_CHOOSE_AVX3_DL(kKernels));
#endif
  return usable;
}

const Kernels*& kernels() {
  static const Kernels* chosen = usable_kernels().front();
  return chosen;
}

}  // namespace stage
#endif
