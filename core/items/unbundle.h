#pragma once

#include <functional>

#include <set>
#include <string>
#include "core/items/item.h"
#include "policies/filter.h"

namespace stage {

// Which members of a bundled item are wanted, and how far its manifest is believed.
struct MemberChoice {
  Filter filter;
  std::function<bool(const Entry&)> takes_file;  // An optional further choice among the files.
  // If set, members and shards get the manifest's digests, which reading then checks. If not, they
  // are taken as they are, as far as their shards reach.
  bool expects_manifest = true;
};

// What unbundle() found on storage.
struct FoundShards {
  std::set<std::string> names;  // Of all shards that the manifest lists.
  Differences damage;           // The needed shards that are missing, or have another size.
  bool has_all = true;          // Every member is listed.
  bool hides_files = false;     // A member's path is on storage too, as after a `tar -xf` in place.
};

// `listing` lists what the bundled `item` has on storage, or a part of it. This puts the chosen
// members in the place of the shards, so that the listing reads like a plain copy. A member has its
// shard's owner and readers. Throws Failure::kUsage if a chosen link's target is left out.
FoundShards unbundle(Context& context, Item& item, Listing& listing, const MemberChoice& choice);

// Throws Failure::kUsage if the resolved `folder`, whose entries are `found`, lies inside a bundled
// item. On storage it then lacks its small files.
void check_is_not_inside_a_bundle(Context& context, const std::string& folder,
                                  const Contents& found);
// The error of that check, for the `part` of the item at `location`.
Error is_inside_a_bundle(const std::string& location, const std::string& part);
bool has_small_files(const Contents& contents);

}  // namespace stage
