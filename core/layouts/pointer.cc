#include "core/layouts/pointer.h"

#include "core/layouts/names.h"
#include "core/settings/encoding.h"
#include "core/settings/text.h"
#include "io/error.h"

namespace stage {
namespace {

constexpr std::size_t kPointerMaxBytes = 16 << 10;

}  // namespace

std::optional<std::string> read_small_text(const View& view, const std::string& path) {
  const std::unique_ptr<Bytes> bytes = view.open(path);
  if (!bytes) return std::nullopt;
  const std::string content = bytes->read(0, kPointerMaxBytes);
  try {
    return decode_text(content, path);
  } catch (const Error&) {
    return "";
  }
}

std::string name_in_pointer(std::string_view line) {
  line = trim(line);
  if (line.size() >= 2 && line.front() == line.back() && (line[0] == '"' || line[0] == '\'')) {
    line = trim(line.substr(1, line.size() - 2));
  }
  return base_name(line);
}

std::optional<std::string> read_pointer(const View& view, const std::string& path) {
  const std::optional<std::string> text = read_small_text(view, path);
  if (!text) return std::nullopt;
  for (const std::string& line : split(*text, "\n")) {
    if (!trim(line).empty() && !trim(line).starts_with('#')) return name_in_pointer(line);
  }
  return "";
}

}  // namespace stage
