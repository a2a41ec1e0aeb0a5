#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "core/items/item.h"
#include "core/items/item_records.h"
#include "core/removal/copy_proof.h"

namespace stage {

// The item at a record's path, if it is the caller's and the one that the record speaks of. Only
// that does stage own: a user's own copy of an item has a manifest too.
std::optional<Item> find_own_item(Context& context, const ItemRecord& record);

// The items of all tiers, which are read when first needed, and the copies among them.
class Copies {
 public:
  explicit Copies(Context& context) : context_(context) {}

  const std::vector<ItemRecord>& records();

  // The caller's items that were made from the resolved `source`, or from anything under it.
  struct Made {
    ItemRecord record;
    Item item;
    // If not, it was found by its manifest, and no policy may delete it. The record is then made
    // up, with the kind kPromote or kCopy.
    bool is_recorded = true;
  };
  std::vector<Made> made_from(const std::string& source);
  // Whether find_own_item() found it.
  bool is_own(const ItemRecord& record);

  // `origin` is where `path` was before it went to the trash, or else `path`.
  std::optional<CopyProof> lasting_copy_of(const std::string& path, const std::string& origin);

  // What a plan will remove is nobody's other copy.
  void rule_out(const std::string& path) { leaving_.insert(path); }
  void rule_in(const std::string& path) { leaving_.erase(path); }
  bool is_leaving(const std::string& path) const;

 private:
  struct Candidate {
    std::string part;  // Of the original.
    std::string copy;
  };

  void read_items();
  std::vector<Candidate> candidates_for(const std::string& path, const std::string& origin);

  Context& context_;
  std::optional<std::vector<ItemRecord>> records_;
  std::vector<ItemRecord> unrecorded_;
  std::optional<std::multimap<std::string, Made>> by_source_;
  std::set<std::string> own_;
  std::set<std::string> leaving_;
};

}  // namespace stage
