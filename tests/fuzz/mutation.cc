#include <algorithm>
#include <array>
#include <cstdint>

#include "fuzz/target.h"
#include "support/containers.h"

namespace stage::fuzz {
namespace {

using namespace std::string_view_literals;

constexpr std::string_view kDigits = "0123456789";
constexpr std::array kNumbers{"0"sv,
                              "-1"sv,
                              "2147483648"sv,
                              "4294967296"sv,
                              "4398046511105"sv,
                              "9223372036854775807"sv,
                              "9223372036854775808"sv,
                              "-9223372036854775808"sv,
                              "18446744073709551615"sv,
                              "18446744073709551616"sv,
                              "1e300"sv,
                              "0.5"sv,
                              "NaN"sv};
constexpr std::array kValues{"null"sv,  "true"sv,    "7"sv,       "[]"sv,        "{}"sv,
                             R"("")"sv, R"("..")"sv, R"("/a")"sv, R"("../a")"sv, R"("a\u0000")"sv};
constexpr std::array kSnippets{"\0"sv, "\n"sv,  "\r"sv,   "\t"sv,   " "sv,
                               "/"sv,  "../"sv, "%"sv,    "\\"sv,   "\""sv,
                               "$"sv,  ":"sv,   "\x1b"sv, "\xff"sv, "\xc3\xa9"sv};
constexpr std::array<std::uint64_t, 6> kBits{
    0, 1, 0xffffffff, std::uint64_t{1} << 32, std::uint64_t{1} << 63, ~std::uint64_t{0}};

}  // namespace

std::string mutated(std::string input, const std::string& other, std::mt19937_64& random) {
  const auto one_of = [&](const auto& choices) { return choices[random() % choices.size()]; };
  const auto after = [&](std::size_t place) { return std::min(place, input.size()); };
  const std::size_t at = random() % (input.size() + 1);
  const std::size_t length = std::size_t{1} << random() % 4;
  switch (random() % 8) {
    case 0:
      return input.replace(at, 1, 1, static_cast<char>(random()));
    case 1:
      return input.replace(at, length, little_endian_bytes(one_of(kBits), length));
    case 2:
      return input.erase(at, random() % 8 == 0 ? input.size() : length);
    case 3:
      return input.insert(at, one_of(kSnippets));
    case 4:
      return input.insert(at, other.substr(random() % (other.size() + 1), random() % 64));
    case 5: {  // The next value in JSON.
      const std::size_t begin = after(after(input.find(':', at)) + 1);
      return input.replace(begin, input.find_first_of(",}", begin) - begin, one_of(kValues));
    }
    default: {
      const std::size_t begin = after(input.find_first_of(kDigits, at));
      return input.replace(begin, input.find_first_not_of(kDigits, begin) - begin,
                           one_of(kNumbers));
    }
  }
}

}  // namespace stage::fuzz
