#include "core/base/encoding.h"

#include <fmt/core.h>
#include <rapidjson/encodedstream.h>
#include <rapidjson/memorystream.h>

#include <algorithm>

#include "core/base/text.h"
#include "io/base/error.h"

namespace stage {
namespace {

Error not_text(const std::string& path, std::string_view text_before, std::string_view cause) {
  return {Failure::kUsage,
          fmt::format("{}:{}: {}", path, 1 + std::ranges::count(text_before, '\n'), cause),
          "save it as plain text in UTF-8"};
}

// An output stream as RapidJSON expects it, which is why its names are not in our style.
struct TextOutput {
  using Ch = char;
  void Put(char byte) { text += byte; }  // NOLINT(readability-identifier-naming)

  std::string text;
};

// RapidJSON tells the encoding, converts it and validates it. yaml-cpp knows the same encodings,
// but lets broken ones pass, and does not give out the text, whose tabs must be expanded first.
std::string to_utf8(std::string bytes, const std::string& path) {
  const std::size_t size = bytes.size();
  bytes.resize(std::max<std::size_t>(size, 4));  // The library looks at four bytes or at none.
  rapidjson::MemoryStream memory(bytes.data(), bytes.size());
  rapidjson::AutoUTFInputStream<unsigned, rapidjson::MemoryStream> input(memory);
  TextOutput output;
  using Transcoder = rapidjson::Transcoder<rapidjson::AutoUTF<unsigned>, rapidjson::UTF8<>>;
  while (input.Peek() != 0 || input.Tell() < size) {
    if (!Transcoder::Transcode(input, output))
      throw not_text(path, output.text, "not valid UTF-8 or UTF-16");
  }
  return output.text;
}

}  // namespace

std::string decode_text(std::string_view bytes, const std::string& path) {
  std::string text = to_utf8(std::string(bytes), path);
  text = replace_all(text, "\ufeff", "");  // Files joined with cat have marks in the middle too.
  text = replace_all(text, "\u00a0", " ");
  text = replace_all(replace_all(text, "\r\n", "\n"), "\r", "\n");

  const auto control =
      std::ranges::find_if(text, [](char c) { return is_control(c) && c != '\t' && c != '\n'; });
  if (control == text.end()) return text;
  throw not_text(path, {text.begin(), control},
                 fmt::format("control character {:#04x}", int{*control}));
}

}  // namespace stage
