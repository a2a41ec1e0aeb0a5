#include <algorithm>
#include <map>
#include <memory>
#include <utility>

#include "core/items/manifest.h"
#include "core/items/shard_reader.h"
#include "core/removal/copy_proof.h"
#include "io/base/path.h"
#include "io/fs/nfs.h"
#include "io/fs/tree.h"

namespace stage {
namespace {

// What a moved source was found to hold, and the copies that were found to hold the same.
struct MoveEvidence {
  Context& context;
  MovedSource source;
  Contents contents;  // Every file is hashed.
  std::vector<std::shared_ptr<ItemCopy>> copies;
  std::optional<Contents> bundled;  // What is on storage, if the source is a bundled item.

  const Contents& stored() const { return bundled ? *bundled : contents; }

  // Pairs each file that now lies at `now_at` in the trash with the source's entry for it. The
  // second entry of each pair has the file's path from the trash folder.
  std::vector<std::pair<const Entry*, Entry>> files_at(const std::vector<std::string>& now_at) {
    const std::vector<std::string>& paths = source.paths;
    std::map<std::string, const Entry*> by_stored_path;
    for (const Entry& entry : stored().entries()) by_stored_path[entry.stored_path()] = &entry;
    std::vector<std::pair<const Entry*, Entry>> files;
    const auto see = [&](const std::string& was_at, const std::string& in_trash,
                         const FileStatus& status) {
      const std::string path =
          is_within(was_at, source.root) ? relative_to(was_at, source.root) : "";
      const auto known = by_stored_path.find(path);
      const Entry* entry = known != by_stored_path.end() ? known->second : nullptr;
      if (is_python_cache(path) || source.is_left_out(path) || is_deleted_but_open(name_of(was_at)))
        return;
      // A link that leads out of the source was copied as its target, and the target stays.
      if (entry == nullptr || (status.type != entry->type && status.type != FileType::kLink)) {
        throw Error(
            Failure::kDamaged, "the copy lacks " + was_at + ", so the source was not removed",
            "run the command again; if it fails again, move that file out of the source first");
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
      const bool is_link_to_root = status->type == FileType::kLink && source.is_whole_root;
      if (paths[i] != source.root && !is_link_to_root) see(paths[i], name_of(now_at[i]), *status);
      if (status->type != FileType::kFolder) continue;
      walk(context.disk.open_folder(now_at[i]), context.depth(), [&](const WalkEntry& found) {
        if (paths[i] == source.root && found.path == kStateFolder &&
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
      if (std::ranges::equal(stored().pieces_of(*entry), hashed.pieces_of(*hashed.find(file.path))))
        continue;
      for (const auto& copy : copies) copy->forget_source();
      throw StaleCopy(join(source.root, entry->path));
    }
  }
};

// The shards of a bundled source, and the entries beside them. Returns nothing for another source.
std::optional<Contents> stored_part_of(const Listing& listing) {
  if (listing.shard_reader() == nullptr) return std::nullopt;
  std::map<std::string_view, const Contents*> lists;
  for (const Contents* list : {&listing.contents(), &listing.shard_reader()->shards()}) {
    for (const Entry& entry : list->entries()) {
      if (!entry.form.is_in_shard) lists[entry.path] = list;
    }
  }
  Contents part;
  for (const auto& [path, list] : lists)
    part.append(*list->find(path), list->pieces_of(*list->find(path)));
  return part;
}

}  // namespace

std::vector<std::string> lost_execute_bits(const Contents& source, const Contents& copy) {
  std::vector<std::string> lost;
  for (const Entry& entry : source.entries()) {
    const Entry* other = entry.is_executable() ? copy.find(entry.path) : nullptr;
    if (other != nullptr && other->is_file() && !other->is_executable()) lost.push_back(entry.path);
  }
  return lost;
}

void check_execute_bits(const Contents& source, const Contents& copy, const std::string& location) {
  const std::vector<std::string> lost = lost_execute_bits(source, copy);
  if (lost.empty()) return;
  throw Error(Failure::kDamaged,
              join(location, lost.front()) +
                  " lacks the execute bit of its source, so the source was not removed",
              "make a new copy under another name with --as");
}

// The source is compared here, before it is renamed, since its links lead from its own place.
CopyProof CopyProof::of_source(Context& context, MovedSource source, Listing& listing,
                               std::vector<std::shared_ptr<ItemCopy>> copies) {
  Contents& contents = listing.contents();
  for (const std::shared_ptr<ItemCopy>& copy : copies) {
    if (copy->is_mine()) copy->recall(contents);  // A teammate's stamps prove nothing.
    listing.hash(compare(copy->unbundled(), contents).unread, {});
    Differences differences = compare(copy->unbundled(), contents);
    differences.ignore_python_cache();
    if (!differences.identical()) {
      throw Error(Failure::kDamaged,
                  source.path + " has changed since it was copied to " + copy->location() +
                      ", so it was not removed",
                  "run the command again");
    }
    if (&copy->unbundled() != &copy->manifest())
      check_execute_bits(contents, copy->unbundled(), copy->location());
  }
  const auto moved = std::make_shared<MoveEvidence>(MoveEvidence{
      context, std::move(source), contents, std::move(copies), stored_part_of(listing)});
  return {moved->copies.front()->location(), [moved](const std::vector<std::string>& now_at) {
            moved->check_original(now_at);
            for (const auto& copy : moved->copies) copy->confirm(moved->contents);
          }};
}

}  // namespace stage
