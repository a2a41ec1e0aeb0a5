#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "core/items/manifest.h"
#include "core/items/tree_state.h"
#include "core/remotes/place.h"

namespace stage {

// The entries of `contents` under the names and with the sizes that they have on storage.
Contents as_stored(const Contents& contents);

// Object storage holds only files. This adds the folders above `files`, and the links, the other
// folders and the execute bits that `described` has.
Contents with_unstored_parts(const Contents& files, const Contents& described);

// Runs `look`. If that fails on a folder that is closed, damaged or from a later release, only
// warns.
void unless_unusable(Context& context, const std::function<void()>& look);

// A folder on a remote as it was listed, which may be an item. Nothing in it is trusted.
class RemoteFolder {
 public:
  // Returns nothing if there is no such folder.
  static std::optional<RemoteFolder> find(Context& context, const RemotePlace& place);
  // Returns nothing unless there is an item whose manifest can be read.
  static std::optional<RemoteFolder> find_usable_item(Context& context, const RemotePlace& place);
  // The item that has `place` for its load path, which is what `pull` prints.
  static std::optional<RemoteFolder> find_item_loaded_at(Context& context,
                                                         const RemotePlace& place);
  // The folders above `place` that have a state folder, the nearest first. Nothing else in them is
  // listed.
  static std::vector<RemoteFolder> find_holders(Context& context, const RemotePlace& place);
  // Takes an item's own path or its load path. Throws Failure::kNotFound if there is no item.
  static RemoteFolder open_item(Context& context, const RemotePlace& place);

  const RemotePlace& place() const { return place_; }
  // The entries by their stored names. Object storage lists only files.
  const Contents& payload() const { return payload_; }
  // The files that are stage's own: the manifest, and the marks of unfinished uploads.
  const std::vector<std::string>& own_files() const { return own_files_; }
  bool is_empty() const { return payload_.entries().empty() && own_files_.empty(); }
  Fingerprint fingerprint() const { return Fingerprint(payload_, place_.transport->clock()); }

  bool is_item() const { return manifest_bytes_.has_value(); }
  // These fetch the manifest, and throw as ManifestReader does. Requires: is_item().
  const ManifestHeader& header();
  const Contents& manifest();
  const Contents& unbundled();  // As Item::unbundled().
  // What the manifest lists in the remote's `folder`, by paths from there.
  Contents manifest_below(const std::string& folder);
  // From now on this folder counts as an item that lists `part`. It lies in the item with the
  // header `whole`.
  void take_for_item(const ManifestHeader& whole, const Contents& part);

  // How the folder departs from `expected` in names, types, link targets and stored sizes. If that
  // is its manifest(), additions are set aside.
  Differences compare_sizes(const Contents& expected) const;

  // Fetches and hashes the files at `paths`, which the manifest and the payload both list. Returns
  // the sorted paths of the files that differ from the manifest.
  std::vector<std::string> read_back(const std::vector<std::string>& paths);

 private:
  RemoteFolder(Context& context, RemotePlace place, const Contents& listed);

  void read_manifest();
  std::vector<std::string> changed_among(const std::vector<const Entry*>& files, const Folder& here,
                                         const Meter& meter);

  Context* context_;
  RemotePlace place_;
  Contents payload_;
  std::vector<std::string> own_files_;
  std::optional<std::uint64_t> manifest_bytes_;
  ManifestHeader header_;
  std::optional<Contents> manifest_;
  std::optional<Contents> unbundled_;
};

// ".stage/manifest.jsonl"
std::string manifest_path();

// The items at or below `top`, at most `depth` folders down. Returns nothing if `top` is absent.
std::optional<std::vector<RemotePlace>> find_remote_items(const RemotePlace& top,
                                                          std::size_t depth);

}  // namespace stage
