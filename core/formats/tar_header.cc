#include "core/formats/tar_header.h"

#include <fmt/format.h>

#include <algorithm>

namespace stage {
namespace {

constexpr std::size_t kUstarNameBytes = 100;
constexpr std::int64_t kLatestUstarTime = (std::int64_t{1} << 33) - 1;

// A record begins with its own length, the digits included.
std::string pax_record(std::string_view key, std::string_view value) {
  const std::size_t rest = key.size() + value.size() + 3;
  std::size_t length = rest;
  while (length != rest + std::to_string(length).size()) ++length;
  return fmt::format("{} {}={}\n", length, key, value);
}

std::string ustar_block(char type, std::string_view name, const TarMember& member) {
  std::string block(kTarBlock, '\0');
  const auto put_text = [&](std::size_t at, std::string_view text) {
    text.copy(&block[at], kUstarNameBytes);
  };
  const auto put_octal = [&](std::size_t at, std::size_t digits, std::uint64_t value) {
    for (; digits > 0; value >>= 3) block[at + --digits] = static_cast<char>('0' + (value & 7));
  };
  put_text(0, name);
  put_octal(100, 7, member.mode);
  put_octal(108, 7, 0);  // The user.
  put_octal(116, 7, 0);  // The group.
  put_octal(124, 11, member.size);
  put_octal(136, 11, std::clamp<std::int64_t>(member.mtime_seconds, 0, kLatestUstarTime));
  block[156] = type;
  put_text(157, member.target);
  put_text(257, "ustar");
  put_text(263, "00");
  std::uint64_t checksum = std::uint64_t{8} * ' ';  // Its own field counts as spaces.
  for (const char byte : block) checksum += static_cast<unsigned char>(byte);
  put_octal(148, 6, checksum);
  block[155] = ' ';
  return block;
}

}  // namespace

std::string tar_header(const TarMember& member) {
  const std::string path =
      std::string(member.path) + (member.type == TarMember::kFolder ? "/" : "");
  std::string records;
  if (path.size() > kUstarNameBytes) records += pax_record("path", path);
  if (member.target.size() > kUstarNameBytes) records += pax_record("linkpath", member.target);
  if (records.empty()) return ustar_block(member.type, path, member);
  const std::string extension =
      ustar_block('x', "PaxHeader", {.size = records.size(), .mode = 0644});
  records.resize(in_whole_tar_blocks(records.size()));
  return extension + records + ustar_block(member.type, path, member);
}

std::uint64_t tar_header_bytes(const TarMember& member) {
  const bool is_short = std::max(member.path.size(), member.target.size()) < kUstarNameBytes;
  return is_short ? kTarBlock : tar_header(member).size();
}

}  // namespace stage
