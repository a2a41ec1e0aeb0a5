#include "core/base/stored_json.h"

#include <algorithm>
#include <utility>

#include "core/base/escape.h"
#include "io/base/path.h"
#include "io/base/time_bound.h"

namespace stage {
namespace {

using nlohmann::json;

constexpr std::uint64_t kFormatVersion = 1;
constexpr std::size_t kMaxDepth = 64;
constexpr std::size_t kMaxValues = 2 << 20;  // Twice the number of pieces in the largest file.

// Returns `text` if it is safe to parse, and throws otherwise. A text full of brackets or commas
// would take a hundred times its size in memory.
std::string_view within_limits(std::string_view text, const std::string& path) {
  std::size_t depth = 0;
  std::size_t values = 0;
  bool is_quoted = false;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const char c = text[at];
    if (c == '"') is_quoted = !is_quoted;
    if (c == '\\') ++at;
    if (is_quoted) continue;
    const bool opens = c == '[' || c == '{';
    if ((c == ']' || c == '}') && depth > 0) --depth;
    if (opens && ++depth > kMaxDepth)
      throw damaged_file(path, "it is nested more than " + count_of(kMaxDepth, "level") + " deep");
    if ((opens || c == ',') && ++values > kMaxValues)
      throw damaged_file(path, "a line has more than " + count_of(kMaxValues, "value"));
  }
  return text;
}

}  // namespace

nlohmann::ordered_json new_stored_json(std::string_view format) {
  return {{"format", "stage-" + std::string(format)}, {"version", kFormatVersion}};
}

StoredJson::StoredJson(std::string_view text, std::string file_path)
    : file_path_(std::move(file_path)),
      object_(json::parse(within_limits(text, file_path_), nullptr, false)) {
  if (!object_.is_object()) throw damaged("a line is not a JSON object");
}

void StoredJson::expect_format(std::string_view format) const {
  if (text("format") != "stage-" + std::string(format)) throw damaged("it has another format");
  if (number("version") != kFormatVersion) {
    throw from_later_release("format version " + std::to_string(number("version")));
  }
}

std::vector<std::string> StoredJson::keys() const {
  std::vector<std::string> keys;
  for (const auto& member : object_.items()) keys.push_back(member.key());
  return keys;
}

bool StoredJson::flag(const char* key) const {
  return has(key) && field(key, &json::is_boolean).get<bool>();
}

std::uint64_t StoredJson::number(const char* key) const {
  return field(key, &json::is_number_unsigned).get<std::uint64_t>();
}

std::int64_t StoredJson::signed_number(const char* key) const {
  const json& value = field(key, &json::is_number_integer);
  if (!value.is_number_unsigned())
    return std::max(value.get<std::int64_t>(), -kFurthestNanoseconds);
  return static_cast<std::int64_t>(
      std::min<std::uint64_t>(value.get<std::uint64_t>(), kFurthestNanoseconds));
}

double StoredJson::real(const char* key) const {
  return field(key, &json::is_number).get<double>();
}

std::string StoredJson::text(const char* key) const {
  return to_text(field(key, &json::is_string));
}

std::vector<std::string> StoredJson::texts(const char* key) const {
  std::vector<std::string> texts;
  for (const json& value : field(key, &json::is_array)) texts.push_back(to_text(value));
  return texts;
}

std::string StoredJson::resolved_path(const char* key) const {
  std::string path = text(key);
  if (!path.starts_with('/') || !is_tidy_relative(path.substr(1)))
    throw damaged("its path is not resolved");
  return path;
}

std::optional<std::chrono::sys_time<std::chrono::nanoseconds>> StoredJson::time_if_any(
    const char* key) const {
  if (!has(key)) return std::nullopt;
  return std::chrono::sys_time(std::chrono::nanoseconds(signed_number(key)));
}

StoredJson StoredJson::object(const char* key) const {
  return to_object(field(key, &json::is_object));
}

std::vector<StoredJson> StoredJson::objects(const char* key) const {
  std::vector<StoredJson> objects;
  if (!has(key)) return objects;
  for (const json& value : field(key, &json::is_array)) objects.push_back(to_object(value));
  return objects;
}

StoredJson StoredJson::to_object(const json& value) const {
  if (!value.is_object()) throw damaged("a list holds something other than objects");
  StoredJson inner;
  inner.file_path_ = file_path_;
  // Copying a JSON value recurses, so deeper values are left out. stage never writes any.
  for (const auto& member : value.items()) {
    if (member.value().is_primitive()) inner.object_[member.key()] = member.value();
  }
  return inner;
}

Digest StoredJson::digest(const char* key) const { return to_digest(field(key, &json::is_string)); }

std::vector<Digest> StoredJson::digests(const char* key) const {
  std::vector<Digest> digests;
  for (const json& value : field(key, &json::is_array)) digests.push_back(to_digest(value));
  return digests;
}

Error StoredJson::damaged(const std::string& why) const { return damaged_file(file_path_, why); }

Error StoredJson::from_later_release(const std::string& what) const {
  return {Failure::kUsage, file_path_ + " has " + what + ", which this release cannot read",
          "upgrade stage, since a later release wrote this"};
}

const json& StoredJson::field(const char* key, bool (json::*is_right)() const) const {
  const auto found = object_.find(key);
  if (found == object_.end() || !((*found).*is_right)()) {
    throw damaged(std::string("'") + key + "' is absent or of the wrong type");
  }
  return *found;
}

std::string StoredJson::to_text(const json& value) const {
  const auto* escaped = value.get_ptr<const std::string*>();
  std::optional<std::string> text = escaped != nullptr ? unescape_name(*escaped) : std::nullopt;
  if (!text) throw damaged("a text is wrongly escaped");
  return std::move(*text);
}

Digest StoredJson::to_digest(const json& value) const {
  const auto* hex = value.get_ptr<const std::string*>();
  const std::optional<Digest> digest = hex != nullptr ? Digest::from_hex(*hex) : std::nullopt;
  if (!digest || *digest == Digest{}) throw damaged("a hash is malformed");
  return *digest;
}

Error damaged_file(const std::string& path, const std::string& why) {
  return Error(Failure::kDamaged, path + " is damaged: " + why,
               "use another copy, or pull or promote its source again")
      .about(path);
}

}  // namespace stage
