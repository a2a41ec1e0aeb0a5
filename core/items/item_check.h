#pragma once

#include <cstdint>
#include <deque>
#include <vector>

#include <optional>
#include "core/items/listing.h"
#include "core/items/stamps.h"

namespace stage {

// How far a check goes to tell whether files are as they were.
enum class Reading : std::uint8_t {
  kNone,        // Reads no file. A file whose stamp is not known counts as `unread`.
  kAsNeeded,    // Hashes the files whose stamps are not known.
  kEverything,  // Hashes every byte from storage.
};

// Compares the files of an item with its manifest. It takes them part by part, so that a million
// files need not be listed in memory a second time.
class ItemCheck {
 public:
  // `manifest` and `stamps` must outlive this. With an `owner`, an entry of the manifest that
  // belongs to anyone else counts as changed.
  ItemCheck(const Contents& manifest, const Stamps& stamps, Reading reading,
            std::optional<std::uint32_t> owner)
      : manifest_(manifest),
        stamps_(stamps),
        reading_(reading),
        owner_(owner),
        seen_(manifest.entries().size()) {}

  // Checks some of the item's entries, with packed files under their original names.
  void add(Listing& part);
  // Lists and checks all entries of the item at `root`. Requires: it has no packed files.
  void add_all(Context& context, const Folder& root);

  // The rest may be called once each, after all parts have been added.
  Differences take_differences();
  Reading reading() const { return reading_; }
  bool has_read_files() const { return has_read_files_; }
  // What Stamps::stored should say now.
  std::vector<Sighting> take_sightings();
  Contents take_folders() { return Contents(std::move(folders_)); }

 private:
  void set_aside_known_changes(const Contents& found, Differences& differences) const;

  const Contents& manifest_;
  const Stamps& stamps_;
  const Reading reading_;
  const std::optional<std::uint32_t> owner_;
  std::vector<bool> seen_;  // For each entry of the manifest.
  Differences differences_;
  bool has_read_files_ = false;
  std::vector<Sighting> sightings_;
  std::deque<Entry> folders_;
};

// Returns what Stamps::stored should say of the `found` files, some or all of an item's, unsorted.
std::vector<Sighting> stored_sightings(const Contents& manifest, const Contents& found);

}  // namespace stage
