#include <charconv>

#include "core/formats/file_checks.h"
#include "core/formats/reading.h"

namespace stage {
namespace {

constexpr std::string_view kNpyMagic = "\x93NUMPY";

Unsound unfamiliar_array() { return unknown_container("is an array that cannot be checked"); }

// The text between `before` and `after` in the header, which is a Python dict such as {'descr':
// '<f4', 'fortran_order': False, 'shape': (2, 3), }.
std::string_view between(std::string_view header, std::string_view before, char after) {
  const std::size_t begin = header.find(before);
  if (begin == std::string_view::npos) throw unfamiliar_array();
  header.remove_prefix(begin + before.size());
  return header.substr(0, header.find(after));
}

// The product of all the numbers in `text`.
std::uint64_t product_in(std::string_view text) {
  std::uint64_t product = 1;
  for (std::size_t at = 0; (at = text.find_first_of("0123456789", at)) != std::string_view::npos;) {
    std::uint64_t number = 0;
    at = std::from_chars(&text[at], text.data() + text.size(), number).ptr - text.data();
    product = multiply_sizes(product, number);
  }
  return product;
}

}  // namespace

ContainerCheck check_npy(const Bytes& bytes) {
  return check_with([&] {
    Stream input(bytes, "is cut short inside its header");
    if (!begins_like(input.ahead(), kNpyMagic)) throw unknown_container(kUncheckedFormat);
    input.skip(kNpyMagic.size());
    const std::uint64_t version = input.number(2);
    if (version < 1 || version > 3) throw unfamiliar_array();
    const std::uint64_t length = input.number(version == 1 ? 2 : 4);
    if (length > kHeadBytes) throw unfamiliar_array();
    const std::string_view header = input.take(length);
    const std::string_view type = between(header, "{'descr': '", '\'');
    if (type.find_first_of("biufcSUV") != 1) throw unfamiliar_array();
    const std::uint64_t width = multiply_sizes(product_in(type), type[1] == 'U' ? 4 : 1);
    const std::uint64_t elements = product_in(between(header, "'shape': (", ')'));
    const std::uint64_t end = add_sizes(input.position(), multiply_sizes(elements, width));
    if (bytes.size() < end) throw wrong_length(bytes.size(), end);
    if (bytes.size() > end) throw unknown_container("has extra bytes after its array");
  });
}

}  // namespace stage
