#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "core/items/item_check.h"
#include "core/items/listing.h"
#include "core/items/manifest.h"
#include "core/items/stamps.h"
#include "core/tiers/context.h"
#include "core/tiers/create.h"
#include "core/tiers/trust.h"

namespace stage {

// A published folder with its manifest. It reads the list of files and the stamps when first
// needed.
class Item {
 public:
  // Returns nothing if the resolved `path` is not a folder, or has no manifest.
  static std::optional<Item> find(Context& context, const std::string& path);
  // Like find(), but also returns nothing if the manifest is unreadable or damaged.
  static std::optional<Item> find_usable(Context& context, const std::string& path);
  // The nearest usable item at or above the resolved `path`.
  static std::optional<Item> holding(Context& context, std::string path);
  // The usable item above the resolved `path` that has `path` as its load path.
  static std::optional<Item> loaded_at(Context& context, const std::string& path);
  // Like find(), but throws Failure::kNotFound if there is no item.
  static Item open(Context& context, const std::string& path);
  // Like open(), but also accepts an item's load path, which is what `pull` prints.
  static Item open_at(Context& context, const std::string& path);

  const std::string& path() const { return path_; }
  std::string load_path() const;
  const FileStatus& status() const { return status_; }
  const ManifestHeader& header() const { return header_; }
  bool is_mine() const { return context_->is_mine(status_); }
  bool is_immutable() const { return header_.kind != ItemKind::kCopy; }
  // Whether it was pulled under a project's budget, so that any member can write its folders.
  bool is_open_to_eviction() const;
  bool is_plain() const { return header_.form.is_plain(); }
  bool is_packed() const { return header_.form.packing != Packing::kPlain; }
  bool is_bundled() const { return header_.form.is_bundled; }

  // Whether the item was copied from `source`, a path or an alias, with this filter.
  bool is_made_from(const std::string& source, const std::string& selection) const;

  // What the manifest says is on storage, with packed files under their original names.
  const Contents& contents();
  // What a plain copy has. It differs from contents() only for a bundled item.
  const Contents& unbundled();
  Contents read_unbundled();  // The same without keeping it. Requires: is_bundled().
  // Whether contents() and unbundled() can read the manifest. Warns if they cannot.
  bool is_readable() { return can_read(&Item::unbundled); }
  bool has_readable_contents() { return can_read(&Item::contents); }

  // Syncs the folder that holds the item. Its publisher may have been killed before doing so.
  void sync_name() const;

  // Gives the packed files in `found`, a listing of this item, their original names and sizes.
  void reveal(Contents& found);

  // Fills in the digests of those files in `found` whose stamps are known. `found` lists this item
  // or its source.
  void recall(Contents& found);

  // Whether the stamps alone show that the manifest lists exactly the plain tree `source`, which
  // then gets its digests. Unlike contents(), this keeps nothing of the manifest in memory.
  bool is_known_copy_of(Contents& source);

  // Compares the item's files with its manifest, setting harmless additions aside. It saves the
  // stamps of the files that it had to hash.
  Differences inspect(Reading reading);
  // The same, against a `source` for which is_known_copy_of() holds. The manifest is not read.
  Differences inspect_against(const Contents& source, Reading reading);
  Differences inspect(Reading reading, Listing& listing);  // Reuses a listing of this item.

  // These save the stamps of the hashed files in a listing of the source, or of the item itself.
  void remember_source(const Contents& source);
  void remember_stored(const Contents& stored);

  // Replaces the manifest or the stamps file on storage. This object keeps what it has already
  // read.
  void replace_state_file(const char* name, const WriteFile& write) const;

 private:
  Item(Context& context, std::string path, FileStatus status, ManifestHeader header);

  bool can_read(const Contents& (Item::*list)());
  const Stamps& stamps();
  std::optional<std::uint32_t> only_owner() const;
  StoredFile open_manifest() const;
  std::vector<std::string> edits_of_members(Reading reading);
  Differences unless_removed(const Contents& expected,
                             const std::function<Differences()>& inspection);
  Differences conclude(ItemCheck& check, const Contents& manifest);
  void save_stored(std::vector<Sighting> sightings, const Contents& folders);
  void save_stamps();

  Context* context_;
  std::string path_;
  FileStatus status_;
  ManifestHeader header_;
  std::optional<Contents> contents_;
  std::optional<Contents> unbundled_;
  std::optional<Stamps> stamps_;
};

}  // namespace stage
