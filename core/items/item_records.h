#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/items/manifest.h"
#include "core/tiers/state.h"
#include "policies/room.h"

namespace stage {

// What stage published at a path. The record outlives the item, so that the path is never given to
// other content.
struct ItemRecord {
  std::string path;  // Resolved.
  Digest id;
  // A rescue becomes kPromote here, though not in its manifest, once a person promotes the same.
  ItemKind kind = ItemKind::kCopy;
  Amount size;        // As it is stored.
  std::string draft;  // The id of the one that it was made from.
  Packing packing = Packing::kPlain;
  // These are set when it is written.
  std::uint32_t owner = 0;
  Time time;
};

// A tier's records: of its items, and of the run that each folder of checkpoints belongs to. Each
// is one small file that appears whole.
class Records {
 public:
  Records(Context& context, const std::string& path) : context_(context), state_(context, path) {}

  // An unreadable record is returned with the id kUnhashed.
  std::optional<ItemRecord> item_at(const std::string& path) const;
  // Those of `name` and its versions, or all.
  std::vector<ItemRecord> items(const std::optional<std::string>& name = {}) const;
  // Returns false if the path is reserved for other content, or another form. A copy's record
  // reserves nothing. Where the user may not write records, this and reserve_run() warn and return
  // true.
  bool reserve(const ItemRecord& record) const;

  // Frees the path for other content. If the item `is_in_trash`, its record is only set aside, by a
  // rename: then revive() needs no room.
  void release(const std::string& path, bool is_in_trash) const;
  // Returns whether the record of this content was set aside, and is now in force again.
  bool revive(const std::string& path, const Digest& id) const;
  void forget_released(const std::string& path) const;

  // `run` is any text that tells one run from all others.
  std::optional<std::string> run_in(const std::string& folder) const;
  // Returns false if the folder is another run's.
  bool reserve_run(const std::string& folder, const std::string& run) const;

 private:
  bool unless_denied(const std::string& path, const std::function<bool()>& reserve) const;

  Context& context_;
  State state_;
};

// The records of `name` and its versions, or all, from every tier that can be read.
std::vector<ItemRecord> recorded_items(Context& context,
                                       const std::optional<std::string>& name = {});

}  // namespace stage
