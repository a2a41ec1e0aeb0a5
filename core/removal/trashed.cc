#include "core/removal/trashed.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "core/base/escape.h"
#include "core/base/text.h"
#include "core/base/whole_number.h"
#include "io/base/hash.h"
#include "io/base/path.h"

namespace stage {
namespace {

constexpr std::array<std::string_view, 5> kTrashStates{"unchecked", "removed", "discarded",
                                                       "dropped", "deleted"};
constexpr std::size_t kMaxOriginBytes = 160;          // The other fields take up to 95 of the 255.
constexpr std::string_view kLinkPrefix = "%origin-";  // No escaped text starts so.
constexpr std::int64_t kMaxSeconds = std::int64_t{1} << 33;

std::string origin_field(const std::string& origin, const std::string& root) {
  if (origin.empty()) return {};
  std::string escaped = replace_all(escape_name(relative_to(origin, root)), "/", "%2F");
  if (escaped.size() <= kMaxOriginBytes) return escaped;
  return std::string(kLinkPrefix) + hash(escaped).hex();
}

}  // namespace

std::optional<Trashed> read_trashed(const Folder& trash, const std::string& name,
                                    const std::string& root) {
  std::array<std::string_view, 4> fields;
  std::string_view rest = name;
  for (std::string_view& field : fields) {
    const std::size_t dot = rest.find('.');
    if (dot == std::string_view::npos) return std::nullopt;
    field = rest.substr(0, dot);
    rest.remove_prefix(dot + 1);
  }
  const auto* fate = std::ranges::find(kTrashStates, fields[1]);
  const std::int64_t seconds = whole_number<std::int64_t>(fields[2]).value_or(-1);
  const std::string field(rest);
  const std::optional<std::string> origin = field.starts_with(kLinkPrefix) && trash.status_of(field)
                                                ? trash.read_link(field)
                                                : unescape_name(field);
  if (fields[0] != "1" || fate == kTrashStates.end() || seconds < 0 || seconds > kMaxSeconds ||
      !origin || !is_tidy_relative(*origin))
    return std::nullopt;
  const std::optional<FileStatus> status = trash.status_of(name);
  if (!status) return std::nullopt;
  const bool is_marked = status->type == FileType::kFolder && status->mode == kModeOfTheDeleted;
  return Trashed{.path = trash.path_of(name),
                 .origin = origin->empty() ? "" : join(root, *origin),
                 .fate = is_marked ? TrashState::kDeleted
                                   : static_cast<TrashState>(fate - kTrashStates.begin()),
                 .time = Time(std::chrono::seconds(seconds)),
                 .writer = std::string(fields[3])};
}

std::string name_for(const Folder& trash, const Trashed& entry, const std::string& root) {
  const std::string origin = origin_field(entry.origin, root);
  if (origin.starts_with(kLinkPrefix) && !trash.status_of(origin)) {
    trash.make_link(origin, relative_to(entry.origin, root));
    trash.sync();
  }
  return fmt::format(
      "1.{}.{}.{}.{}", kTrashStates.at(static_cast<std::size_t>(entry.fate)),
      std::chrono::floor<std::chrono::seconds>(entry.time).time_since_epoch().count(), entry.writer,
      origin);
}

void forget_origin(const Folder& trash, const std::string& origin, const std::string& root) {
  const std::string link = origin_field(origin, root);
  if (!link.starts_with(kLinkPrefix)) return;
  const auto needs_it = [&](const std::string& name) { return name.ends_with("." + link); };
  if (std::ranges::none_of(trash.names(), needs_it)) trash.remove_file(link);
}

}  // namespace stage
