#include "core/items/item.h"

#include <cerrno>
#include <utility>

#include "core/base/escape.h"
#include "core/items/durability.h"
#include "core/items/originals.h"
#include "core/tiers/state.h"
#include "core/tiers/trust.h"
#include "io/base/error.h"
#include "io/base/path.h"
#include "io/fs/links.h"

namespace stage {
namespace {

// Stands for the pieces of a file that could not be read, so that it differs from any manifest.
constexpr Digest kUnreadable{0, 1};

std::string state_path(const std::string& item, const char* name) {
  return join(join(item, kStateFolder), name);
}

// A link in place of the state folder would lend an item the manifest of another.
std::optional<StoredFile> find_state_file(const Context& context, const std::string& item,
                                          const char* name) {
  const std::optional<Folder> state = context.disk.find_folder(join(item, kStateFolder));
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
  throw Error(Failure::kNotFound, path + " is not an item: it has no manifest",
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

bool Item::is_made_from(const std::string& source, const std::string& selection) const {
  const Provenance& from = header_.provenance;
  return !source.empty() && (from.source == source || from.alias == source) &&
         from.selection == selection;
}

bool Item::is_readable() {
  try {
    contents();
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

const Contents& Item::contents() {
  if (!contents_) {
    const std::optional<StoredFile> manifest = find_state_file(*context_, path_, kManifestFile);
    if (!manifest) throw Error::from_errno(ENOENT, "open", state_path(path_, kManifestFile));
    ManifestReader reader(manifest->file);
    if (reader.header().id != header_.id) throw ChangedError(manifest->file.path());
    contents_ = reader.read_contents();
  }
  return *contents_;
}

void Item::reveal(Contents& found) {
  if (is_packed()) Originals(contents()).reveal(found);
}

void Item::recall(Contents& found) { stamps().recall(contents(), found); }

Differences Item::inspect(Reading reading) {
  Listing listing(*context_, path_);
  return inspect(reading, listing);
}

Differences Item::inspect(Reading reading, Listing& listing) {
  reveal(listing.contents());
  if (reading != Reading::kEverything) recall(listing.contents());
  const auto compare_now = [&] {
    Differences now = compare(contents(), listing.contents());
    now.set_aside_additions(contents());
    // A trainer that is given one file reads nothing beside it.
    const Entry* loaded = header_.checkpoint ? contents().find(header_.load_path) : nullptr;
    if (loaded != nullptr && loaded->is_file() && !is_packed())
      std::ranges::move(std::exchange(now.extra, {}), std::back_inserter(now.added));
    return now;
  };
  Differences differences = compare_now();
  std::erase_if(differences.unread, [&](const std::string& path) {
    if (reading != Reading::kNone) return false;
    const Entry& found = *listing.contents().find(path);
    const Entry& listed = *contents().find(path);
    const bool is_resized = found.form == listed.form && found.stamp.size != listed.stamp.size;
    if (!is_resized &&
        !std::ranges::binary_search(stamps().stored, sighting_of(path, found.stamp, {})))
      return false;
    differences.changed.push_back(path);
    return true;
  });
  if (reading == Reading::kNone || differences.unread.empty()) return differences;

  listing.hash(differences.unread, {.from_storage = true});
  differences = compare_now();
  // A packed file that does not open is known to differ, though not how.
  for (const std::string& path : differences.unread) {
    const Entry& file = *listing.contents().find(path);
    if (file.form.is_packed())
      std::ranges::replace(listing.contents().pieces_of(file), kUnhashed, kUnreadable);
  }
  differences.count_unread_as_changed();
  remember_stored(listing.contents());
  return differences;
}

void Item::remember_source(const Contents& source) {
  save({.source = sightings_of(source), .stored = stamps().stored});
}

void Item::remember_stored(const Contents& stored) {
  std::vector<Sighting> sightings = sightings_of(stored);
  for (const std::string& path : compare(contents(), stored).changed) {
    sightings.push_back(sighting_of(path, stored.find(path)->stamp, {}));
  }
  std::ranges::sort(sightings);
  if (sightings != stamps().stored && is_mine())
    context_->update_records("sync " + path_, [&] { sync_folders(*context_, path_, stored); });
  save({.source = stamps().source, .stored = std::move(sightings)});
}

void Item::replace_state_file(const char* name, const WriteFile& write) const {
  const Folder state = open_resolved(context_->disk, join(path_, kStateFolder));
  replace_file(state, name, read_only_in(granted_by(state)), write);
}

const Stamps& Item::stamps() {
  if (stamps_) return *stamps_;
  try {
    std::optional<File> newest;
    if (auto its_own = find_state_file(*context_, path_, kStampsFile))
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

void Item::save(Stamps stamps) {
  if (stamps == stamps_) return;
  const Stamps& saved = stamps_.emplace(std::move(stamps));
  const auto write = [&](const File& file) { saved.write(file); };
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
