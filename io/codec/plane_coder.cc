#include "io/codec/plane_coder.h"

#include <algorithm>
#include <cstring>

#include "io/codec/byte_statistics.h"
#include "io/codec/code_tree.h"

namespace stage {
namespace {

constexpr std::size_t kFewestBytesToCode = 64;
constexpr std::size_t kQuickSampleBytes = 1 << 10;
constexpr std::size_t kSampleBytes = 32 << 10;
constexpr std::size_t kTrialBytes = 8 << 10;
constexpr int kTextLevel = 3;
constexpr int kRunsLevel = 1;

// Returns the size that a coded plane must stay below. A smaller gain is not worth decoding.
constexpr std::size_t max_coded_size(std::size_t bytes) { return bytes - bytes / 64; }

}  // namespace

StoredPlane PlaneCoder::encode(ByteView plane, bool may_be_text) {
  StoredPlane best{Codec::kRaw, plane};
  if (std::memcmp(plane.data(), plane.data() + 1, plane.size() - 1) == 0)
    return {Codec::kConstant, plane.first(1)};
  if (plane.size() < kFewestBytesToCode) return best;
  if (ByteSample(plane, kQuickSampleBytes).is_noise() &&
      !(may_be_text && begins_with_repeats(plane)))
    return best;

  const ByteSample sample(plane, kSampleBytes);
  if (may_be_text || sample.has_runs())
    try_zstd(plane, may_be_text ? kTextLevel : kRunsLevel, best);
  const std::size_t limit = std::min(best.bytes.size(), max_coded_size(plane.size()));
  const CodeTree tree(sample);
  if (tree.bits_per_symbol() * static_cast<double>(plane.size()) < 8 * static_cast<double>(limit)) {
    if (const auto coded = huffman_.encode(plane, tree, limit)) best = {Codec::kHuffman, *coded};
  }
  return best;
}

void PlaneCoder::try_zstd(ByteView plane, int level, StoredPlane& best) {
  const ByteBuffer room(zstd_frame_.data(), max_coded_size(plane.size()));
  if (const auto size = zstd_.encode(plane, room, {level}))
    best = {Codec::kZstd, room.first(*size)};
}

bool PlaneCoder::begins_with_repeats(ByteView plane) {
  StoredPlane trial;
  try_zstd(plane.first(std::min(plane.size(), kTrialBytes)), kRunsLevel, trial);
  return trial.codec == Codec::kZstd;
}

const std::uint8_t* PlaneCoder::decode(StoredPlane stored, ByteBuffer room) {
  const std::size_t size = stored.bytes.size();
  if (size > room.size()) throw BadFrame{"has a plane that is too long"};
  if (stored.codec == Codec::kRaw && size == room.size()) return stored.bytes.data();
  if (stored.codec == Codec::kConstant && size == 1) {
    std::ranges::fill(room, stored.bytes[0]);
  } else if (stored.codec == Codec::kZstd) {
    zstd_.decode(stored.bytes, room);
  } else if (stored.codec == Codec::kHuffman) {
    huffman_.decode(stored.bytes, room);
  } else {
    throw BadFrame{"has a plane that no codec fits"};
  }
  return room.data();
}

}  // namespace stage
