#include "core/space/copies.h"

#include <algorithm>

#include "core/items/durability.h"
#include "core/items/originals.h"
#include "core/places/hub_cache.h"
#include "core/plan.h"
#include "io/path.h"

namespace stage {
namespace {

bool is_in_a_cache(Context& context, const std::string& path) {
  const std::string& root = context.root_of(*context.tier_of(path));
  for (std::string folder = path; folder != root; folder = parent_of(folder)) {
    if (context.disk.status_of(join(folder, "CACHEDIR.TAG"))) return true;
  }
  return hub_repository_holding(path).has_value();
}

// Where `path` lies: a file of a packed item has a suffix.
ResolvedPath stored_place(Context& context, const std::string& path) {
  if (const std::optional<FileStatus> status = context.disk.status_of(path)) return {path, status};
  Originals originals(context, parent_of(path));
  const Entry* packed = originals.packed_as(name_of(path));
  if (packed == nullptr) return {path};
  const std::string stored = stored_path(path, packed->form);
  return {stored, context.disk.status_of(stored)};
}

// A folder, or a lone file, as it is: a link is not what it leads to. Packed files stand for their
// originals.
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

  const Entry* counterpart_of(const Entry& entry) const {
    return is_folder ? listing.contents().find(entry.path) : &listing.contents().entries().front();
  }

  FileStatus status;
  bool is_folder;
  Listing listing;
  std::optional<Item> item;
};

bool has_all_of(Side& original, Side& copy) {
  for (Side* witness : {&original, &copy}) {
    // A teammate's stamps prove nothing.
    if (!witness->item || !witness->item->is_mine() || !witness->item->is_readable()) continue;
    witness->item->recall(original.listing.contents());
    witness->item->recall(copy.listing.contents());
  }
  std::vector<std::string> paths;
  std::vector<std::string> paths_in_copy;
  for (const Entry& entry : original.listing.contents().entries()) {
    const Entry* other = copy.counterpart_of(entry);
    if (other == nullptr || other->type != entry.type || other->size() != entry.size() ||
        other->target != entry.target)
      return false;
    if (!entry.is_file()) continue;
    // A hard link. The devices say nothing: each mount of a network file system has its own.
    if (other->stamp == entry.stamp) return false;
    paths.push_back(entry.path);
    paths_in_copy.push_back(other->path);
  }
  original.listing.hash(paths, {});
  copy.listing.hash(paths_in_copy, {});
  return std::ranges::all_of(original.listing.contents().entries(), [&](const Entry& entry) {
    return std::ranges::equal(original.listing.contents().pieces_of(entry),
                              copy.listing.contents().pieces_of(*copy.counterpart_of(entry)));
  });
}

}  // namespace

bool is_lasting_place(Context& context, const std::string& path) {
  return is_lasting(context, path) && !is_in_a_cache(context, path);
}

bool is_lasting_copy(Context& context, const std::string& original, const std::string& copy) {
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
    return has_all_of(ours, theirs);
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

void secure_copy(Context& context, const std::string& original, const std::string& copy,
                 const std::string& known_as) {
  if (!is_lasting_copy(context, original, copy))
    throw Doubt(known_as, copy + " is no longer a copy of it");
  make_durable(context, stored_place(context, resolve_path(context.disk, copy).path).path);
}

std::optional<Item> find_own_item(Context& context, const ItemRecord& record) {
  if (record.owner != context.caller.user.id) return std::nullopt;
  std::optional<Item> item = Item::find_usable(context, record.path);
  if (!item || !item->is_mine() || item->header().id != record.id) return std::nullopt;
  if (resolve_path(context.disk, record.path).path != record.path) return std::nullopt;
  return item;
}

const std::vector<ItemRecord>& Copies::records() {
  if (!records_) records_ = recorded_items(context_);
  return *records_;
}

void Copies::read_own_items() {
  if (by_source_) return;
  const std::vector<ItemRecord>& all = records();
  std::vector<std::optional<Item>> items(all.size());
  for_each_index(context_.scheduler, all.size(), context_.depth(), [&](std::size_t i) {
    go_on_after([&] { items[i] = find_own_item(context_, all[i]); },
                [&](const Error& error) { context_.reporter.warn(error.what()); });
  });
  by_source_.emplace();
  for (std::size_t i = 0; i < all.size(); ++i) {
    if (!items[i]) continue;
    by_source_->emplace(items[i]->header().provenance.source, Made{all[i], *items[i]});
    own_.insert(all[i].path);
  }
}

bool Copies::is_own(const ItemRecord& record) {
  read_own_items();
  return own_.contains(record.path);
}

std::vector<Copies::Made> Copies::made_from(const std::string& source) {
  read_own_items();
  std::vector<Made> made;
  for (auto at = by_source_->lower_bound(source);
       at != by_source_->end() && at->first.starts_with(source); ++at) {
    if (is_within(at->first, source)) made.push_back(at->second);
  }
  return made;
}

bool Copies::is_leaving(const std::string& path) const {
  for (std::string above = path; above != "/"; above = parent_of(above)) {
    if (leaving_.contains(above)) return true;
  }
  const auto below = leaving_.lower_bound(path + "/");
  return below != leaving_.end() && is_within(*below, path);
}

std::vector<Copies::Proof> Copies::candidates_for(const std::string& path,
                                                  const std::string& origin) {
  std::vector<Proof> candidates;
  if (const std::optional<Item> item = Item::find_usable(context_, path)) {
    const ManifestHeader& header = item->header();
    const Provenance& from = header.provenance;
    if (from.source.starts_with('/') && from.alias.empty()) {
      const bool is_lone_file = header.files == 1 && header.load_path == name_of(from.source);
      // A lone file lies inside its item, and nothing else may.
      const bool is_alone = is_lone_file && context_.disk.open_folder(path).names().size() == 2;
      candidates.push_back(
          {is_alone ? header.load_path : "", from.root.empty() ? from.source : from.root});
    }
    for (const ItemRecord& record : records()) {
      if (record.id == header.id && record.path != path) candidates.push_back({"", record.path});
    }
  }
  for (const Made& made : made_from(origin)) {
    if (made.item.header().provenance.source != origin) continue;
    candidates.push_back({"", made.item.path()});
    candidates.push_back({"", join(made.item.path(), name_of(origin))});
  }
  return candidates;
}

std::optional<Copies::Proof> Copies::lasting_copy_of(const std::string& path,
                                                     const std::string& origin) {
  for (const Proof& candidate : candidates_for(path, origin)) {
    if (!is_leaving(candidate.copy) &&
        is_lasting_copy(context_, join(path, candidate.original), candidate.copy))
      return candidate;
  }
  return std::nullopt;
}

}  // namespace stage
