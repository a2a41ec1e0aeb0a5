#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/items/manifest.h"
#include "core/remotes/place.h"

namespace stage {

// The entries of `contents` under the names and with the sizes that they have on storage.
Contents as_stored(const Contents& contents);

// rsync and some stores list whole seconds, so a file that was `listed` in the second of its last
// change could change again unseen. Returns once that second is over.
void wait_out_far_tick(Context& context, const Transport& transport, const Contents& listed);

// A folder on a remote as it was listed, which may be an item. Nothing in it is trusted.
class RemoteFolder {
 public:
  // Nothing if there is no such folder.
  static std::optional<RemoteFolder> find(Context& context, const RemotePlace& place);
  // The same, but also nothing unless it is an item whose manifest can be read.
  static std::optional<RemoteFolder> find_usable_item(Context& context, const RemotePlace& place);
  // The item that has `place` for its load path, which is what `pull` prints.
  static std::optional<RemoteFolder> find_item_loaded_at(Context& context,
                                                         const RemotePlace& place);
  // An item by either path. Throws Failure::kNotFound if there is none.
  static RemoteFolder open_item(Context& context, const RemotePlace& place);

  const RemotePlace& place() const { return place_; }
  // By their stored names. Of a remote that is no file system, only the files.
  const Contents& payload() const { return payload_; }
  // The files that are stage's own: the manifest, and the marks of unfinished uploads.
  const std::vector<std::string>& own_files() const { return own_files_; }
  bool is_empty() const { return payload_.entries().empty() && own_files_.empty(); }
  // Differs once any name, size or modification time in the payload does.
  Digest state() const { return state_; }

  bool is_item() const { return manifest_bytes_.has_value(); }
  // These fetch the manifest, and throw as ManifestReader does. Requires: is_item().
  const ManifestHeader& header();
  const Contents& manifest();

  // How it departs from `expected` in names, types, link targets and stored sizes. If that is its
  // manifest(), additions are set aside.
  Differences compare_sizes(const Contents& expected) const;

  // How it departs from its manifest, with every byte fetched and hashed. With `only`, of just
  // those files.
  Differences read_back(const std::vector<std::string>& only = {});

 private:
  RemoteFolder(Context& context, RemotePlace place, const Contents& listed);

  void read_manifest();
  std::vector<std::string> changed_among(const std::vector<const Entry*>& files, const Folder& here,
                                         const Meter& meter);

  Context* context_;
  RemotePlace place_;
  Contents payload_;
  std::vector<std::string> own_files_;
  Digest state_;
  std::optional<std::uint64_t> manifest_bytes_;
  ManifestHeader header_;
  std::optional<Contents> manifest_;
};

// ".stage/manifest.jsonl"
std::string manifest_path();

// The items at or below `top`, down to `depth` names from it. Nothing if there is no such folder.
std::optional<std::vector<RemotePlace>> find_remote_items(const RemotePlace& top,
                                                          std::size_t depth);

}  // namespace stage
