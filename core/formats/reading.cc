#include "core/formats/reading.h"

#include <algorithm>
#include <boost/crc.hpp>
#include <utility>

#include "core/base/escape.h"
#include "io/base/path.h"

namespace stage {
namespace {

constexpr std::size_t kMaxPathBytes = 4095;
constexpr std::size_t kMaxReadBytes = 8 << 20;
constexpr std::size_t kMaxQuotedBytes = 120;
constexpr const char* kImpossibleSize = "records a size that no file can have";

}  // namespace

Unsound damaged_container(std::string why) {
  return {ContainerCheck{Soundness::kDamaged, std::move(why)}};
}

Unsound unknown_container(std::string why) {
  return {ContainerCheck{Soundness::kUnknown, std::move(why)}};
}

Unsound past_bound(std::string_view things, std::uint64_t bound) {
  return unknown_container("has more than " + std::to_string(bound) + " " + std::string(things) +
                           ", which is too many to check");
}

Unsound wrong_length(std::uint64_t size, std::uint64_t promised) {
  return damaged_container(size < promised
                               ? "is " + count_of(promised - size, "byte") + " short"
                               : "is " + count_of(size - promised, "byte") + " too long");
}

void require_sound(const ContainerCheck& check) {
  if (check.soundness != Soundness::kSound) throw Unsound{check};
}

std::uint64_t add_sizes(std::uint64_t left, std::uint64_t right) {
  std::uint64_t sum = 0;
  if (__builtin_add_overflow(left, right, &sum)) throw damaged_container(kImpossibleSize);
  return sum;
}

std::uint64_t multiply_sizes(std::uint64_t left, std::uint64_t right) {
  std::uint64_t product = 0;
  if (__builtin_mul_overflow(left, right, &product)) throw damaged_container(kImpossibleSize);
  return product;
}

bool begins_like(std::string_view text, std::string_view magic) {
  return text.starts_with(magic) || magic.starts_with(text);
}

void require_content(std::string_view head) {
  if (head.empty()) throw damaged_container("is empty");
  if (head.starts_with("version https://git-lfs.github.com/spec/")) {
    throw damaged_container("is a Git LFS pointer whose content was never fetched (git lfs pull)");
  }
}

bool stays_in_folder(std::string_view path) {
  return !path.empty() && path.size() <= kMaxPathBytes &&
         path.find('\0') == std::string_view::npos && is_tidy_relative(path);
}

void require_in_folder(std::string_view path) {
  if (!stays_in_folder(path))
    throw damaged_container("names " + quoted_name(path) + ", which is not in its folder");
}

std::uint32_t crc32c_of(std::string_view bytes) {
  return boost::crc<32, 0x1edc6f41, 0xffffffff, 0xffffffff, true, true>(bytes.data(), bytes.size());
}

std::string quoted_name(std::string_view name) {
  return "'" + printable(name.substr(0, kMaxQuotedBytes)) +
         (name.size() > kMaxQuotedBytes ? "...'" : "'");
}

std::string read_exactly(const Bytes& bytes, std::uint64_t offset, std::size_t count) {
  if (add_sizes(offset, count) > bytes.size()) {
    throw damaged_container(bytes.size() == 0 ? "is empty" : "is cut short");
  }
  std::string part = count == 0 ? std::string() : bytes.read(offset, count);
  if (part.size() != count) throw damaged_container("shrank while it was being read");
  return part;
}

std::string read_whole(const Bytes& bytes, std::size_t limit) {
  if (bytes.size() > limit) throw past_bound("bytes", limit);
  std::string content = read_exactly(bytes, 0, bytes.size());
  require_content(content);
  return content;
}

Prefetched::Prefetched(const Bytes& file, std::uint64_t offset, std::size_t count)
    : file_(file),
      offset_(std::min(offset, file.size())),
      part_(read_exactly(file, offset_, std::min<std::uint64_t>(count, file.size() - offset_))) {}

std::string Prefetched::read(std::uint64_t offset, std::size_t count) const {
  if (offset >= size()) return {};
  const std::uint64_t end = offset + std::min<std::uint64_t>(count, size() - offset);
  if (offset < offset_ || end > offset_ + part_.size()) return file_.read(offset, count);
  return part_.substr(offset - offset_, count);
}

void Stream::fail() const { throw damaged_container(why_); }

void Stream::fetch(std::size_t least) {
  const std::uint64_t part_end = part_offset_ + part_.size();
  if (part_end == end_) return;
  const bool has_skipped = position_ > part_end + kHeadBytes;
  const std::size_t usual =
      std::clamp(has_skipped ? 0 : 8 * part_.size(), kHeadBytes, kMaxReadBytes);
  part_ = read_exactly(file_, position_, std::min<std::uint64_t>(std::max(least, usual), left()));
  part_offset_ = position_;
}

std::string_view Fields::take(std::uint64_t count) {
  if (count > rest_.size()) throw damaged_container(why_);
  const std::string_view field = rest_.substr(0, count);
  rest_.remove_prefix(count);
  return field;
}

std::uint64_t Fields::varint() {
  std::uint64_t value = 0;
  for (int shift = 0; shift < 64; shift += 7) {
    const std::uint64_t byte = number(1);
    value |= (byte & 0x7f) << shift;
    if (byte < 0x80) return value;
  }
  throw damaged_container(why_);
}

}  // namespace stage
