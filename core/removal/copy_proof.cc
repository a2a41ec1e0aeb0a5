#include "core/removal/copy_proof.h"

#include <algorithm>

#include "core/items/durability.h"
#include "core/items/item.h"
#include "core/items/originals.h"
#include "core/items/unbundle.h"
#include "core/locations/hub_cache.h"
#include "core/records/plan.h"
#include "core/tiers/state.h"
#include "io/base/path.h"
#include "io/fs/links.h"

namespace stage {
namespace {

bool is_in_a_cache(Context& context, const std::string& path) {
  const std::string& root = context.root_of(*context.tier_of(path));
  for (std::string folder = path; folder != root; folder = parent_of(folder)) {
    if (context.disk.status_of(join(folder, "CACHEDIR.TAG"))) return true;
  }
  return hub_repository_holding(path).has_value();
}

// Where `path` lies on storage, which for a file of a packed item is under a name with a suffix.
ResolvedPath stored_place(Context& context, const std::string& path) {
  if (const std::optional<FileStatus> status = context.disk.status_of(path)) return {path, status};
  Originals originals(context, parent_of(path));
  const Entry* packed = originals.packed_as(name_of(path));
  if (packed == nullptr) return {path};
  const std::string stored = stored_path(path, packed->form);
  return {stored, context.disk.status_of(stored)};
}

// One side of a comparison: a folder or a lone file. Links are not followed, and packed files are
// listed as their originals.
struct Side {
  Side(Context& context, const std::string& path, const FileStatus& its_status)
      : status(its_status),
        is_folder(status.type == FileType::kFolder),
        listing(is_folder
                    ? Listing(context, path)
                    : Listing(context, context.disk.enter_folder(parent_of(path)), Links::kKeep,
                              Contents({Entry::from_status(name_of(path), status)}))),
        item(Item::find_usable(context, is_folder ? path : parent_of(path))) {
    Originals(context, is_folder ? path : parent_of(path)).reveal(listing.contents());
  }

  // Lists a bundled item by its members. Returns false unless its shards are known to be unchanged.
  bool list_members(Context& context, Reading reading) {
    if (!is_folder || !item || !item->is_bundled()) return true;
    // A teammate's manifest proves nothing, so those members are read.
    const bool is_trusted = item->is_mine() || reading == Reading::kNone;
    const Differences state = item->inspect(is_trusted ? reading : Reading::kEverything);
    if (!state.changed.empty() || !state.unread.empty()) return false;
    unbundle(context, *item, item->read_unbundled(), listing, {.expects_manifest = is_trusted});
    return true;
  }

  const Entry* counterpart_of(const Entry& entry) const {
    return is_folder ? listing.contents().find(entry.path) : &listing.contents().entries().front();
  }

  FileStatus status;
  bool is_folder;
  Listing listing;
  std::optional<Item> item;
};

// With Reading::kNone the answer is no proof, since it takes anyone's stamps at their word.
bool has_all_of(Side& original, Side& copy, Reading reading) {
  for (Side* witness : {&original, &copy}) {
    // A teammate's stamps prove nothing.
    if (!witness->item || (!witness->item->is_mine() && reading != Reading::kNone) ||
        !witness->item->is_readable())
      continue;
    witness->item->recall(original.listing.contents());
    witness->item->recall(copy.listing.contents());
  }
  std::vector<std::string> paths;
  std::vector<std::string> paths_in_copy;
  for (const Entry& entry : original.listing.contents().entries()) {
    if (is_python_cache(entry.path)) continue;
    const Entry* other = copy.counterpart_of(entry);
    if (other == nullptr || other->type != entry.type || other->size() != entry.size() ||
        other->target != entry.target)
      return false;
    if (!entry.is_file()) continue;
    // Equal stamps show a hard link. Devices differ between mounts of one network file system.
    if (other->stamp == entry.stamp) return false;
    paths.push_back(entry.path);
    paths_in_copy.push_back(other->path);
  }
  if (reading != Reading::kNone) {
    original.listing.hash(paths, {});
    copy.listing.hash(paths_in_copy, {});
  }
  return std::ranges::all_of(paths, [&](const std::string& path) {
    const Entry& entry = *original.listing.contents().find(path);
    return original.listing.contents().is_hashed(entry) &&
           std::ranges::equal(original.listing.contents().pieces_of(entry),
                              copy.listing.contents().pieces_of(*copy.counterpart_of(entry)));
  });
}

bool is_lasting_copy(Context& context, const std::string& original, const std::string& copy,
                     Reading reading = Reading::kAsNeeded) {
  try {
    const ResolvedPath resolved = stored_place(context, resolve_path(context.disk, copy).path);
    const auto [stored, status, link_owners] = stored_place(context, original);
    if (!status || !resolved.status || status->type != resolved.status->type ||
        status->type == FileType::kSpecial || is_within(resolved.path, stored) ||
        !is_lasting_place(context, resolved.path)) {
      return false;
    }
    Side ours(context, stored, *status);
    Side theirs(context, resolved.path, *resolved.status);
    return ours.list_members(context, reading) && theirs.list_members(context, reading) &&
           has_all_of(ours, theirs, reading);
  } catch (const Error& error) {
    if (error.failure() == Failure::kStopped) throw;
    if (error.failure() == Failure::kIo) {
      context.reporter.warn(std::string("cannot compare with another copy: ") + error.what());
    } else {
      context.reporter.detail(error.what());
    }
    return false;
  }
}

}  // namespace

bool is_lasting_place(Context& context, const std::string& path) {
  return is_lasting(context, path) && !is_in_a_cache(context, path);
}

bool seems_lasting_copy(Context& context, const std::string& original, const std::string& copy) {
  return is_lasting_copy(context, original, copy, Reading::kNone);
}

std::optional<CopyProof> CopyProof::find(Context& context, const std::string& path,
                                         const std::string& part, const std::string& copy) {
  if (!is_lasting_copy(context, join(path, part), copy)) return std::nullopt;
  return CopyProof(copy, [&context, path, part, copy](const std::vector<std::string>& now_at) {
    if (!is_lasting_copy(context, join(now_at.front(), part), copy))
      throw StalePlanError(path, copy + " is no longer a copy of it");
    make_durable(context, stored_place(context, resolve_path(context.disk, copy).path).path);
  });
}

}  // namespace stage
