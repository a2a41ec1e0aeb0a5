#include "core/formats/python_json.h"

#include <algorithm>
#include <boost/locale/utf.hpp>
#include <charconv>
#include <cstdlib>
#include <iterator>
#include <limits>
#include <utility>

#include "core/formats/reading.h"

namespace stage {
namespace {

using nlohmann::json;
using Utf8 = boost::locale::utf::utf_traits<char>;

constexpr std::size_t kAlwaysParsedBytes = 64 << 10;
constexpr std::size_t kEscapeBytes = 6;  // As in \u00e9.
constexpr std::string_view kJsonSpace = " \t\r\n";
constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";

// The UTF-16 code unit of the \u escape that `text` begins with, or -1 if it begins with none.
int escaped_unit(std::string_view text) {
  if (text.size() < kEscapeBytes || !text.starts_with("\\u")) return -1;
  std::uint16_t unit = 0;
  const char* end = text.data() + kEscapeBytes;
  return std::from_chars(&text[2], end, unit, 16).ptr == end ? unit : -1;
}

json number_from(const std::string& text, bool is_integer) {
  const auto fits = [&](auto& number) {
    return is_integer &&
           std::from_chars(text.data(), text.data() + text.size(), number).ec == std::errc();
  };
  if (std::uint64_t number = 0; fits(number)) return number;
  if (std::int64_t number = 0; fits(number)) return number;
  return std::strtod(text.c_str(), nullptr);
}

// A recursive-descent parser over a Stream. Each function that takes `out` stores its part of the
// text there, or only checks that part if `out` is null.
class JsonParser {
 public:
  explicit JsonParser(const Bytes& bytes, JsonElementFilter keep = {})
      : input_(bytes, "is cut short or is not JSON"), keep_(std::move(keep)) {}

  ContainerCheck parse(json* out) {
    root_ = out;
    return check_with([&] {
      accept(kByteOrderMark);
      take_value(out, 0);
      skip_space();
      if (input_.left() > 0) input_.fail();
    });
  }

  std::optional<std::string> repeated_key;

 private:
  struct Kept {
    std::size_t values = 0;
    std::size_t bytes = 0;
  };

  // Returns NUL at the end of the input, since valid JSON has no NUL.
  char peek() { return input_.left() == 0 ? '\0' : input_.ahead().front(); }

  bool accept(std::string_view word) {
    if (!input_.ahead(word.size()).starts_with(word)) return false;
    input_.skip(word.size());
    return true;
  }

  // Takes bytes while `belongs` accepts them, and returns whether there were any.
  template <typename Belongs>
  bool take_while(std::string* out, const Belongs& belongs) {
    const std::uint64_t begin = input_.position();
    while (input_.left() > 0) {
      const std::string_view part = input_.ahead();
      const std::size_t count = std::ranges::find_if_not(part, belongs) - part.begin();
      append(out, input_.take(count));
      if (count < part.size()) break;
    }
    return input_.position() > begin;
  }

  void append(std::string* out, std::string_view text) const {
    if (out == nullptr) return;
    if (kept_.bytes + out->size() + text.size() > kMaxJsonBytes) {
      throw unknown_container(past_json_bounds());
    }
    *out += text;
  }

  void skip_space() {
    take_while(nullptr, [](char c) { return c == ' ' || c == '\n' || c == '\r' || c == '\t'; });
  }

  bool accept_mark(char mark) {
    if (peek() <= ' ') skip_space();
    if (peek() != mark) return false;
    input_.skip(1);
    return true;
  }

  void expect_mark(char mark) {
    if (!accept_mark(mark)) input_.fail();
  }

  // `key` is given for a member of the top-level object.
  void take_value(json* out, std::size_t depth, const std::string* key = nullptr) {
    skip_space();
    const char first = peek();
    const bool is_too_deep = (first == '{' || first == '[') && depth == kMaxJsonDepth;
    if (is_too_deep || (out != nullptr && ++kept_.values > kMaxJsonValues)) {
      throw unknown_container(past_json_bounds());
    }
    if (first == '{') return take_object(out, depth + 1);
    if (first == '[') return take_array(out, depth + 1, key);
    if (first == '"') {
      if (out != nullptr) *out = "";
      return take_string(out == nullptr ? nullptr : out->get_ptr<std::string*>());
    }
    if ((first >= '0' && first <= '9') || (first == '-' && !input_.ahead(2).starts_with("-I"))) {
      return take_number(out);
    }
    json word = take_word();
    if (out != nullptr) *out = std::move(word);
  }

  void take_object(json* out, std::size_t depth) {
    expect_mark('{');
    if (out != nullptr) *out = json::object();
    if (accept_mark('}')) return;
    do {
      std::string key;
      take_string(out == nullptr ? nullptr : &key);
      expect_mark(':');
      json* member = nullptr;
      if (out != nullptr) {
        const auto [place, is_new] = out->get_ref<json::object_t&>().try_emplace(key);
        if (!is_new) repeated_key = key;
        member = &place->second;
      }
      take_value(member, depth, depth == 1 ? &key : nullptr);
    } while (accept_mark(','));
    expect_mark('}');
  }

  void take_array(json* out, std::size_t depth, const std::string* key) {
    expect_mark('[');
    if (out != nullptr) *out = json::array();
    if (accept_mark(']')) return;
    do {
      const Kept before = kept_;
      json element;
      take_value(out == nullptr ? nullptr : &element, depth);
      if (out != nullptr && (key == nullptr || !keep_ || keep_(*root_, *key, element))) {
        out->push_back(std::move(element));
      } else {
        kept_ = before;
      }
    } while (accept_mark(','));
    expect_mark(']');
  }

  void take_string(std::string* out) {
    expect_mark('"');
    while (true) {
      take_while(out,
                 [](unsigned char c) { return c >= ' ' && c < 0x80 && c != '"' && c != '\\'; });
      if (accept("\"")) break;
      std::string character;
      Utf8::encode(peek() == '\\' ? take_escape() : take_multibyte(),
                   std::back_inserter(character));
      append(out, character);
    }
    if (out != nullptr) kept_.bytes += out->size();
  }

  int take_multibyte() {
    const std::string_view text = input_.ahead(Utf8::max_width);
    const char* end = text.data();
    const auto code = Utf8::decode(end, text.data() + text.size());
    if (code < 0x80 || code > 0x10ffff) input_.fail();  // Boost's error values lie above the range.
    input_.skip(end - text.data());
    return static_cast<int>(code);
  }

  int take_escape() {
    const int unit = escaped_unit(input_.ahead(kEscapeBytes));
    if (unit < 0) {
      const std::size_t index = std::string_view("\"\\/bfnrt").find(input_.take(2)[1]);
      if (index == std::string_view::npos) input_.fail();
      return "\"\\/\b\f\n\r\t"[index];
    }
    input_.skip(kEscapeBytes);
    if (unit < 0xd800 || unit >= 0xe000) return unit;
    const int low = escaped_unit(input_.ahead(kEscapeBytes));
    if (unit >= 0xdc00 || low < 0xdc00 || low >= 0xe000) return 0xfffd;
    input_.skip(kEscapeBytes);
    return 0x10000 + ((unit - 0xd800) << 10) + (low - 0xdc00);
  }

  void take_number(json* out) {
    std::string text;
    std::string* kept = out == nullptr ? nullptr : &text;
    const auto take_either = [&](char one, char other) {
      const bool is_there = peek() == one || peek() == other;
      if (is_there) append(kept, input_.take(1));
      return is_there;
    };
    const auto take_digits = [&] {
      if (!take_while(kept, [](char c) { return c >= '0' && c <= '9'; })) input_.fail();
    };
    take_either('-', '-');
    if (!take_either('0', '0')) take_digits();
    const bool has_fraction = take_either('.', '.');
    if (has_fraction) take_digits();
    const bool has_exponent = take_either('e', 'E');
    if (has_exponent) {
      take_either('+', '-');
      take_digits();
    }
    if (out != nullptr) *out = number_from(text, !has_fraction && !has_exponent);
  }

  json take_word() {
    if (accept("null")) return nullptr;
    if (accept("true")) return true;
    if (accept("false")) return false;
    if (accept("NaN")) return std::numeric_limits<double>::quiet_NaN();
    if (accept("Infinity")) return std::numeric_limits<double>::infinity();
    if (accept("-Infinity")) return -std::numeric_limits<double>::infinity();
    input_.fail();
  }

  Stream input_;
  JsonElementFilter keep_;
  const json* root_ = nullptr;
  Kept kept_;
};

// Whether `text` has further lines, all of them indented, and none of the NULs that a crash leaves.
bool is_indented(std::string_view text) {
  const auto is_flush = [](char before, char c) { return before == '\n' && c != ' ' && c != '\t'; };
  return text.find('\n') != std::string_view::npos && text.find('\0') == std::string_view::npos &&
         std::ranges::adjacent_find(text, is_flush) == text.end();
}

// A writer that indents puts only the outermost brackets at the start of a line.
bool is_closed_by_last_line(const Prefetched& file) {
  std::string_view head = file.part();
  if (head.starts_with(kByteOrderMark)) head.remove_prefix(kByteOrderMark.size());
  const bool opens_a_line = head.substr(1).starts_with('\n') || head.substr(1).starts_with("\r\n");
  if ((head[0] != '{' && head[0] != '[') || !opens_a_line || !is_indented(head)) return false;
  std::string tail = read_exactly(file, file.size() - kHeadBytes, kHeadBytes);
  tail.resize(tail.find_last_not_of(kJsonSpace) + 1);
  return tail.ends_with(head[0] == '{' ? "\n}" : "\n]") &&
         is_indented(std::string_view(tail).substr(0, tail.size() - 2));
}

JsonFile parse_json_bytes(const Bytes& bytes, const JsonElementFilter& keep) {
  JsonFile file;
  JsonParser parser(bytes, keep);
  file.check = parser.parse(&file.root);
  file.repeated_key = std::move(parser.repeated_key);
  if (file.check.soundness != Soundness::kSound) file.root = nullptr;
  return file;
}

}  // namespace

std::string past_json_bounds() {
  return "has JSON that is too large or too deep to check: more than " +
         std::to_string(kMaxJsonBytes) + " bytes, " + std::to_string(kMaxJsonValues) +
         " values or " + std::to_string(kMaxJsonDepth) + " levels";
}

ContainerCheck check_json(const Bytes& bytes) {
  return check_with([&] {
    const bool is_small = bytes.size() <= kAlwaysParsedBytes;
    const Prefetched file(bytes, 0, is_small ? kAlwaysParsedBytes : kHeadBytes);
    if (is_small || !is_closed_by_last_line(file)) require_sound(JsonParser(file).parse(nullptr));
  });
}

JsonFile read_json_file(const Bytes& bytes, const JsonElementFilter& keep) {
  JsonFile file = parse_json_bytes(bytes, keep);
  if (file.check.soundness == Soundness::kUnknown) {
    // What is too large to keep may still be seen to be cut.
    ContainerCheck check = check_json(bytes);
    if (check.soundness == Soundness::kDamaged) file.check = std::move(check);
  }
  return file;
}

JsonFile read_json_text(std::string_view text) { return parse_json_bytes(TextBytes(text), {}); }

std::optional<json> parse_python_json(std::string_view text) {
  JsonFile file = read_json_text(text);
  if (file.check.soundness != Soundness::kSound) return std::nullopt;
  return std::make_optional<json>(std::move(file.root));
}

const json& json_field(const json& object, std::string_view key) {
  static const json kNull;
  const auto found = object.find(key);
  return found == object.end() ? kNull : *found;
}

std::optional<std::int64_t> json_integer(const json& object, std::string_view key) {
  const json& value = json_field(object, key);
  return value.is_number_integer() ? std::optional(value.get<std::int64_t>()) : std::nullopt;
}

std::string json_text(const json& object, std::string_view key) {
  const json& value = json_field(object, key);
  return value.is_string() ? value.get<std::string>() : "";
}

}  // namespace stage
