#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/items/listing.h"
#include "core/items/manifest.h"
#include "core/items/stamps.h"
#include "core/tiers/context.h"
#include "core/tiers/create.h"

namespace stage {

// How far a check goes to tell whether files are as they were.
enum class Reading : std::uint8_t {
  kNone,        // Stamps only. What they do not vouch for is `unread`.
  kAsNeeded,    // Hashes what the stamps do not vouch for.
  kEverything,  // Hashes every byte from storage.
};

// A folder with a manifest.
class Item {
 public:
  // Nothing if the resolved `path` is no folder, or has no manifest.
  static std::optional<Item> find(Context& context, const std::string& path);
  // The same, but also nothing for an item that is unreadable or has a damaged manifest.
  static std::optional<Item> find_usable(Context& context, const std::string& path);
  // The nearest usable one that is the resolved `path`, or lies above it.
  static std::optional<Item> holding(Context& context, std::string path);
  // The usable one above the resolved `path` whose load path that is.
  static std::optional<Item> loaded_at(Context& context, const std::string& path);
  // Throws Failure::kNotFound instead of finding none.
  static Item open(Context& context, const std::string& path);
  // The same, but also takes an item's load path, which is what `pull` prints.
  static Item open_at(Context& context, const std::string& path);

  const std::string& path() const { return path_; }
  std::string load_path() const;
  const FileStatus& status() const { return status_; }
  const ManifestHeader& header() const { return header_; }
  bool is_mine() const { return context_->is_mine(status_); }
  bool is_immutable() const { return header_.kind != ItemKind::kCopy; }
  bool is_packed() const { return header_.packing != Packing::kPlain; }

  // `source` is a path or an alias.
  bool is_made_from(const std::string& source, const std::string& selection) const;

  const Contents& contents();
  // Whether contents() will work. If it will not, warns.
  bool is_readable();

  // Its publisher may have been killed between the rename and the sync that follows it.
  void sync_name() const;

  // Lists the packed files in `found`, which is of this item, as their originals.
  void reveal(Contents& found);

  // Gives the files in `found`, of this item or of its source, the digests that stamps vouch for.
  void recall(Contents& found);

  // How the item's files depart from its manifest, with additions set aside. Remembers what reading
  // has shown.
  Differences inspect(Reading reading);
  Differences inspect(Reading reading, Listing& listing);  // With a listing of this item.

  // Remembers the hashed files of the item's source, or of the item itself.
  void remember_source(const Contents& source);
  void remember_stored(const Contents& stored);

  // Replaces its manifest or its stamps on storage, but not what this has read of them.
  void replace_state_file(const char* name, const WriteFile& write) const;

 private:
  Item(Context& context, std::string path, FileStatus status, ManifestHeader header);

  const Stamps& stamps();
  void save(Stamps stamps);

  Context* context_;
  std::string path_;
  FileStatus status_;
  ManifestHeader header_;
  std::optional<Contents> contents_;
  std::optional<Stamps> stamps_;
};

}  // namespace stage
