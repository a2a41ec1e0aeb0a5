#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/formats/bytes.h"
#include "core/formats/container.h"

namespace stage {

struct ZipMember {
  std::string name;
  std::uint64_t header_offset = 0;
  std::uint64_t stored_size = 0;
  std::uint64_t size = 0;
  bool is_plain = false;  // Neither compressed nor encrypted.
};

struct ZipDirectory {
  ContainerCheck check;
  std::vector<ZipMember> members;  // In the order of their offsets. Empty unless the zip is sound.
};

// Reads the directory at the end of a zip or ZIP64 file, and checks that the members lie before the
// directory and do not overlap.
ZipDirectory read_zip(const Bytes& bytes);

// Whether a file that begins with `head` is a zip, or the beginning of one.
bool begins_like_zip(std::string_view head);

// Returns where the member's stored bytes begin, or nothing if it is not where the directory says.
std::optional<std::uint64_t> find_zip_content(const Bytes& bytes, const ZipMember& member);

// Returns the member's bytes, or nothing if it is misplaced, not plain, or longer than `limit`.
std::optional<std::string> read_zip_member(const Bytes& bytes, const ZipMember& member,
                                           std::size_t limit);

// Checks a zip that any program may have written. Some programs bend the format, so the file counts
// as damaged only if it begins as a zip and has no end record.
ContainerCheck check_any_zip(const Bytes& bytes);

}  // namespace stage
