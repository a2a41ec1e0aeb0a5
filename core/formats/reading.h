#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "core/formats/bytes.h"
#include "core/formats/container.h"

// What the readers of this folder share. A reader throws Unsound at the first thing that is wrong.
namespace stage {

// How much of a file's beginning a reader asks for first.
inline constexpr std::size_t kHeadBytes = 16 << 10;

// The exception that ends a reader. It never leaves this folder: catch_unsound() makes it a result.
struct Unsound {
  ContainerCheck check;
};

Unsound damaged_container(std::string why);
Unsound unknown_container(std::string why);
// For a file that exceeds a limit. ("members", 1000) gives "has more than 1000 members, ...".
Unsound past_bound(std::string_view things, std::uint64_t bound);
// For a file of `size` bytes whose header promises another length.
Unsound wrong_length(std::uint64_t size, std::uint64_t promised);

// Returns what `read()` returns, which is a ContainerCheck or a struct that begins with one. If
// `read()` throws Unsound, the result holds that check and nothing else.
template <typename Read>
auto catch_unsound(const Read& read) -> decltype(read()) {
  try {
    return read();
  } catch (const Unsound& unsound) {
    return {unsound.check};
  }
}

// Runs a reader that has no result. The file is sound if `read()` returns.
template <typename Read>
ContainerCheck check_with(const Read& read) {
  return catch_unsound([&] {
    read();
    return ContainerCheck{Soundness::kSound};
  });
}

// Throws the result of an inner reader again, unless that result is sound.
void require_sound(const ContainerCheck& check);

// No file is 2^64 bytes long, so an overflow is damage.
std::uint64_t add_sizes(std::uint64_t left, std::uint64_t right);
std::uint64_t multiply_sizes(std::uint64_t left, std::uint64_t right);

// A download that reserves its room first, or a crash, leaves zeros for what was not written.
inline constexpr const char* kBeginsWithZeros = "begins with zeros: it was never written in full";
inline bool is_all_zeros(std::string_view bytes) {
  return bytes.find_first_not_of('\0') == bytes.npos;
}

// Whether `text` begins with `magic`, or ends inside it.
bool begins_like(std::string_view text, std::string_view magic);

// Throws if the file that begins with `head` is empty, or is the pointer that a clone without Git
// LFS leaves in place of a large file.
void require_content(std::string_view head);

// Whether a path from a file's content leads to something below that file's folder.
bool stays_in_folder(std::string_view path);
void require_in_folder(std::string_view path);  // Any other path is damage.

std::uint32_t crc32c_of(std::string_view bytes);

// A name from a file's content, made fit for a message.
std::string quoted_name(std::string_view name);

// The value of at most eight bytes, least significant first.
inline std::uint64_t little_endian(std::string_view bytes) {
  std::uint64_t number = 0;
  for (std::size_t i = bytes.size(); i > 0; --i) {
    number = number << 8 | static_cast<unsigned char>(bytes[i - 1]);
  }
  return number;
}

// These report a file that ends too early as damaged.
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

// A cursor over a range of a file, in bounded memory. Its reads grow while all bytes are used, and
// shrink again after a long skip. Running out of bytes is damage, with the reason `why`.
class Stream {
 public:
  Stream(const Bytes& file, const char* why) : Stream(file, why, 0, file.size()) {}
  Stream(const Bytes& file, const char* why, std::uint64_t begin, std::uint64_t end)
      : file_(file), why_(why), position_(begin), end_(end), part_offset_(begin) {}

  std::uint64_t position() const { return position_; }
  std::uint64_t left() const { return end_ - position_; }

  // Peeks at `least` bytes or more, or at all that are left. Like the result of take(), the view is
  // valid until the next call that looks at bytes.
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

// Presents text in memory as a file. The text must outlive this object.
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

// A cursor over bytes in memory. Unlike a Stream it copies nothing, and its views stay valid.
// Running out of bytes is damage, with the reason `why`.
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
