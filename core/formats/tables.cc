#include <algorithm>
#include <initializer_list>

#include "core/formats/file_checks.h"
#include "core/formats/reading.h"

namespace stage {
namespace {

constexpr std::size_t kMaxArrowMessages = 1 << 20;
constexpr std::string_view kArrowContinuation = "\xff\xff\xff\xff";
constexpr std::string_view kArrowEnd{"\xff\xff\xff\xff\0\0\0\0", 8};
constexpr std::size_t kMessageHeadBytes = 512;  // Writers put the fields that we need first.
constexpr std::size_t kFooterLengthBytes = 4;

// Checks a file that begins with one of `magics`, and ends with a footer, the footer's length and
// one of them again. All have the same length.
void require_footer(const Prefetched& file, std::initializer_list<std::string_view> magics) {
  const auto begins_it = [&](std::string_view magic) { return begins_like(file.part(), magic); };
  if (is_all_zeros(file.part())) throw damaged_container(kBeginsWithZeros);
  if (std::ranges::none_of(magics, begins_it)) throw unknown_container(kUncheckedFormat);
  const std::size_t magic_bytes = magics.begin()->size();
  const std::size_t tail_bytes = kFooterLengthBytes + magic_bytes;
  const char* why = "lacks its footer: it is cut short, or was never closed";
  if (file.size() < magic_bytes + tail_bytes) throw damaged_container(why);
  const std::string tail = read_exactly(file, file.size() - tail_bytes, tail_bytes);
  Fields fields(tail, why);
  const std::uint64_t footer_bytes = fields.number(kFooterLengthBytes);
  if (std::ranges::count(magics, fields.take(magic_bytes)) == 0 || footer_bytes == 0 ||
      footer_bytes > file.size() - magic_bytes - tail_bytes)
    throw damaged_container(why);
}

// Reads `bodyLength`, the fourth field of the FlatBuffers table that describes an Arrow message.
// The table begins with the distance back to a list of its fields' offsets, where 0 means absent.
std::uint64_t arrow_body_bytes(const Bytes& file, std::uint64_t begin, std::uint64_t length) {
  const auto number = [&](std::uint64_t at, std::size_t width) {
    if (at > length || width > length - at) throw unknown_container(kUncheckedFormat);
    return little_endian(read_exactly(file, begin + at, width));
  };
  constexpr std::uint64_t kSlot = 10;
  const std::uint64_t table = number(0, 4);
  const std::uint64_t offsets =
      table - static_cast<std::uint64_t>(static_cast<std::int32_t>(number(table, 4)));
  const std::uint64_t field = number(offsets, 2) > kSlot ? number(offsets + kSlot, 2) : 0;
  return field == 0 ? 0 : number(table + field, 8);
}

// The mark at the end of a stream is optional, so a stream without it is followed from its start.
void require_whole_messages(const Prefetched& file) {
  const char* why = "is cut short inside a record batch";
  if (file.size() < kArrowEnd.size()) throw damaged_container(why);
  const bool looks_closed =
      read_exactly(file, file.size() - kArrowEnd.size(), kArrowEnd.size()) == kArrowEnd;
  std::uint64_t at = 0;
  for (std::size_t count = 0; count < kMaxArrowMessages; ++count) {
    if (looks_closed && at >= file.part().size()) return;
    if (at == file.size()) throw unknown_container(kNoEndMark);
    const Prefetched message(file, at, kMessageHeadBytes);
    if (message.part().size() >= kArrowEnd.size() && is_all_zeros(message.part()))
      throw damaged_container(
          "has zeros where a record batch should be: it was not written to its end");
    if (!begins_like(message.part(), kArrowContinuation)) throw unknown_container(kUncheckedFormat);
    Fields prefix(message.part(), why);
    prefix.take(kArrowContinuation.size());
    const std::uint64_t length = prefix.number(4);
    if (length == 0) return;
    at += kArrowEnd.size();
    if (length > file.size() - at) throw damaged_container(why);
    const std::uint64_t body_bytes = arrow_body_bytes(message, at, length);
    if (body_bytes > file.size() - at - length) throw damaged_container(why);
    at += length + body_bytes;
  }
  throw past_bound("messages", kMaxArrowMessages);
}

}  // namespace

ContainerCheck check_parquet(const Prefetched& file) {
  // The second magic is that of a file whose footer is encrypted.
  return check_with([&] { require_footer(file, {"PAR1", "PARE"}); });
}

ContainerCheck check_arrow(const Prefetched& file) {
  return check_with([&] {
    if (begins_like(file.part(), kArrowContinuation)) return require_whole_messages(file);
    require_footer(file, {file.part().starts_with('F') ? "FEA1" : "ARROW1"});
  });
}

}  // namespace stage
