#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "core/formats/bytes.h"
#include "core/formats/container.h"

// What the readers of this folder share.
namespace stage {

// How much of a file's beginning a reader asks for first.
inline constexpr std::size_t kHeadBytes = 16 << 10;

// Ends a reader early. It never leaves this folder: check_with() turns it into a result.
struct Unsound {
  ContainerCheck check;
};

Unsound damaged_container(std::string why);
Unsound unknown_container(std::string why);
// As in ("members", 1000): "has more than 1000 members, which is too many to check".
Unsound past_bound(std::string_view things, std::uint64_t bound);
// For a file of `size` bytes whose header promises another length.
Unsound wrong_length(std::uint64_t size, std::uint64_t promised);

// Sound if `read()` returns.
template <typename Read>
ContainerCheck check_with(const Read& read) {
  try {
    read();
    return {Soundness::kSound};
  } catch (const Unsound& unsound) {
    return unsound.check;
  }
}

// Passes on the result of an inner reader, unless it is sound.
void require_sound(const ContainerCheck& check);

// No file is 2^64 bytes long, so an overflow is damage.
std::uint64_t add_sizes(std::uint64_t left, std::uint64_t right);
std::uint64_t multiply_sizes(std::uint64_t left, std::uint64_t right);

// Whether `text` begins with `magic`, or ends inside it.
bool begins_like(std::string_view text, std::string_view magic);

// A file that begins with `head` is damaged if it is empty, or is what a clone without Git LFS
// leaves in place of a large file.
void require_content(std::string_view head);

// Whether a path from a file's content leads to something below that file's folder.
bool stays_in_folder(std::string_view path);

// A name from a file's content, made fit for a message.
std::string quoted_name(std::string_view name);

// Of at most eight bytes.
inline std::uint64_t little_endian(std::string_view bytes) {
  std::uint64_t number = 0;
  for (std::size_t i = bytes.size(); i > 0; --i) {
    number = number << 8 | static_cast<unsigned char>(bytes[i - 1]);
  }
  return number;
}

// These take a file that ends too early for a damaged one.
std::string read_exactly(const Bytes& bytes, std::uint64_t offset, std::size_t count);
std::string read_whole(const Bytes& bytes, std::size_t limit);

// A file of which one part is read at once, so that reads within that part cost no round trip.
class Prefetched final : public Bytes {
 public:
  Prefetched(const Bytes& file, std::uint64_t offset, std::size_t count);

  std::uint64_t size() const override { return file_.size(); }
  std::string read(std::uint64_t offset, std::size_t count) const override;

  std::string_view part() const { return part_; }

 private:
  const Bytes& file_;
  std::uint64_t offset_;
  std::string part_;
};

// Goes through a part of a file whose fields may be of any length, in bounded memory. Its reads
// grow while all bytes are used, and shrink again after a long skip. To run out of bytes is damage,
// for the reason given.
class Stream {
 public:
  Stream(const Bytes& file, const char* why) : Stream(file, why, 0, file.size()) {}
  Stream(const Bytes& file, const char* why, std::uint64_t begin, std::uint64_t end)
      : file_(file), why_(why), position_(begin), end_(end), part_offset_(begin) {}

  std::uint64_t position() const { return position_; }
  std::uint64_t left() const { return end_ - position_; }

  // The next bytes, without passing them: `least` or more, unless fewer are left. Like the result
  // of take(), they are valid until the next call that looks at bytes.
  std::string_view ahead(std::size_t least = 1) {
    if (position_ - part_offset_ + least > part_.size()) fetch(least);
    const std::size_t used = position_ - part_offset_;
    return {part_.data() + used, part_.size() - used};
  }

  void skip(std::uint64_t count) {
    if (count > left()) fail();
    position_ += count;
  }

  std::string_view take(std::size_t count) {
    if (count > left()) fail();
    const std::string_view field(ahead(count).data(), count);
    position_ += count;
    return field;
  }

  std::uint64_t number(std::size_t width) { return little_endian(take(width)); }

  [[noreturn]] void fail() const;

 private:
  void fetch(std::size_t least);

  const Bytes& file_;
  const char* why_;
  std::uint64_t position_;
  std::uint64_t end_;
  std::uint64_t part_offset_;
  std::string part_;
};

// Bytes that are in memory already, and that outlive this.
class TextBytes final : public Bytes {
 public:
  explicit TextBytes(std::string_view text) : text_(text) {}

  std::uint64_t size() const override { return text_.size(); }
  std::string read(std::uint64_t offset, std::size_t count) const override {
    return std::string(offset < size() ? text_.substr(offset, count) : "");
  }

 private:
  std::string_view text_;
};

// Takes fields from the front of some bytes. To run out of them is damage, for the reason given.
class Fields {
 public:
  Fields(std::string_view bytes, const char* why) : rest_(bytes), why_(why) {}

  std::size_t left() const { return rest_.size(); }
  std::string_view take(std::uint64_t count);
  std::uint64_t number(std::size_t width) { return little_endian(take(width)); }
  std::uint64_t varint();  // Seven bits to a byte, least significant first.

 private:
  std::string_view rest_;
  const char* why_;
};

}  // namespace stage
