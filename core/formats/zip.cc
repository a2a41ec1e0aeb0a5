#include "core/formats/zip.h"

#include <algorithm>
#include <utility>

#include "core/formats/reading.h"

namespace stage {
namespace {

constexpr std::size_t kMaxMembers = 1 << 20;
constexpr std::size_t kMaxDirectoryBytes = 128 << 20;

constexpr std::string_view kMemberMagic = "PK\3\4";
constexpr std::string_view kEntryMagic = "PK\1\2";
constexpr std::string_view kEndMagic = "PK\5\6";
constexpr std::string_view kEnd64Magic = "PK\6\6";
constexpr std::string_view kLocatorMagic = "PK\6\7";

// The fixed part of each record.
constexpr std::size_t kMemberBytes = 30;
constexpr std::size_t kEndBytes = 22;
constexpr std::size_t kEnd64Bytes = 56;
constexpr std::size_t kLocatorBytes = 20;

constexpr std::size_t kTailBytes = kEnd64Bytes + kLocatorBytes + kEndBytes + 0xffff;
constexpr std::uint64_t kSeeZip64 = 0xffffffff;
constexpr std::uint64_t kZip64Tag = 1;
constexpr std::uint64_t kEncryptedFlag = 1;

constexpr const char* kNoEnd = "is cut short or still being written (its zip archive has no end)";
constexpr const char* kBadDirectory = "has a malformed zip directory";

struct EndRecord {
  std::uint64_t offset = 0;  // Where the end record itself begins.
  std::uint64_t disk = 0;
  std::uint64_t members = 0;
  std::uint64_t directory_bytes = 0;
  std::uint64_t directory_offset = 0;
};

Prefetched read_tail(const Bytes& bytes) {
  return {bytes, bytes.size() - std::min<std::uint64_t>(bytes.size(), kTailBytes), kTailBytes};
}

// The end record is followed by a comment whose length it gives, and by nothing else.
EndRecord find_end(const Prefetched& file) {
  const std::string_view tail = file.part();
  for (std::size_t length = kEndBytes; length <= tail.size(); ++length) {
    Fields fields(tail.substr(tail.size() - length), kNoEnd);
    if (fields.take(4) != kEndMagic) continue;
    EndRecord end{.offset = file.size() - length, .disk = fields.number(2)};
    fields.take(4);  // The fields that describe this disk alone.
    end.members = fields.number(2);
    end.directory_bytes = fields.number(4);
    end.directory_offset = fields.number(4);
    if (fields.number(2) == length - kEndBytes) return end;
  }
  throw damaged_container(kNoEnd);
}

// Returns the ZIP64 end record if there is one before `end`, and otherwise `end`.
EndRecord read_zip64_end(const Bytes& file, const EndRecord& end) {
  if (end.offset < kLocatorBytes) return end;
  const std::string locator = read_exactly(file, end.offset - kLocatorBytes, kLocatorBytes);
  if (!locator.starts_with(kLocatorMagic)) return end;

  EndRecord wide{.offset = little_endian(locator.substr(8, 8))};
  const std::string record = read_exactly(file, wide.offset, kEnd64Bytes);
  Fields fields(record, kNoEnd);
  if (fields.take(4) != kEnd64Magic) throw damaged_container(kNoEnd);
  const std::uint64_t length = add_sizes(12, fields.number(8));
  if (add_sizes(wide.offset, length) != end.offset - kLocatorBytes) throw damaged_container(kNoEnd);
  fields.take(4);  // Versions.
  wide.disk = fields.number(4);
  fields.take(12);  // The fields that describe this disk alone.
  wide.members = fields.number(8);
  wide.directory_bytes = fields.number(8);
  wide.directory_offset = fields.number(8);
  return wide;
}

void apply_zip64(std::string_view extra, ZipMember& member) {
  Fields fields(extra, kBadDirectory);
  while (fields.left() >= 4) {
    const std::uint64_t tag = fields.number(2);
    Fields wide(fields.take(fields.number(2)), kBadDirectory);
    if (tag != kZip64Tag) continue;
    for (std::uint64_t* number : {&member.size, &member.stored_size, &member.header_offset}) {
      if (*number == kSeeZip64) *number = wide.number(8);
    }
    return;
  }
}

ZipMember take_entry(Fields& fields) {
  if (fields.take(4) != kEntryMagic) throw damaged_container(kBadDirectory);
  ZipMember member;
  fields.take(4);  // Versions.
  const std::uint64_t flags = fields.number(2);
  member.is_plain = fields.number(2) == 0 && (flags & kEncryptedFlag) == 0;
  fields.take(8);  // The time, and a CRC that torch.save may have been told to leave out.
  member.stored_size = fields.number(4);
  member.size = fields.number(4);
  const std::uint64_t name_bytes = fields.number(2);
  const std::uint64_t extra_bytes = fields.number(2);
  const std::uint64_t comment_bytes = fields.number(2);
  fields.take(8);  // The disk and attributes.
  member.header_offset = fields.number(4);
  member.name = fields.take(name_bytes);
  apply_zip64(fields.take(extra_bytes), member);
  fields.take(comment_bytes);
  if (member.is_plain && member.size != member.stored_size) throw damaged_container(kBadDirectory);
  return member;
}

std::vector<ZipMember> read_members(const Bytes& file, const EndRecord& end) {
  if (end.disk != 0) throw unknown_container("is a part of a zip that spans several files");
  // This also refuses a file that was cut just after another zip that it holds.
  if (add_sizes(end.directory_offset, end.directory_bytes) != end.offset) {
    throw damaged_container("has a zip directory that is not where its end record says");
  }
  if (end.members > kMaxMembers) throw past_bound("members", kMaxMembers);
  if (end.directory_bytes > kMaxDirectoryBytes) {
    throw past_bound("bytes of zip directory", kMaxDirectoryBytes);
  }
  const std::string directory = read_exactly(file, end.directory_offset, end.directory_bytes);
  Fields fields(directory, kBadDirectory);
  std::vector<ZipMember> members;
  while (members.size() < end.members) members.push_back(take_entry(fields));
  if (fields.left() != 0) throw damaged_container(kBadDirectory);

  std::ranges::sort(members, {}, &ZipMember::header_offset);
  for (std::size_t i = 0; i < members.size(); ++i) {
    const ZipMember& member = members[i];
    const std::uint64_t least = add_sizes(kMemberBytes + member.name.size(), member.stored_size);
    const std::uint64_t next =
        i + 1 < members.size() ? members[i + 1].header_offset : end.directory_offset;
    if (add_sizes(member.header_offset, least) > next) {
      throw damaged_container("has no room for its member " + quoted_name(member.name));
    }
  }
  return members;
}

}  // namespace

ZipDirectory read_zip(const Bytes& bytes) {
  return catch_unsound([&] {
    const Prefetched tail = read_tail(bytes);
    if (tail.part().size() == bytes.size()) require_content(tail.part());
    return ZipDirectory{ContainerCheck{Soundness::kSound},
                        read_members(tail, read_zip64_end(tail, find_end(tail)))};
  });
}

bool begins_like_zip(std::string_view head) {
  return begins_like(head, kMemberMagic) || begins_like(head, kEndMagic);
}

std::optional<std::uint64_t> find_zip_content(const Bytes& bytes, const ZipMember& member) {
  std::optional<std::uint64_t> offset;
  check_with([&] {
    const std::string header =
        read_exactly(bytes, member.header_offset, kMemberBytes + member.name.size());
    Fields fields(header, kBadDirectory);
    if (fields.take(4) != kMemberMagic) return;
    fields.take(22);  // Fields that the directory has too, and more reliably.
    const std::uint64_t name_bytes = fields.number(2);
    const std::uint64_t begin = member.header_offset + header.size() + fields.number(2);
    if (fields.take(name_bytes) == member.name &&
        add_sizes(begin, member.stored_size) <= bytes.size()) {
      offset = begin;
    }
  });
  return offset;
}

std::optional<std::string> read_zip_member(const Bytes& bytes, const ZipMember& member,
                                           std::size_t limit) {
  std::optional<std::string> content;
  if (!member.is_plain || member.size > limit) return content;
  if (const std::optional<std::uint64_t> begin = find_zip_content(bytes, member)) {
    check_with([&] { content = read_exactly(bytes, *begin, member.size); });
  }
  return content;
}

ContainerCheck check_any_zip(const Bytes& bytes) {
  return check_with([&] {
    if (!begins_like_zip(bytes.read(0, kMemberMagic.size())))
      throw unknown_container(kUncheckedFormat);
    const Prefetched tail = read_tail(bytes);
    const ContainerCheck check = read_zip(tail).check;
    if (check.soundness == Soundness::kSound) return;
    const std::size_t end = tail.part().rfind(kEndMagic);
    const bool has_end = end != std::string_view::npos && end + kEndBytes <= tail.part().size();
    throw has_end ? unknown_container(check.why) : damaged_container(kNoEnd);
  });
}

}  // namespace stage
