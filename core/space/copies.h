#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "core/items/item.h"
#include "core/places/records.h"

namespace stage {

// Whether the resolved `path` is on a lasting tier, and not in a cache, which anyone may clear.
bool is_lasting_place(Context& context, const std::string& path);

// Whether the file or folder `copy` is in such a place, and is a separate set of files that has all
// the content of `original` at this moment. It reads what no stamp vouches for. Names, sizes and
// provenance prove nothing, and whatever cannot be read counts against it.
bool is_lasting_copy(Context& context, const std::string& original, const std::string& copy);

// For the moment before `original` is deleted: throws Doubt unless that holds, and makes the copy
// durable. `known_as` is the original's name in a message.
void secure_copy(Context& context, const std::string& original, const std::string& copy,
                 const std::string& known_as);

// The item at a record's path, if it is the caller's and the one that the record speaks of. Only
// that does stage own: a user's own copy of an item has a manifest too.
std::optional<Item> find_own_item(Context& context, const ItemRecord& record);

// The recorded items of all tiers, which are read when first needed, and the copies among them.
class Copies {
 public:
  explicit Copies(Context& context) : context_(context) {}

  const std::vector<ItemRecord>& records();

  // The caller's items that were made from the resolved `source`, or from anything under it.
  struct Made {
    ItemRecord record;
    Item item;
  };
  std::vector<Made> made_from(const std::string& source);
  // Whether find_own_item() found it.
  bool is_own(const ItemRecord& record);

  // A path for which is_lasting_copy() holds, and the part of `path` that it is a copy of. `origin`
  // is where `path` was before it went to the trash, or else `path`.
  struct Proof {
    std::string original;  // From `path`.
    std::string copy;
  };
  std::optional<Proof> lasting_copy_of(const std::string& path, const std::string& origin);

  // What a plan will remove is nobody's other copy.
  void rule_out(const std::string& path) { leaving_.insert(path); }
  void rule_in(const std::string& path) { leaving_.erase(path); }
  bool is_leaving(const std::string& path) const;

 private:
  void read_own_items();
  std::vector<Proof> candidates_for(const std::string& path, const std::string& origin);

  Context& context_;
  std::optional<std::vector<ItemRecord>> records_;
  std::optional<std::multimap<std::string, Made>> by_source_;
  std::set<std::string> own_;
  std::set<std::string> leaving_;
};

}  // namespace stage
