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
  std::vector<ZipMember> members;  // If it is sound, in the order in which they lie.

  const ZipMember* find(std::string_view name) const;  // Null if there is none.
};

// Reads the directory at the end of a zip or ZIP64 file, and checks that the members lie before it
// and apart from each other.
ZipDirectory read_zip(const Bytes& bytes);

// Whether a file that begins with `head` is a zip, or the beginning of one.
bool begins_like_zip(std::string_view head);

// Where the member's stored bytes begin. Nothing if it is not where the directory says.
std::optional<std::uint64_t> find_zip_content(const Bytes& bytes, const ZipMember& member);

// Nothing also if the member is not plain, or is longer than `limit`.
std::optional<std::string> read_zip_member(const Bytes& bytes, const ZipMember& member,
                                           std::size_t limit);

// For a zip that any program may have written, some of which bend the format: it is damaged only if
// it begins as a zip and has no end record.
ContainerCheck check_any_zip(const Bytes& bytes);

}  // namespace stage
