#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "core/items/item.h"
#include "core/items/item_records.h"
#include "core/removal/copy_proof.h"

namespace stage {

// Returns the item at the record's path if it belongs to the caller and has the recorded id. Only
// such an item is stage's to delete. A manifest alone proves nothing, since a `cp -r` copies it
// too.
std::optional<Item> find_own_item(Context& context, const ItemRecord& record);

// As find_own_item(), but also accepts a teammate's pulled item that any member may evict.
std::optional<Item> find_evictable_item(Context& context, const ItemRecord& record);

// Whether the caller can delete everything in the folder at the resolved `path`. A teammate's
// loader may have made a closed folder in it.
bool can_delete_all(Context& context, const std::string& path);

// An index of the items in all tiers, for finding the copies of a path. The items are read when
// they are first needed.
class CopyIndex {
 public:
  explicit CopyIndex(Context& context) : context_(context) {}

  const std::vector<ItemRecord>& records();

  // Reads all items now. That is cheaper for a caller who will ask about many sources.
  void read_items();

  // One of the caller's items, as made_from() returns it.
  struct Made {
    ItemRecord record;
    Item item;
    // If false, the item was found only by its manifest, and no policy may delete it. `record` is
    // then derived from the manifest, with the kind kPromote or kCopy.
    bool is_recorded = true;
  };
  // Returns the caller's items that were made from the resolved `source`, or from anything below
  // it.
  std::vector<Made> made_from(const std::string& source);
  // Returns the caller's items that `wants` accepts.
  std::vector<Made> own_where(const std::function<bool(const Item&)>& wants);
  // Returns at least the rescues that made_from() would, without a look at any other item.
  std::vector<Made> rescues_of(const std::string& source);
  // Whether find_own_item() would accept the record's item.
  bool is_own(const ItemRecord& record);

  // Looks for a copy of `path` on lasting storage, and returns the proof. If `path` is in the
  // trash, `origin` is where it was before. Otherwise `origin` equals `path`. For a teammate's
  // data, only a copy counts that they can read too. `counts` may rule out further copies.
  using Counts = std::function<bool(const std::string& copy)>;
  std::optional<CopyProof> lasting_copy_of(const std::string& path, const std::string& origin,
                                           const Counts& counts = {});

  // rule_out() marks a path that the plan will remove, so that it counts as no other path's copy.
  // rule_in() takes the mark back.
  void rule_out(const std::string& path) { leaving_.insert(path); }
  void rule_in(const std::string& path) { leaving_.erase(path); }
  bool is_leaving(const std::string& path) const;

 private:
  struct Candidate {
    std::string part;  // The part of the original that `copy` would stand for.
    std::string copy;
  };

  std::vector<Candidate> candidates_for(const std::string& path, const std::string& origin);

  Context& context_;
  std::optional<std::vector<ItemRecord>> records_;
  std::vector<ItemRecord> unrecorded_;
  std::optional<std::multimap<std::string, Made>> by_source_;
  std::set<std::string> own_;
  std::set<std::string> leaving_;
};

}  // namespace stage
