#include <algorithm>
#include <bit>
#include <optional>

#include "core/base/whole_number.h"
#include "core/formats/file_checks.h"
#include "core/formats/reading.h"
#include "core/formats/tar_header.h"

namespace stage {
namespace {

constexpr std::size_t kMaxTarHeaders = 1 << 20;
// A file that is cut inside a member's zeros looks closed too, so a few headers are read anyway.
constexpr std::size_t kHeadersOfClosedTar = 4;
// The end mark, with the zeros that fill a record of the usual 20 blocks.
constexpr std::uint64_t kLongestEndBytes = kTarEndBytes + 20 * kTarBlock;

// A number is octal text, or in GNU's form a byte of 0x80 and then big-endian bytes.
std::optional<std::uint64_t> tar_number(std::string_view field) {
  if (field.starts_with('\x80'))
    return little_endian(std::string(field.rbegin(), field.rbegin() + 8));
  field.remove_prefix(std::min(field.find_first_not_of(' '), field.size()));
  return whole_number(field.substr(0, field.find_first_of(std::string_view(" \0", 2))), 8);
}

// The length of the content that follows a header. Throws unless the block is a header whose
// content lies in this file as one run of bytes.
std::uint64_t tar_content_bytes(std::string_view header) {
  constexpr std::size_t kSumAt = 148;
  constexpr std::size_t kSumBytes = 8;
  std::uint64_t sum = 0;
  for (std::size_t i = 0; i < header.size(); ++i)
    sum += static_cast<unsigned char>(i >= kSumAt && i < kSumAt + kSumBytes ? ' ' : header[i]);
  const std::optional<std::uint64_t> size = tar_number(header.substr(124, 12));
  const char type = header[156];
  const bool is_sparse_or_continued = type == 'S' || type == 'M';
  if (tar_number(header.substr(kSumAt, kSumBytes)) != sum || !size || is_sparse_or_continued)
    throw unknown_container(kUncheckedFormat);
  // Links, devices and folders have no content, whatever size they state.
  return type >= '1' && type <= '6' ? 0 : *size;
}

// Whether a writer may have added these zeros after the last member, to fill its last record.
// Records of another size than the usual are taken to be a power of two.
bool is_tar_padding(std::uint64_t zeros, std::uint64_t file_size) {
  return zeros <= kLongestEndBytes || file_size % std::bit_ceil(zeros - kTarEndBytes) == 0;
}

}  // namespace

ContainerCheck check_tar(const Prefetched& file) {
  return check_with([&] {
    if (file.size() < kTarBlock) {
      const bool has_magic = file.size() > 257 && file.part().substr(257).starts_with("ustar");
      throw has_magic ? damaged_container("is cut short") : unknown_container(kUncheckedFormat);
    }
    if (is_all_zeros(file.part().substr(0, kTarBlock))) {
      if (file.size() > kLongestEndBytes) throw damaged_container(kBeginsWithZeros);
      return;
    }
    tar_content_bytes(file.part().substr(0, kTarBlock));
    const std::uint64_t tail_bytes = std::min(file.size(), kLongestEndBytes + kTarBlock);
    const std::string tail = read_exactly(file, file.size() - tail_bytes, tail_bytes);
    const bool ends_in_many_zeros = is_all_zeros(tail);
    const bool looks_closed = !ends_in_many_zeros && file.size() % kTarBlock == 0 &&
                              tail.find_last_not_of('\0') + kTarEndBytes < tail.size();
    Stream input(file, "is cut short inside one of its files");
    for (std::size_t count = 0; count < kMaxTarHeaders; ++count) {
      if (looks_closed && count == kHeadersOfClosedTar) return;
      const std::uint64_t left = input.left();
      if (left < kTarBlock)
        throw damaged_container("has no end mark: it is cut short, or was never closed");
      const std::string_view header = input.take(kTarBlock);
      if (is_all_zeros(header)) {
        if (!ends_in_many_zeros || is_tar_padding(left, file.size())) return;
        throw damaged_container("has zeros in place of its last files");
      }
      const std::uint64_t size = tar_content_bytes(header);
      input.skip(size);
      input.skip(std::min(-size % kTarBlock, input.left()));
    }
    throw past_bound("members", kMaxTarHeaders);
  });
}

}  // namespace stage
