#include "core/remotes/rclone_output.h"

#include <nlohmann/json.hpp>

#include "core/base/escape.h"
#include "core/base/text.h"
#include "io/base/error.h"

namespace stage {
namespace {

using nlohmann::json;

json object_in(std::string_view line) {
  if (line.ends_with(',')) line.remove_suffix(1);
  json parsed = json::parse(line, nullptr, false);
  return parsed.is_object() ? parsed : json::object();
}

// Returns nothing unless `object` is a JSON object with a value of that type under `key`.
template <typename Value>
std::optional<Value> field_of(const json& object, const char* key) {
  const auto found = object.find(key);
  const Value* value = found == object.end() ? nullptr : found->get_ptr<const Value*>();
  return value == nullptr ? std::nullopt : std::optional(*value);
}

}  // namespace

std::optional<Entry> parse_rclone_entry(std::string_view line) {
  const json object = object_in(line);
  if (!object.contains("Path")) return std::nullopt;
  const auto path = field_of<std::string>(object, "Path");
  const auto is_folder = object.contains("IsDir") ? field_of<bool>(object, "IsDir") : false;
  if (!path || path->find('\0') != std::string::npos || !is_folder) {
    throw Error(Failure::kIo, "cannot understand what rclone lists: " + quote(line),
                "check that `rclone lsjson` works on the remote");
  }
  Entry entry{.path = *path, .permissions = {0600, 0}};
  if (*is_folder) {
    entry.type = FileType::kFolder;
    return entry;
  }
  // rclone gives the size -1 for a file that is made on demand, such as a document of an online
  // office.
  const auto size = field_of<std::uint64_t>(object, "Size");
  if (!size) {
    throw Error(Failure::kIo, "rclone cannot tell the size of " + printable(*path),
                "copy that file with rclone itself");
  }
  // The time is only used to tell one state of a file from another, so a hash of its text will do.
  const Digest time = hash(field_of<std::string>(object, "ModTime").value_or(""));
  entry.stamp = {.size = *size, .mtime_ns = static_cast<std::int64_t>(time.low)};
  return entry;
}

RcloneLog parse_rclone_log(std::string_view line) {
  const json entry = object_in(line);
  if (entry.contains("stats"))
    return {.bytes = field_of<std::uint64_t>(entry["stats"], "bytes").value_or(0)};
  // A message that ends rclone may be plain text, of which only the first line has a date.
  const bool has_date = line.size() > 4 && is_digit(line.front()) && line[4] == '/';
  const std::string text = field_of<std::string>(entry, "msg").value_or(std::string(line));
  return {.message = replace_all(std::string(trim(text)), "\n\t", " "),
          .continues = entry.empty() && !has_date};
}

}  // namespace stage
