#include "core/export/convert.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

// The loops here have no branches, so that the compiler can use vector instructions.
namespace stage {
namespace {

static_assert(std::endian::native == std::endian::little);

using FloatBits = std::uint32_t;
constexpr FloatBits kMagnitude = 0x7fffffff;
constexpr FloatBits kInfinity = 0x7f800000;
constexpr FloatBits kHalfBias = 112 << 23;  // The difference between the exponents of F32 and F16.
constexpr std::size_t kElementsAtOnce = 1024;

FloatBits bits_of(float value) { return std::bit_cast<FloatBits>(value); }
FloatBits choose(bool condition, FloatBits yes, FloatBits no) {
  const FloatBits mask = 0 - static_cast<FloatBits>(condition);
  return (yes & mask) | (no & ~mask);
}

FloatBits from_half(FloatBits half) {
  const FloatBits rest = half & 0x7fff;
  const FloatBits tiny = bits_of(static_cast<float>(static_cast<int>(rest)) * 0x1p-24F);
  const FloatBits wide = choose(rest >= 0x7c00, rest << 13 | kInfinity, (rest << 13) + kHalfBias);
  return (half & 0x8000) << 16 | choose(rest < 0x400, tiny, wide);
}

// Shifted into an F16, this type's value is 256 times too small. It has no infinity.
FloatBits from_e4m3(FloatBits byte) {
  const auto small = std::bit_cast<float>(from_half((byte & 0x80) << 8 | (byte & 0x7f) << 7));
  return choose((byte & 0x7f) == 0x7f, 0x7fc00000, bits_of(small * 256));
}

FloatBits to_half(FloatBits bits) {
  const FloatBits rest = bits & kMagnitude;
  // Adding 0.5 has the hardware round a tiny value at the last bit of an F16.
  const FloatBits tiny = bits_of(std::bit_cast<float>(rest) + 0.5F) - bits_of(0.5F);
  const FloatBits normal = (rest - kHalfBias + 0xfff + (rest >> 13 & 1)) >> 13;
  const FloatBits finite = choose(rest < bits_of(0x1p-14F), tiny, normal);
  const FloatBits beyond = choose(rest > kInfinity, 0x7e00, 0x7c00);
  return (bits >> 16 & 0x8000) | choose(rest >= bits_of(65520), beyond, finite);
}

FloatBits to_bfloat(FloatBits bits) {
  return choose((bits & kMagnitude) > kInfinity, 0x7fc0, (bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

template <typename In, typename Out, typename Convert>
void convert_each(const void* in, std::size_t stride, void* out, std::size_t count,
                  const Convert& convert) {
  const auto loop = [&](std::size_t step) {
    for (std::size_t i = 0; i < count; ++i) {
      In value;
      std::memcpy(&value, static_cast<const std::byte*>(in) + i * step * sizeof value,
                  sizeof value);
      const auto result = static_cast<Out>(convert(value));
      std::memcpy(static_cast<std::byte*>(out) + i * sizeof result, &result, sizeof result);
    }
  };
  stride == 1 ? loop(1) : loop(stride);
}

void copy_elements(std::size_t bytes, const void* in, std::size_t stride, void* out,
                   std::size_t count) {
  const auto same = [](auto value) { return value; };
  if (stride == 1) return static_cast<void>(std::memcpy(out, in, count * bytes));
  if (bytes == 1) convert_each<std::uint8_t, std::uint8_t>(in, stride, out, count, same);
  if (bytes == 2) convert_each<std::uint16_t, std::uint16_t>(in, stride, out, count, same);
  if (bytes == 4) convert_each<std::uint32_t, std::uint32_t>(in, stride, out, count, same);
  if (bytes == 8) convert_each<std::uint64_t, std::uint64_t>(in, stride, out, count, same);
}

bool widen(const Dtype& from, const void* in, std::size_t stride, FloatBits* out,
           std::size_t count) {
  bool fits = true;
  if (from.bytes == 4) {
    copy_elements(4, in, stride, out, count);
  } else if (from.bytes == 8) {
    convert_each<double, FloatBits>(in, stride, out, count, [&](double value) {
      const FloatBits bits = bits_of(static_cast<float>(value));
      fits = fits && ((bits & kMagnitude) != kInfinity || value == std::bit_cast<float>(bits));
      return bits;
    });
  } else if (from.name == "BF16") {
    convert_each<std::uint16_t, FloatBits>(in, stride, out, count,
                                           [](FloatBits bits) { return bits << 16; });
  } else if (from.name == "F16") {
    convert_each<std::uint16_t, FloatBits>(in, stride, out, count,
                                           [](FloatBits bits) { return from_half(bits); });
  } else {
    const bool is_e5m2 = from.name == "F8_E5M2";
    convert_each<std::uint8_t, FloatBits>(in, stride, out, count, [&](FloatBits byte) {
      return is_e5m2 ? from_half(byte << 8) : from_e4m3(byte);
    });
  }
  return fits;
}

// `first_too_large` is the least magnitude that `round` makes infinite.
template <typename Round>
bool narrow(const FloatBits* in, void* out, std::size_t count, FloatBits first_too_large,
            const Round& round) {
  FloatBits overflows = 0;
  for (std::size_t i = 0; i < count; ++i)
    overflows |= choose((in[i] & kMagnitude) - first_too_large < kInfinity - first_too_large, 1, 0);
  convert_each<FloatBits, std::uint16_t>(in, 1, out, count, round);
  return overflows == 0;
}

}  // namespace

bool convert_elements(const Dtype& from, const std::byte* in, std::size_t stride, const Dtype& to,
                      std::byte* out, std::size_t count) {
  if (&from == &to) {
    copy_elements(to.bytes, in, stride, out, count);
    return true;
  }
  bool fits = true;
  std::array<FloatBits, kElementsAtOnce> wide;  // NOLINT(*-member-init): it is filled before use.
  for (std::size_t done = 0; done < count; done += wide.size()) {
    const std::size_t some = std::min(wide.size(), count - done);
    std::byte* const place = out + done * to.bytes;
    fits &= widen(from, in + done * stride * from.bytes, stride, wide.data(), some);
    if (to.bytes == 4) {
      copy_elements(4, wide.data(), 1, place, some);
    } else if (to.name == "F16") {
      fits &= narrow(wide.data(), place, some, bits_of(65520), [](auto x) { return to_half(x); });
    } else {
      fits &= narrow(wide.data(), place, some, 0x7f7f8000, [](auto x) { return to_bfloat(x); });
    }
  }
  return fits;
}

}  // namespace stage
