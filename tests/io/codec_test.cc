#include <gmock/gmock.h>
#include <hwy/targets.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <random>

#include "io/codec/byte_statistics.h"
#include "io/codec/kernels.h"
#include "io/codec/tensor_coder.h"
#include "support/plain_codec.h"

namespace stage {
namespace {

using ::testing::ElementsAre;
using Data = std::vector<std::uint8_t>;
using Random = std::mt19937_64;

constexpr Element kBf16{2, true};
constexpr Element kFp32{4, true};
constexpr std::size_t kMiB = 1 << 20;

struct Kind {
  const char* name;
  Element element;
  std::uint64_t (*draw)(Random&);
  double share;  // Of its size that it must not exceed when packed.
};

float weight(Random& random) { return std::normal_distribution<float>(0, 0.02F)(random); }
std::uint64_t bits_of(float value) { return std::bit_cast<std::uint32_t>(value); }

// Cuts off what a float with so few bits cannot hold.
std::uint64_t narrowed(float value, int exponent_bits, int mantissa_bits) {
  const int least = 2 - (1 << (exponent_bits - 1));
  const int exponent = std::max(std::ilogb(value), least);
  const auto units =
      static_cast<std::uint64_t>(std::ldexp(std::abs(value), mantissa_bits - exponent));
  return (bits_of(value) >> 31 << (exponent_bits + mantissa_bits)) +
         (static_cast<std::uint64_t>(exponent - least) << mantissa_bits) + units;
}

std::uint64_t special_value(Random& random) {
  constexpr std::array<std::uint32_t, 6> kSpecial{0x7FC00000, 0xFFFFFFFF, 0x7F800001,
                                                  0xFF800000, 0x80000000, 1};
  return random() % 50 == 0 ? kSpecial[random() % kSpecial.size()] : bits_of(weight(random));
}

// The shares of bf16, fp32 and fp16 are those of ZipNN on such values, plus 0.1 points.
const std::array kKinds{
    Kind{"bf16", kBf16, [](Random& r) { return bits_of(weight(r)) >> 16; }, 0.6633},
    Kind{"fp32", kFp32, [](Random& r) { return bits_of(weight(r)); }, 0.8323},
    Kind{"fp16", kBf16, [](Random& r) { return narrowed(weight(r), 5, 10); }, 0.8444},
    Kind{"fp8", {1, true}, [](Random& r) { return narrowed(2000 * weight(r), 4, 3); }, 0.83},
    Kind{"widened bf16", kFp32, [](Random& r) { return bits_of(weight(r)) >> 16 << 16; }, 0.333},
    Kind{"widened fp16", kFp32, [](Random& r) { return bits_of(weight(r)) >> 13 << 13; }, 0.43},
    Kind{"second moment", kFp32, [](Random& r) { return bits_of(std::pow(weight(r), 2.0F)); },
         0.84},
    Kind{"fp64",
         {8, true},
         [](Random& r) {
           return std::bit_cast<std::uint64_t>(std::normal_distribution<double>()(r));
         },
         0.885},
    Kind{"NaNs", kFp32, special_value, 0.84},
    Kind{"tokens", {8, false}, [](Random& r) { return r() % 50257; }, 0.251},
    Kind{"int8",
         {1, false},
         [](Random& r) { return static_cast<std::uint64_t>(std::lround(weight(r) * 1000)); },
         0.81},
    Kind{"mask", {1, false}, [](Random& r) { return r() % 2; }, 0.2},
    Kind{"zeros", kFp32, [](Random&) { return std::uint64_t{0}; }, 0.0002},
    Kind{"noise", {1, false}, [](Random& r) { return r(); }, 1.0001},
};

void append(Data& data, const Kind& kind, std::size_t count, Random& random) {
  for (; count > 0; --count) {
    const std::uint64_t value = kind.draw(random);
    for (std::size_t i = 0; i < kind.element.width; ++i)
      data.push_back(static_cast<std::uint8_t>(value >> 8 * i));
  }
}

Data array_of(const Kind& kind, std::size_t bytes, std::size_t lead = 0) {
  Random random(bytes);
  Data data(lead, 'x');
  append(data, kind, bytes / kind.element.width, random);
  return data;
}

Data text_of(std::size_t lines) {
  std::string text;
  for (std::size_t i = 0; i < lines; ++i)
    text += R"(  {"step": )" + std::to_string(i) + R"(, "loss": 1.)" + std::to_string(i * i % 97) +
            "},\n";
  return {text.begin(), text.end()};
}

// Tensors of any kind and length, at any alignment, with a map that is right, wrong or absent.
struct Mixture {
  explicit Mixture(std::uint64_t seed) {
    Random random(seed);
    for (std::size_t tensors = random() % 6; tensors > 0; --tensors) {
      const Data gap = text_of(random() % 3 == 0 ? random() % 100 : 0);
      data.insert(data.end(), gap.begin(), gap.end());
      const Kind& kind = kKinds[random() % kKinds.size()];
      const std::size_t start = data.size();
      const std::size_t count = random() % (std::size_t{1} << random() % 17);
      append(data, kind, random() % 8 == 0 ? 32767 + random() % 3 : count, random);
      const Element claimed =
          random() % 4 == 0 ? kKinds[random() % kKinds.size()].element : kind.element;
      if (random() % 3 != 0) tensors_listed.push_back({start, data.size() - start, claimed});
    }
  }

  Data data;
  TensorMap tensors_listed;
};

// The buffers have their exact sizes, so that a sanitizer sees any overrun.
Data pack(const Data& data, const TensorMap& tensors = {}, std::uint64_t offset = 0) {
  static TensorCoder coder;
  Data room(TensorCoder::frame_limit(data.size()));
  const std::size_t size = coder.encode(data, offset, tensors, room);
  EXPECT_LE(size, room.size());
  return {room.data(), room.data() + size};
}

std::optional<Data> unpack(const Data& frame, std::size_t size) {
  static TensorCoder coder;
  Data data(size);
  try {
    coder.decode(frame, data);
  } catch (const BadFrame&) {
    return std::nullopt;
  }
  return data;
}

double share(const Data& data, const TensorMap& tensors = {}) {
  const Data frame = pack(data, tensors);
  EXPECT_TRUE(unpack(frame, data.size()) == data);
  return static_cast<double>(frame.size()) / static_cast<double>(data.size());
}

class Target : public testing::TestWithParam<const Kernels*> {
 protected:
  void SetUp() override { kernels() = GetParam(); }
  void TearDown() override { kernels() = usable_kernels().front(); }
};

INSTANTIATE_TEST_SUITE_P(Codec, Target, testing::ValuesIn(usable_kernels()),
                         [](const auto& one) { return hwy::TargetName(one.param->target); });

TEST(Codec, UsesTheWidestVectorsOfThisCpu) {
  // Highway gives the wider of two targets the lower number.
  EXPECT_TRUE(std::ranges::is_sorted(usable_kernels(), {}, &Kernels::target));
  EXPECT_EQ(kernels(), usable_kernels().front());
#if HWY_ARCH_X86
  if (__builtin_cpu_supports("avx2") != 0) {
    EXPECT_LE(kernels()->target, HWY_AVX2);
  }
#endif
}

TEST_P(Target, PacksAnyMixtureAsTheFormatIsDefined) {
  FrameTraits traits;
  for (std::uint64_t seed = 0; seed < 400; ++seed) {
    const Mixture mixture(seed);
    const Data frame = pack(mixture.data, mixture.tensors_listed);
    ASSERT_TRUE(open_frame_plainly(frame, mixture.data.size(), &traits) == mixture.data) << seed;
    ASSERT_TRUE(unpack(frame, mixture.data.size()) == mixture.data) << seed;
  }
  EXPECT_THAT(traits.shapes, ElementsAre(1, 2, 4, 8, 130, 132, 136));
  EXPECT_THAT(traits.codecs, ElementsAre(0, 1, 2, 3));
  EXPECT_THAT(traits.node_kinds, ElementsAre(0, 1, 2, 3, 4, 8, 255));
}

TEST_P(Target, PacksToTheSameBytesAsAnyOther) {
  for (std::uint64_t seed = 0; seed < 100; ++seed) {
    const Mixture mixture(seed);
    kernels() = usable_kernels().front();
    const Data by_the_best = pack(mixture.data, mixture.tensors_listed);
    kernels() = GetParam();
    ASSERT_TRUE(pack(mixture.data, mixture.tensors_listed) == by_the_best) << seed;
  }
}

TEST_P(Target, TakesEveryLengthAroundAVector) {
  for (const Kind& kind : {kKinds[0], kKinds[1], kKinds[3]}) {
    const Data all = array_of(kind, 9000);
    for (std::size_t size = 8192; size < 8192 + 260; ++size) {
      const Data data(all.data(), all.data() + size);
      const Data frame = pack(data, {{0, size, kind.element}});
      ASSERT_TRUE(open_frame_plainly(frame, size) == data) << kind.name << size;
      ASSERT_TRUE(unpack(frame, size) == data) << kind.name << size;
    }
  }
}

// No hash is checked at this level, so the decoder meets the damage itself.
TEST_P(Target, AgreesWithTheDefinitionOnDamagedFrames) {
  Random random(GetParam()->target);
  std::array<int, 2> by_verdict{};
  for (int trial = 0; trial < 3000; ++trial) {
    const Kind& kind = kKinds[trial % kKinds.size()];
    const Data data = array_of(kind, 600 + 8 * (random() % 100));
    Data frame = pack(data);
    for (std::size_t changes = 1 + random() % 3; changes > 0; --changes) {
      const std::size_t at = random() % 2 == 0 ? random() % 24 : random();
      frame[at % frame.size()] =
          static_cast<std::uint8_t>(random() % 2 == 0 ? random() : random() % 9);
    }
    if (random() % 10 == 0) frame.resize(random() % (2 * frame.size()));
    const std::optional<Data> expected = open_frame_plainly(frame, data.size());
    ASSERT_TRUE(unpack(frame, data.size()) == expected) << trial;
    ++by_verdict[expected ? 1 : 0];
  }
  EXPECT_THAT(by_verdict, testing::Each(testing::Gt(300)));
}

TEST(Codec, ShrinksEachKindOfNumber) {
  for (const Kind& kind : kKinds) {
    const Data data = array_of(kind, 2 * kMiB);
    EXPECT_LE(share(data, {{0, data.size(), kind.element}}), kind.share) << kind.name;
  }
}

TEST(Codec, FindsNumbersThatNoHeaderListsAtAnyAlignment) {
  for (const Kind& kind : kKinds) {
    const Data aligned = array_of(kind, kMiB);
    const double listed = share(aligned, {{0, aligned.size(), kind.element}});
    for (const std::size_t lead : {0, 1, 2, 3, 5})
      EXPECT_LE(share(array_of(kind, kMiB, lead)), listed + 0.002)
          << kind.name << " after " << lead;
  }
}

TEST(Codec, APieceMayBeginAndEndInsideANumber) {
  const Data file = array_of(kKinds[1], 2 * kMiB, 3);
  const TensorMap tensors{{3, 2 * kMiB, kFp32}};
  for (std::size_t offset = kMiB; offset < kMiB + 4; ++offset) {
    const Data piece(&file[offset], &file[offset + kMiB - 2]);
    const Data frame = pack(piece, tensors, offset);
    EXPECT_TRUE(unpack(frame, piece.size()) == piece);
    EXPECT_LT(static_cast<double>(frame.size()), kKinds[1].share * kMiB);
  }
}

TEST(Codec, TextAndRepeatsGoToZstd) {
  EXPECT_LT(share(text_of(20'000)), 0.1);
  Data counting(kMiB);
  for (std::size_t i = 0; i < counting.size(); ++i)
    counting[i] = static_cast<std::uint8_t>(i % 251);
  EXPECT_LT(share(counting), 0.01);
}

TEST(Codec, RowsOfZerosAmongNumbersTakeNearlyNothing) {
  Data data = array_of(kKinds[1], kMiB);
  for (std::size_t row = 0; row < data.size(); row += 8192) std::memset(&data[row], 0, 4096);
  EXPECT_LT(share(data, {{0, data.size(), kFp32}}), 0.44);
  EXPECT_LT(share(data), 0.44);
}

TEST(Codec, ASampleThatMisleadsCostsOnlySize) {
  // Noise, but for two values in just those stretches that a sample sees.
  Data data = array_of(kKinds.back(), 384 << 10);
  const auto seen = [&] {
    return std::pair(ByteSample(data, 1 << 10).counts, ByteSample(data, 32 << 10).counts);
  };
  Data marked(data.size(), 0);
  std::swap(data, marked);
  const auto blank = seen();
  for (std::size_t at = 0; at < data.size(); at += 32) {
    data[at] = 1;
    const bool is_seen = seen() != blank;
    data[at] = 0;
    for (std::size_t i = at; is_seen && i < at + 32; ++i) marked[i] &= 1;
  }
  EXPECT_THAT(share(marked, {{0, marked.size(), {1, false}}}),
              testing::AllOf(testing::Gt(0.9), testing::Le(1.0001)));
}

TEST(Codec, NoMapMakesAFrameOutgrowItsLimit) {
  const Data noise = array_of(kKinds.back(), kMiB);
  for (const std::size_t size : {1, 100, 8193, 8199}) {
    TensorMap tensors;
    for (std::size_t at = 1; at + size < noise.size(); at += size + 1)
      tensors.push_back({at, size, {8, true}});
    EXPECT_LT(share(noise, tensors), 1.016);
  }
}

TEST(Codec, ADeepTreeIsRefusedBeforeItCostsMemory) {
  const Data headers{1, 0, 0, 1, 3, 0, 0, 1};
  Data frame(headers.size() + 65536, 255);
  std::ranges::copy(headers, frame.begin());
  EXPECT_EQ(unpack(frame, 65536), std::nullopt);
}

}  // namespace
}  // namespace stage
