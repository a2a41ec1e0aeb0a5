#include <algorithm>
#include <optional>

#include "core/base/whole_number.h"
#include "core/formats/file_checks.h"
#include "core/formats/reading.h"

namespace stage {
namespace {

constexpr std::size_t kMaxTarHeaders = 1 << 20;
// A file that is cut inside a member's zeros looks closed too, so a few headers are read anyway.
constexpr std::size_t kHeadersOfClosedTar = 4;
constexpr std::size_t kBlockBytes = 512;
constexpr std::size_t kEndMarkBytes = 2 * kBlockBytes;

bool is_all_zeros(std::string_view bytes) { return bytes.find_first_not_of('\0') == bytes.npos; }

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

}  // namespace

ContainerCheck check_tar(const Prefetched& file) {
  return check_with([&] {
    if (file.size() < kBlockBytes) {
      const bool has_magic = file.size() > 257 && file.part().substr(257).starts_with("ustar");
      throw has_magic ? damaged_container("is cut short") : unknown_container(kUncheckedFormat);
    }
    tar_content_bytes(file.part().substr(0, kBlockBytes));
    const bool looks_closed =
        file.size() > kEndMarkBytes && file.size() % kBlockBytes == 0 &&
        is_all_zeros(read_exactly(file, file.size() - kEndMarkBytes, kEndMarkBytes));
    Stream input(file, "is cut short inside a member");
    for (std::size_t count = 0; count < kMaxTarHeaders; ++count) {
      if (looks_closed && count == kHeadersOfClosedTar) return;
      if (input.left() < kBlockBytes && is_all_zeros(input.take(input.left())))
        throw unknown_container(kNoEndMark);
      const std::string_view header = input.take(kBlockBytes);
      if (is_all_zeros(header)) return;
      const std::uint64_t size = tar_content_bytes(header);
      input.skip(size);
      input.skip(std::min(-size % kBlockBytes, input.left()));
    }
    throw past_bound("members", kMaxTarHeaders);
  });
}

}  // namespace stage
