#include <algorithm>
#include <map>
#include <memory>

#include "core/items/durability.h"
#include "core/remotes/known_source.h"
#include "core/remotes/remote_folder.h"
#include "core/removal/copy_proof.h"
#include "core/transfer/source.h"
#include "io/base/path.h"
#include "io/fs/links.h"
#include "io/fs/nfs.h"

namespace stage {
namespace {

// The files that may be executed in `source`, and not in `copy`.
std::vector<const Entry*> lost_execute_bits(const Contents& source, const Contents& copy) {
  std::vector<const Entry*> lost;
  for (const Entry& entry : source.entries()) {
    const Entry* other = entry.is_executable() ? copy.find(entry.path) : nullptr;
    if (other != nullptr && !other->is_executable()) lost.push_back(other);
  }
  return lost;
}

void check_execute_bits(const Contents& source, const Contents& copy, const std::string& location) {
  const std::vector<const Entry*> lost = lost_execute_bits(source, copy);
  if (lost.empty()) return;
  throw Error(Failure::kDamaged,
              join(location, lost.front()->path) + " lacks its source's execute bit, so that stays",
              "make a new copy, by giving it another name with --as");
}

// Modes are no part of an item's identity, so an earlier copy may have other ones.
void mend_execute_bits(Context& context, const Contents& source, Item& item) {
  Listing listing(context, item.path());
  item.reveal(listing.contents());
  for (const Entry* entry : lost_execute_bits(source, listing.contents())) {
    const std::string path = join(item.path(), entry->stored_path());
    const File file = open_resolved(context.disk, parent_of(path)).open_to_read(name_of(path));
    const std::uint32_t mode = file.status().mode;
    file.set_mode(mode | (mode & 0444) >> 2);
  }
  if (lost_execute_bits(source, item.contents()).empty()) return;
  Contents mended;
  for (const Entry& listed : item.contents().entries()) {
    Entry entry = listed;
    const Entry* original = source.find(entry.path);
    if (original != nullptr && original->is_executable()) entry.permissions.mode |= 0100;
    mended.append(std::move(entry), item.contents().pieces_of(listed));
  }
  item.replace_state_file(kManifestFile,
                          [&](const File& file) { write_manifest(file, item.header(), mended); });
}

// What a source was found to hold, and the copies that were found to hold the same.
struct MovedSource {
  Context& context;
  SourceSpec spec;
  Contents contents;  // All hashed.
  std::vector<std::string> paths;
  std::vector<Item> items;
  std::vector<FarCopy> far_copies;

  // The source's own entries, for the files that now lie at `now_at` in the trash. The second of
  // each pair has the path from the trash.
  std::vector<std::pair<const Entry*, Entry>> files_at(const std::vector<std::string>& now_at) {
    std::map<std::string, const Entry*> by_stored_path;
    for (const Entry& entry : contents.entries()) by_stored_path[entry.stored_path()] = &entry;
    std::vector<std::pair<const Entry*, Entry>> files;
    const auto see = [&](const std::string& was_at, const std::string& in_trash,
                         const FileStatus& status) {
      const std::string path = is_within(was_at, spec.root) ? relative_to(was_at, spec.root) : "";
      const auto known = by_stored_path.find(path);
      const Entry* entry = known != by_stored_path.end() ? known->second : nullptr;
      if (is_python_cache(path) || spec.is_dropped_leftover(path) ||
          is_deleted_but_open(name_of(was_at)))
        return;
      // A link that leads out was copied as what it leads to, and that stays.
      if (entry == nullptr || (status.type != entry->type && status.type != FileType::kLink)) {
        throw Error(Failure::kDamaged, "the copy lacks " + was_at,
                    "run the command again, after removing that if it is not needed");
      }
      if (status.type != FileType::kFile) return;
      Entry file = Entry::from_status(in_trash, status);
      if (file.stamp.size != entry->stamp.size || (file.is_executable() && !entry->is_executable()))
        throw ChangedError(was_at);
      file.form.packing = entry->form.packing;
      file.original_size = entry->original_size;
      files.emplace_back(entry, std::move(file));
    };
    for (std::size_t i = 0; i < paths.size(); ++i) {
      const std::optional<FileStatus> status = context.disk.status_of(now_at[i]);
      if (!status) throw ChangedError(paths[i]);
      const bool is_link_to_root = status->type == FileType::kLink && spec.names.empty();
      if (paths[i] != spec.root && !is_link_to_root) see(paths[i], name_of(now_at[i]), *status);
      if (status->type != FileType::kFolder) continue;
      walk(context.disk.open_folder(now_at[i]), context.depth(), [&](const WalkEntry& found) {
        if (paths[i] == spec.root && found.path == kStateFolder &&
            context.disk.status_of(join(join(now_at[i], kStateFolder), kManifestFile)))
          return false;  // The copy has a manifest of its own.
        see(join(paths[i], found.path), join(name_of(now_at[i]), found.path), found.status);
        return true;
      });
    }
    return files;
  }

  void check_original(const std::vector<std::string>& now_at) {
    const std::vector<std::pair<const Entry*, Entry>> files = files_at(now_at);
    std::deque<Entry> entries;
    std::vector<std::string> unread;
    for (const auto& [entry, file] : files) unread.push_back(entries.emplace_back(file).path);
    Listing doomed(context, context.disk.open_folder(parent_of(now_at.front())), Links::kKeep,
                   Contents(std::move(entries)));
    doomed.hash(unread, {});
    const Contents& hashed = doomed.contents();
    for (const auto& [entry, file] : files) {
      if (std::ranges::equal(contents.pieces_of(*entry), hashed.pieces_of(*hashed.find(file.path))))
        continue;
      for (Item& item : items) item.remember_source(Contents());
      throw StaleCopy(join(spec.root, entry->path));
    }
  }

  void secure_copies() const {
    for (const Item& checked : items) {
      Item item = Item::open(context, checked.path());
      Listing listing(context, item.path());
      const Reading reading = item.is_mine() ? Reading::kAsNeeded : Reading::kEverything;
      if (item.header().id != checked.header().id || !item.inspect(reading, listing).identical())
        throw ChangedError(item.path());
      check_execute_bits(contents, listing.contents(), item.path());
      make_durable(context, item.path());
    }
    for (const FarCopy& copy : far_copies) {
      if (!copy.is_as_read()) throw ChangedError(copy.location);
    }
  }
};

}  // namespace

// Links are followed here, from the source's own place.
CopyProof CopyProof::of_source(Context& context, Source& source,
                               const std::vector<std::string>& paths,
                               const std::vector<std::string>& items,
                               const std::vector<FarCopy>& far_copies) {
  const auto changed_since = [&](const std::string& copy) {
    return Error(
        Failure::kDamaged,
        source.spec().path + " has changed since it was copied to " + copy + ", so it stays",
        "run the command again");
  };
  Contents& contents = source.contents();
  std::vector<Item> opened;
  for (const std::string& path : items) {
    source.check_apart_from(path);
    Item& item = opened.emplace_back(Item::open(context, path));
    if (item.is_mine()) item.recall(contents);  // A teammate's stamps prove nothing.
    source.listing().hash(compare(item.contents(), contents).unread, {});
    Differences differences = compare(item.contents(), contents);
    differences.ignore_python_cache();
    if (!differences.identical() || differences.holds_other_data()) throw changed_since(path);
    if (item.is_mine()) mend_execute_bits(context, contents, item);
  }
  if (!far_copies.empty()) remember_id(context, source, hashed_id(source));
  for (const FarCopy& copy : far_copies) {
    if (!copy.holds(source)) throw changed_since(copy.location);
    if (std::ranges::none_of(contents.entries(), &Entry::is_executable)) continue;
    const RemotePlace place = locate_remote(context, copy.location).value();
    check_execute_bits(contents, RemoteFolder::open_item(context, place).manifest(), copy.location);
  }
  const auto moved = std::make_shared<MovedSource>(
      MovedSource{context, source.spec(), contents, paths, std::move(opened), far_copies});
  return {items.empty() ? far_copies.front().location : items.front(),
          [moved](const std::vector<std::string>& now_at) {
            moved->check_original(now_at);
            moved->secure_copies();
          }};
}

}  // namespace stage
