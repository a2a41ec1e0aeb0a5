#pragma once

#include <set>
#include <string>
#include <vector>
#include "core/items/item.h"
#include "policies/filter.h"

namespace stage {

// Which members of a bundled item are wanted, and how far its manifest is believed.
struct MemberChoice {
  Filter filter;
  // If set, members and shards get the manifest's digests, which reading then checks. If not, they
  // are taken as they are, as far as their shards reach.
  bool expects_manifest = true;
};

// What unbundle() found on storage.
struct FoundShards {
  std::set<std::string> names;  // Of all shards that the manifest lists.
  // The needed shards that are missing or have another size, and the members that were edited.
  Differences damage;
  bool has_all = true;  // Every member is listed.
};

// `listing` lists what the bundled `item` has on storage, or a part of it, and `tree` is the item's
// content. This puts the chosen members in the place of the shards, so that the listing reads like
// a plain copy. A member has its shard's owner and readers. One that is on storage too, as after a
// `tar -xf` in place, is taken from there. Throws Failure::kUsage if a link's target is left out.
FoundShards unbundle(Context& context, Item& item, Contents tree, Listing& listing,
                     const MemberChoice& choice);

// Returns `filter`, widened to what the links that it includes in `tree` lead to.
Filter with_link_targets(const Contents& tree, Filter filter);

// The files among `stored` that have the path and the size of a member of `tree`.
std::vector<std::string> extracted_members(const Contents& tree, const Contents& stored);
// The entries among `stored` that have the path of a member of `tree`, and differ from it. A file
// that is not hashed goes by its mtime, which tar restores.
std::vector<std::string> edited_members(const Contents& tree, const Contents& stored);

// Throws Failure::kUsage if the resolved `path` lies inside a bundled item, which has it among its
// content. On storage it then lacks its small files, or is not there at all.
void check_is_not_inside_a_bundle(Context& context, const std::string& path);
// The error of that check, for the `part` of the item at `location`.
Error is_inside_a_bundle(const std::string& location, const std::string& part);
bool has_small_files(const Contents& contents);

}  // namespace stage
