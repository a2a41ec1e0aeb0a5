#pragma once

#include <memory>
#include <optional>
#include <span>

#include "core/items/bundle_layout.h"
#include "core/transfer/source.h"

namespace stage {

// Shows a source as a bundled item stores it: tar shards, beside the files that are too large for
// one. A shard is a derived file, so a draft hashes, packs and resumes it like any other.
class Bundler {
 public:
  // For a new item. If `plain` is all of a bundled item, its shards are taken as they are.
  Bundler(Context& context, Source& plain);
  // Makes the shards of an existing item again, whose unbundled entries are `tree`. What `plain`
  // lacks is left out, and so is each shard that needs any of it.
  Bundler(Context& context, Source& plain, std::shared_ptr<const Contents> tree, BundleRules rules);
  Bundler(const Bundler&) = delete;
  Bundler& operator=(const Bundler&) = delete;

  Source& plain() const { return plain_; }
  Source& stored() { return *stored_; }
  const BundleRules& rules() const { return layout_.rules(); }

  // Whether `entry`, which stored() lists, is a shard that is made from the plain source's files.
  bool makes(const Entry& entry) const;
  // Who can read all members, counting ACLs. The shards must have no other readers.
  Permissions exact_permissions();

  // Gives the plain source all its digests, once a draft has `written` into `folder`. Members that
  // an earlier command bundled are hashed from the draft's shards, which spares opening each.
  void collect_digests(const Folder& folder, const Contents& written);
  // Throws Failure::kDamaged if a shard that is taken as it is has not read as its manifest says.
  void check_taken_shards() const;

 private:
  class ShardPieces;

  bool can_take_shards() const;
  const Entry* counterpart_of(const Entry& entry) const;
  void list();
  std::optional<Entry> entry_for(const BundleLayout::Shard& shard) const;

  Context& context_;
  Source& plain_;
  const std::shared_ptr<const Contents> owner_of_tree_;  // Null if the tree is the plain source's.
  const Contents& tree_;
  const BundleLayout layout_;
  Semaphore open_members_;
  Semaphore reading_acls_;
  std::optional<Permissions> exact_permissions_;
  const bool takes_shards_;
  std::unique_ptr<Source> stored_;
};

}  // namespace stage
