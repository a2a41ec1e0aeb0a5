#pragma once

#include <cstdint>
#include <string>
#include <string_view>

// Writes the headers of a POSIX tar archive. A library will not do here: a shard is written in
// parallel pieces and made again for a repair, so a header's bytes must never change.
namespace stage {

inline constexpr std::uint64_t kTarBlock = 512;
inline constexpr std::uint64_t kTarEndBytes = 2 * kTarBlock;  // The zeros that end an archive.

struct TarMember {
  enum Type : char { kFile = '0', kLink = '2', kFolder = '5' };

  Type type = kFile;
  std::string_view path;  // A folder's path gets its closing slash here.
  std::string_view target;
  std::uint64_t size = 0;  // Less than 8 GiB.
  std::uint32_t mode = 0;
  std::int64_t mtime_seconds = 0;
};

constexpr std::uint64_t in_whole_tar_blocks(std::uint64_t bytes) {
  return (bytes + kTarBlock - 1) / kTarBlock * kTarBlock;
}

// The blocks that come before the member's data: a ustar header, after a pax header if the path or
// the target is too long for that.
std::string tar_header(const TarMember& member);
std::uint64_t tar_header_bytes(const TarMember& member);

}  // namespace stage
