#include "core/items/purged_items.h"

#include <algorithm>
#include <cerrno>

#include "core/base/escape.h"
#include "core/items/stamps.h"
#include "core/items/version_name.h"
#include "io/base/path.h"

namespace stage {
namespace {

// The name comes first, so that a name's records are found without reading any other.
std::string publication_file(const std::string& path) {
  return short_hash(name_without_version(name_of(path))) + "-" + short_hash(path) + ".json";
}

bool is_on_purged_tier(Context& context, const std::string& path) {
  const Tier* tier = context.tier_of(path);
  return tier != nullptr && tier->purge_after;
}

// After a failure of the storage the record may well be there, and its path must not be given up
// or given to other content. A home that hangs is the exception, since jobs must start without it.
Problem unless_storage_failed(Context& context) {
  return [&context](const Error& error) {
    if (!is_bad_or_closed_record(error) && error.code() != ETIME) throw Error(error);
    context.reporter.detail(error.what());
  };
}

}  // namespace

Publication Publication::decode(const StoredRecord& stored) {
  const StoredJson& json = stored.json;
  return {json.text("path"), json.digest("id"), read_item_form(json), read_item_kind(json),
          json.text("source")};
}

void Publication::encode(nlohmann::ordered_json& json, const std::string& /*root*/) const {
  json["path"] = escape_name(path);
  json["id"] = id.hex();
  if (!form.is_plain()) json["packing"] = to_string(form);
  json["kind"] = to_string(kind);
  json["source"] = escape_name(source);
}

std::optional<Publication> Publications::at(const std::string& path) const {
  std::optional<Publication> found;
  if (!is_on_purged_tier(context_, path)) return found;
  go_on_after([&] { found = store_.find(publication_file(path)); },
              unless_storage_failed(context_));
  return found;
}

std::vector<Publication> Publications::named(const std::string& name) const {
  std::vector<Publication> found;
  const Problem pass_over = unless_storage_failed(context_);
  go_on_after([&] { found = store_.all(pass_over, short_hash(name)); }, pass_over);
  std::ranges::sort(found, {}, &Publication::path);
  return found;
}

void Publications::remember(const Publication& publication) const {
  if (!is_on_purged_tier(context_, publication.path)) return;
  context_.update_records("remember " + publication.path, [&] {
    if (at(publication.path) != publication)
      store_.put(publication_file(publication.path), publication);
  });
}

void Publications::forget(const std::string& path) const {
  if (at(path)) store_.remove(publication_file(path));
}

bool has_lost_manifest(Context& context, const std::string& path) {
  if (const std::optional<Folder> state = context.disk.find_folder(join(path, kStateFolder))) {
    const std::vector<std::string> names = state->names();
    return names.empty() || names == std::vector<std::string>{kStampsFile};
  }
  // Some purges take empty folders too. An item's files are read-only, which tells its remains from
  // a folder that the user has made in its place.
  const std::optional<Folder> folder =
      Publications(context).at(path) ? context.disk.find_folder(path) : std::nullopt;
  if (!folder) return false;
  bool has_files = false;
  for (const std::string& name : folder->names()) {
    const std::optional<FileStatus> status = folder->status_of(name);
    if (!status || status->type != FileType::kFile) continue;
    if ((status->mode & 0222) == 0) return true;
    has_files = true;
  }
  return !has_files;
}

}  // namespace stage
