#include "core/formats/zarr.h"

#include <array>

#include "core/formats/reading.h"

namespace stage {
namespace {

constexpr std::string_view kZstdMagic = "\x28\xb5\x2f\xfd";
constexpr std::uint64_t kMaxZstdBlocks = 4 << 20;
constexpr std::uint64_t kRepeatedByteBlock = 1;

void skip_zstd_frame(Stream& input, std::uint64_t& blocks) {
  constexpr std::array<std::uint64_t, 4> kDictionaryBytes = {0, 1, 2, 4};
  input.skip(kZstdMagic.size());
  const std::uint64_t flags = input.number(1);
  const bool is_single_segment = (flags & 0x20) != 0;
  const bool has_checksum = (flags & 4) != 0;
  const std::uint64_t size_bytes = flags >> 6 != 0 || is_single_segment ? 1 << (flags >> 6) : 0;
  input.skip((is_single_segment ? 0 : 1) + kDictionaryBytes[flags & 3] + size_bytes);
  for (bool is_last = false; !is_last;) {
    if (++blocks > kMaxZstdBlocks) throw past_bound("blocks", kMaxZstdBlocks);
    const std::uint64_t header = input.number(3);
    // No writer makes an empty block before the last, but a crash leaves zeros.
    if (header == 0) input.fail();
    is_last = (header & 1) != 0;
    input.skip((header >> 1 & 3) == kRepeatedByteBlock ? 1 : header >> 3);
  }
  if (has_checksum) input.skip(4);
}

}  // namespace

ContainerCheck check_zarr_chunk(const Bytes& bytes) {
  return check_with([&] {
    Stream input(bytes, "is cut short inside a zstd frame");
    require_content(input.ahead());
    std::uint64_t blocks = 0;
    while (input.left() > 0) {
      if (!input.ahead(kZstdMagic.size()).starts_with(kZstdMagic)) {
        throw unknown_container(kUncheckedFormat);
      }
      skip_zstd_frame(input, blocks);
    }
  });
}

}  // namespace stage
