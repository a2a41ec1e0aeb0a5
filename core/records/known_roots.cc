#include "core/records/known_roots.h"

#include "core/base/escape.h"
#include "core/tiers/file_id.h"
#include "io/base/mounts.h"
#include "io/base/path.h"
#include "io/engine/stalls.h"
#include "io/fs/text_file.h"
#include "io/process/process_token.h"

namespace stage {
namespace {

constexpr const char* kMarkFile = "mark.json";
constexpr std::size_t kMaxMarkBytes = 1024;

struct StorageMark {
  static constexpr const char* kFormat = "storage";
  void encode(nlohmann::ordered_json& json, const std::string& /*root*/) const {
    json["mark"] = text;
  }

  std::string text;
};

}  // namespace

KnownRoots KnownRoots::decode(const StoredRecord& stored) {
  KnownRoots known{.unsorted_until_ns = stored.json.signed_number("unsorted_until_ns")};
  for (std::uint64_t i = 0, count = stored.json.number("roots"); i < count; ++i) {
    const StoredJson json = stored.json.object(std::to_string(i).c_str());
    known.roots.push_back(
        {.cluster = static_cast<std::uint16_t>(json.number("cluster")),
         .tier = json.text("tier"),
         .path = json.text("path"),
         .is_purged = json.flag("purged"),
         .id = {json.number("inode"), json.signed_number("birth_ns")},
         .group = static_cast<std::uint32_t>(json.number("group")),
         .mount = json.text("mount"),
         .mount_id = {json.number("mount_inode"), json.signed_number("mount_birth_ns")},
         .mark = json.text("mark")});
    if (!known.roots.back().path.starts_with('/')) throw json.damaged("a path is not resolved");
  }
  return known;
}

void KnownRoots::encode(nlohmann::ordered_json& json, const std::string& /*root*/) const {
  json["unsorted_until_ns"] = unsorted_until_ns;
  json["roots"] = roots.size();
  for (std::size_t i = 0; i < roots.size(); ++i) {
    const KnownRoot& one = roots[i];
    json[std::to_string(i)] = {{"cluster", one.cluster},
                               {"tier", escape_name(one.tier)},
                               {"path", escape_name(one.path)},
                               {"purged", one.is_purged},
                               {"inode", one.id.inode},
                               {"birth_ns", one.id.birth_ns},
                               {"group", one.group},
                               {"mount", escape_name(one.mount)},
                               {"mount_inode", one.mount_id.inode},
                               {"mount_birth_ns", one.mount_id.birth_ns},
                               {"mark", escape_name(one.mark)}};
  }
}

std::optional<KnownRoot> look_at_root(Context& context, const std::string& tier,
                                      const std::string& path, const KnownRoot* expected) {
  if (context.caller.stalls != nullptr) context.caller.stalls->limit(path, "the tier " + tier);
  const std::optional<FileStatus> status = context.disk.status_of(path);
  if (!status || status->type != FileType::kFolder) return std::nullopt;
  if (expected != nullptr && expected->id.is_surely(FileId::of(status))) return *expected;
  const std::string mount = mount_point_holding(path);
  return KnownRoot{.tier = tier,
                   .path = path,
                   .id = FileId::of(status),
                   .group = status->group,
                   .mount = mount,
                   .mount_id = FileId::of(context.disk.status_of(mount)),
                   .mark = mark_in(context, path)};
}

std::vector<std::string> own_state_folders(const Context& context, const std::string& root) {
  const std::string id = std::to_string(context.caller.user.id);
  return {join(join(root, kStateFolder), "user-" + id),
          join(join(root, std::string(kUserStatePrefix) + id), "user-" + id)};
}

std::string mark_in(Context& context, const std::string& root) {
  for (const std::string& folder : own_state_folders(context, root)) {
    try {
      if (const auto file = context.disk.find_file(join(join(folder, "storage"), kMarkFile)))
        return StoredJson(read_whole(*file, kMaxMarkBytes), file->path()).text("mark");
    } catch (const Error& error) {
      if (!is_bad_or_closed_record(error)) throw;
    }
  }
  return {};
}

std::string leave_mark_in(Context& context, const std::string& root) {
  RecordStore<StorageMark>(context, TierState(context, root), StateSection::kStorage)
      .add(kMarkFile, {unique_suffix()});
  return mark_in(context, root);
}

}  // namespace stage
