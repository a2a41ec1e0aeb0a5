#include "core/items/item.h"

#include <cerrno>
#include <utility>

#include <algorithm>
#include "core/base/escape.h"
#include "core/items/durability.h"
#include "core/items/originals.h"
#include "core/items/unbundle.h"
#include "core/tiers/state.h"
#include "core/tiers/trust.h"
#include "io/base/error.h"
#include "io/base/path.h"
#include "io/fs/links.h"

namespace stage {
namespace {

std::string state_path(const std::string& item, const char* name) {
  return join(join(item, kStateFolder), name);
}

// A link in place of the state folder would lend an item the manifest of another.
std::optional<StoredFile> find_state_file(const Context& context, const std::string& item,
                                          const char* name) {
  const std::optional<Folder> state = context.disk.find_way_into(join(item, kStateFolder));
  return state ? find_stored(*state, name) : std::nullopt;
}

// A user who cannot write an item keeps their stamps for it in its tier, under this name.
std::string own_stamps_name(const std::string& item) { return hash(item).hex(); }

}  // namespace

Item::Item(Context& context, std::string path, FileStatus status, ManifestHeader header)
    : context_(&context), path_(std::move(path)), status_(status), header_(std::move(header)) {}

std::optional<Item> Item::find(Context& context, const std::string& path) {
  std::optional<FileStatus> status = context.disk.status_of(path);
  if (!status || status->type != FileType::kFolder) return std::nullopt;
  const std::optional<StoredFile> manifest = find_state_file(context, path, kManifestFile);
  if (!manifest) return std::nullopt;
  if (group_can_empty({status->mode, status->group}, status->group) &&
      manifest->owner != status->owner && manifest->owner != 0 &&
      name_of(parent_of(path)) == kPulledFolder)
    throw damaged_file(manifest->file.path(), "it belongs to " + user_name(manifest->owner) +
                                                  ", who does not own the copy");
  // If a teammate has put a manifest into the caller's folder, the item counts as the teammate's.
  if (context.is_mine(*status) && manifest->owner != 0) status->owner = manifest->owner;
  return Item(context, path, *status, ManifestReader(manifest->file).header());
}

std::optional<Item> Item::find_usable(Context& context, const std::string& path) {
  try {
    return find(context, path);
  } catch (const Error& error) {
    if (error.failure() == Failure::kIo) throw;
    context.reporter.detail(error.what());
    return std::nullopt;
  }
}

std::optional<Item> Item::holding(Context& context, std::string path) {
  for (; path != "/"; path = parent_of(path)) {
    try {
      if (!context.disk.status_of(state_path(path, kManifestFile))) continue;
    } catch (const Error& error) {
      if (error.failure() != Failure::kDenied) throw;
      continue;
    }
    if (std::optional<Item> item = find_usable(context, path)) return item;
  }
  return std::nullopt;
}

Item Item::open(Context& context, const std::string& path) {
  if (std::optional<Item> item = find(context, path)) return std::move(*item);
  if (!context.disk.status_of(path)) throw Error::from_errno(ENOENT, "open", path);
  throw Error(Failure::kNotFound, path + " is not a staged copy: stage has no list of its files",
              "to list its hashes, run: stage sums " + shell_quote(path));
}

std::optional<Item> Item::loaded_at(Context& context, const std::string& path) {
  std::optional<Item> holder = holding(context, parent_of(path));
  return holder && holder->load_path() == path ? holder : std::nullopt;
}

Item Item::open_at(Context& context, const std::string& path) {
  if (!find(context, path)) {
    if (std::optional<Item> holder = loaded_at(context, path)) return std::move(*holder);
  }
  return open(context, path);
}

bool Item::is_open_to_eviction() const {
  return header_.kind == ItemKind::kPull &&
         group_can_empty({status_.mode, status_.group}, status_.group);
}

// Where teammates can replace files, only those of the item's owner count.
std::optional<std::uint32_t> Item::only_owner() const {
  return is_open_to_eviction() ? std::optional(status_.owner) : std::nullopt;
}

bool Item::is_made_from(const std::string& source, const std::string& selection) const {
  const Provenance& from = header_.provenance;
  return !source.empty() && (from.source == source || from.alias == source) &&
         from.selection == selection;
}

bool Item::can_read(const Contents& (Item::*list)()) {
  try {
    (this->*list)();
    return true;
  } catch (const Error& error) {
    if (error.failure() == Failure::kIo) throw;
    context_->reporter.warn(error.what());
    return false;
  }
}

void Item::sync_name() const {
  context_->update_records("sync " + parent_of(path_),
                           [&] { context_->disk.open_folder(parent_of(path_)).sync(); });
}

std::string Item::load_path() const { return join(path_, header_.load_path); }

StoredFile Item::open_manifest() const {
  std::optional<StoredFile> manifest = find_state_file(*context_, path_, kManifestFile);
  if (!manifest) throw Error::from_errno(ENOENT, "open", state_path(path_, kManifestFile));
  return std::move(*manifest);
}

const Contents& Item::contents() {
  if (!contents_) {
    const StoredFile manifest = open_manifest();
    ManifestReader reader(manifest.file);
    if (reader.header().id != header_.id) throw ChangedError(manifest.file.path());
    contents_ = reader.read_contents();
  }
  return *contents_;
}

const Contents& Item::unbundled() {
  if (!is_bundled()) return contents();
  if (!unbundled_) unbundled_ = read_unbundled();
  return *unbundled_;
}

Contents Item::read_unbundled() {
  const StoredFile manifest = open_manifest();
  ManifestReader reader(manifest.file);
  if (reader.header().id != header_.id) throw ChangedError(manifest.file.path());
  Contents stored = reader.read_contents();
  if (!contents_) contents_ = std::move(stored);
  return reader.read_unbundled(*contents_);
}

bool Item::is_known_copy_of(Contents& source) {
  if ((is_packed() && !is_bundled()) || source.packing() != Packing::kPlain ||
      source.files() != header_.files || source.bytes() != header_.bytes)
    return false;
  const StoredFile manifest = open_manifest();
  ManifestReader reader(manifest.file);
  const Stamps& known = stamps();
  std::vector<Digest> pieces;
  const auto is_next_in_manifest = [&](const Entry& entry) {
    const std::optional<Entry> listed = reader.next(pieces);
    return listed && listed->path == entry.path && listed->type == entry.type &&
           listed->size() == entry.size() && listed->target == entry.target &&
           (source.is_hashed(entry) ? std::ranges::equal(pieces, source.pieces_of(entry))
                                    : known.recall(entry, pieces, source));
  };
  const std::vector<Digest> before(source.pieces().begin(), source.pieces().end());
  if (std::ranges::all_of(source.entries(), is_next_in_manifest) && !reader.next(pieces) &&
      source.id() == header_.id)
    return true;
  std::ranges::copy(before, source.pieces().begin());
  return false;
}

void Item::reveal(Contents& found) {
  if (is_packed()) Originals(contents()).reveal(found);
}

void Item::recall(Contents& found) {
  stamps().recall(contents(), found);
  const auto may_be_member = [&](const Entry& entry) {
    return !found.is_hashed(entry) && contents().find(entry.path) == nullptr;
  };
  if (is_bundled() && std::ranges::any_of(found.entries(), may_be_member))
    stamps().recall(unbundled(), found);
}

Differences Item::inspect(Reading reading) {
  // Without the whole list, nobody could take a file out of the shards.
  if (is_bundled() && reading == Reading::kEverything && !unbundled_) read_unbundled();
  if (!is_packed()) return inspect_against(contents(), reading);
  return unless_removed(contents(), [&] {
    Listing listing(*context_, path_);
    return inspect(reading, listing);
  });
}

Differences Item::inspect_against(const Contents& source, Reading reading) {
  return unless_removed(source, [&] {
    ItemCheck check(source, stamps(), reading, only_owner());
    check.add_all(*context_, context_->disk.open_folder(path_));
    return conclude(check, source);
  });
}

// If another process removes the item during `inspection`, all the `expected` files are missing.
Differences Item::unless_removed(const Contents& expected,
                                 const std::function<Differences()>& inspection) {
  try {
    return inspection();
  } catch (const Error& error) {
    if (error.code() != ENOENT || context_->disk.status_of(path_)) throw;
    return compare(expected, Contents());
  }
}

Differences Item::inspect(Reading reading, Listing& listing) {
  reveal(listing.contents());
  ItemCheck check(contents(), stamps(), reading, only_owner());
  check.add(listing);
  return conclude(check, contents());
}

// Somebody may have unpacked the shards in place, and then edited a file.
std::vector<std::string> Item::edits_of_members(Reading reading) {
  Listing listing(*context_, path_);
  if (reading != Reading::kNone)
    listing.hash(extracted_members(unbundled(), listing.contents()), {});
  return edited_members(unbundled(), listing.contents());
}

Differences Item::conclude(ItemCheck& check, const Contents& manifest) {
  Differences differences = check.take_differences();
  if (takes_any_addition(header_, manifest)) {
    const bool may_be_extracted =
        is_bundled() && differences.extra.size() + differences.added.size() > 0;
    differences.count_extra_as_added(may_be_extracted ? edits_of_members(check.reading())
                                                      : std::vector<std::string>());
  }
  if (check.has_read_files()) save_stored(check.take_sightings(), check.take_folders());
  return differences;
}

void Item::remember_source(const Contents& source) {
  std::vector<Sighting> sightings = sightings_of(source);
  if (sightings == stamps().source) return;
  stamps_->source = std::move(sightings);
  save_stamps();
}

void Item::remember_stored(const Contents& stored) {
  std::vector<Sighting> sightings = stored_sightings(contents(), stored);
  std::ranges::sort(sightings);
  save_stored(std::move(sightings), stored);
}

// A killed repair may have put files into the `folders`, and their stamps must not outlast them.
void Item::save_stored(std::vector<Sighting> sightings, const Contents& folders) {
  if (sightings == stamps().stored) return;
  if (is_mine())
    context_->update_records("sync " + path_, [&] { sync_folders(*context_, path_, folders); });
  stamps_->stored = std::move(sightings);
  save_stamps();
}

void Item::replace_state_file(const char* name, const WriteFile& write) const {
  const Folder state = open_resolved(context_->disk, join(path_, kStateFolder));
  replace_file(state, name, read_only_in(granted_by(state)), write);
}

const Stamps& Item::stamps() {
  if (stamps_) return *stamps_;
  try {
    std::optional<File> newest;
    if (auto its_own = find_state_file(*context_, path_, kStampsFile);
        its_own && its_own->owner == only_owner().value_or(its_own->owner))
      newest = std::move(its_own->file);
    if (!is_mine() && context_->tier_of(path_) != nullptr) {
      const std::optional<Folder> mine = TierState(*context_, path_).find(StateSection::kStamps);
      std::optional<File> own = mine ? mine->find_file(own_stamps_name(path_)) : std::nullopt;
      if (own && (!newest || own->status().stamp.mtime_ns >= newest->status().stamp.mtime_ns)) {
        newest = std::move(own);
      }
    }
    return stamps_.emplace(newest ? Stamps::read(*newest) : Stamps());
  } catch (const Error& error) {
    context_->reporter.detail(error.what());
    return stamps_.emplace();
  }
}

void Item::save_stamps() {
  const auto write = [&](const File& file) { stamps_->write(file); };
  context_->update_records("remember the state of " + path_, [&] {
    if (is_mine()) {
      replace_state_file(kStampsFile, write);
    } else if (context_->tier_of(path_) != nullptr) {
      const TierState state(*context_, path_);
      replace_file(state.make(StateSection::kStamps), own_stamps_name(path_),
                   state.file_permissions(), write);
    }
  });
}

}  // namespace stage
