#include "core/transfer/purged_source.h"

#include <algorithm>
#include <utility>

#include "core/items/item_records.h"
#include "core/records/record_file.h"
#include "core/space/copies.h"
#include "core/transfer/local_store.h"
#include "io/base/path.h"
#include "io/fs/tree.h"
#include "policies/publishing.h"

namespace stage {
namespace {

constexpr std::chrono::days kRemoteRecordLife{180};

std::string sent_source_name(const SourceSpec& spec) {
  return short_hash(spec.path + "\n" + spec.selection()) + ".sent";
}

void clear_old_records(Context& context, const Folder& folder) {
  for (const std::string& name : folder.names()) {
    if (!name.ends_with(".json") && !name.ends_with(".sent")) continue;
    const std::optional<FileStatus> status = folder.status_of(name);
    if (status && time_from_ns(status->stamp.mtime_ns) < context.caller.now() - kRemoteRecordLife)
      remove_entry(folder, name, context.depth());
  }
}

// For a source that lacks some of the item's files. Reads only what no stamp vouches for, and only
// up to the first difference.
bool is_saved_anew(StoredFolder& item, Source& source) {
  const Contents& manifest = item.unbundled();
  const LoadedFiles loaded = loaded_files(manifest);
  if (item.is_mine()) item.recall(source.contents());
  std::vector<std::string> unread = source.compare_to(manifest).unread;
  std::erase_if(unread, [&](const std::string& path) { return !loaded.is_bulk(path); });
  source.listing().hash(unread, {.while_equal_to = &manifest});
  Differences found = source.compare_to(manifest);
  const auto is_folder_in = [](const Contents& tree) {
    return [&tree](const std::string& path) { return tree.find(path)->type == FileType::kFolder; };
  };
  std::erase_if(found.missing, is_folder_in(manifest));
  std::erase_if(found.extra, is_folder_in(source.contents()));
  return loaded.is_saved_anew(found.missing, found.changed, found.extra);
}

// The path of a local item among `copies` that the caller published with the content `id`, if any.
std::string own_copy_among(Context& context, const StoredFolders& copies, const Digest& id) {
  for (const std::shared_ptr<StoredFolder>& copy : copies) {
    const std::string& path = copy->location();
    if (copy->header().id != id || !path.starts_with('/')) continue;
    const std::optional<ItemRecord> record = Records(context, parent_of(path)).item_at(path);
    if (record && find_own_item(context, *record)) return path;
  }
  return "";
}

}  // namespace

void check_not_purged(Context& context, Source& source, StoredFolders versions) {
  const SourceSpec& spec = source.spec();
  const Tier* tier = spec.origin.empty() ? context.tier_of(spec.root) : nullptr;
  if (spec.force || !(spec.origin_is_purged || (tier != nullptr && tier->purge_after))) return;
  const std::chrono::seconds term = tier != nullptr ? *tier->purge_after : std::chrono::seconds(0);
  for (const ItemRecord& record : recorded_items(context, name_of(spec.location())))
    versions.push_back(local_item(context, Item::find_usable(context, record.path)));
  const auto sent = versions.emplace_back(local_item(context, find_sent_source(context, spec)));
  std::erase_if(versions, [&](const std::shared_ptr<StoredFolder>& item) {
    return !item || !is_made_from(*item, spec.location(), spec.selection());
  });
  sort_newest_first(versions);

  for (const std::shared_ptr<StoredFolder>& item : versions) {
    if (!item->is_readable()) continue;
    std::vector<std::string> lost = source.compare_to(item->unbundled()).missing;
    std::erase_if(lost, [&](const std::string& path) {
      const Entry& entry = *item->unbundled().find(path);
      return !entry.is_file() || spec.is_dropped_leftover(path) ||
             !may_be_purged(entry.purge_clock, term, context.caller.now());
    });
    const ItemKind kind = item->header().kind;
    const LossVerdict verdict =
        judge_loss({.lacks_old_files = !lost.empty(),
                    .is_saved_anew = !lost.empty() && is_saved_anew(*item, source),
                    .copy_took_what_was_left =
                        kind == ItemKind::kRescue || (item == sent && kind == ItemKind::kCopy)});
    if (verdict == LossVerdict::kWhole) return;
    if (verdict == LossVerdict::kThinned)
      throw PurgedError(spec.location(), lost,
                        own_copy_among(context, versions, item->header().id));
  }
}

std::optional<Item> find_sent_source(Context& context, const SourceSpec& spec) {
  std::optional<Item> sent;
  if (!spec.origin.empty()) return sent;
  go_on_after(
      [&] {
        const UserState records(context, kRemotesSection);
        if (!records.path().empty())
          sent = Item::find(context, join(records.path(), sent_source_name(spec)));
      },
      [&](const Error& error) { context.reporter.detail(error.what()); });
  return sent;
}

void remember_sent_source(Context& context, Source& source, ItemKind kind) {
  Contents& contents = source.contents();
  // A fetched source lies here only for the moment, and an item has a manifest of its own.
  if (!source.spec().origin.empty() || source.item() || !source.is_hashed()) return;
  context.update_records("remember the hash of " + source.spec().path, [&] {
    const UserState records(context, kRemotesSection);
    const Folder all = records.make();
    const Permissions of_folders{0700, all.status().group};
    const Folder item = make_folder(all, sent_source_name(source.spec()), of_folders);
    item.set_times_to_now();
    const Folder state = make_folder(item, kStateFolder, of_folders);
    replace_file(state, kManifestFile, records.file_permissions(all), [&](const File& file) {
      write_manifest(file, source.header_for(kind, {contents.packing()}), contents, {});
    });
    replace_file(state, kStampsFile, records.file_permissions(all),
                 [&](const File& file) { Stamps{.source = sightings_of(contents)}.write(file); });
    clear_old_records(context, all);
  });
}

}  // namespace stage
