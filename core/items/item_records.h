#pragma once

#include <optional>
#include <string>
#include <vector>

#include <functional>
#include <string_view>
#include "core/items/manifest.h"
#include "core/tiers/state.h"
#include "policies/room.h"

namespace stage {

// What stage published at a path. The record outlives the item, so that the path is never given to
// other content.
struct ItemRecord {
  std::string path;  // Resolved.
  Digest id;
  // When a person promotes what was rescued, this becomes kPromote. The manifest is not changed.
  ItemKind kind = ItemKind::kCopy;
  Amount size;        // The size on storage, after any packing.
  std::string draft;  // The id of the draft that became this item.
  ItemForm form;
  std::string source_key;  // The path_key() of the item's source. It may be empty.
  // Records::reserve() sets these two.
  std::uint32_t owner = 0;
  Time time;
};

// What the label of an item's record tells without the record being read.
struct ItemLabel {
  bool is_rescue = false;
  Amount size;
  std::string id_prefix;
  std::string path_key;  // Of the path from the tier's root.
  std::string source_key;

  static std::optional<ItemLabel> parse(std::string_view text);
  std::string text() const;
};
using WantsItem = std::function<bool(const ItemLabel&)>;

// The records that a tier keeps of its items, and of the run that each folder of checkpoints
// belongs to. Each record is one small file that appears whole.
class Records {
 public:
  Records(Context& context, const std::string& path) : context_(context), state_(context, path) {}

  // An unreadable record is returned with the id kUnhashed.
  std::optional<ItemRecord> item_at(const std::string& path) const;
  // The records of `name` and its versions, or all records if no name is given.
  std::vector<ItemRecord> items(const std::optional<std::string>& name = {}) const;
  // At least the records whose labels `wants` accepts.
  std::vector<ItemRecord> items_where(const WantsItem& wants) const;
  // At least the records of the items at and below the resolved `path`.
  std::vector<ItemRecord> items_below(const std::string& path) const;
  // The size of all recorded items, including those that have gone since.
  Amount total_size() const;
  void mend_labels() const;
  // Writes the record. Returns false if the path is reserved for other content or another form;
  // a record of kind kCopy reserves nothing. If the user may not write records, this function and
  // reserve_run() warn and return true.
  bool reserve(const ItemRecord& record) const;

  // Frees the path for other content. If the item `is_in_trash`, its record is only renamed, so
  // that revive() works even on a full tier.
  void release(const std::string& path, bool is_in_trash) const;
  // Puts a released record back in force if it is for the content `id`, and returns whether it did.
  bool revive(const std::string& path, const Digest& id) const;
  void forget_released(const std::string& path) const;

  // The run that `folder` is reserved for, as the text that was given to reserve_run().
  std::optional<std::string> run_in(const std::string& folder) const;
  // `run` is any text that identifies the run. Returns false if the folder belongs to another run.
  bool reserve_run(const std::string& folder, const std::string& run) const;

 private:
  bool unless_denied(const std::string& path, const std::function<bool()>& reserve) const;

  Context& context_;
  TierState state_;
};

// The records of `name` and its versions, or all, from every tier that can be read.
std::vector<ItemRecord> recorded_items(Context& context,
                                       const std::optional<std::string>& name = {});
// The results of `read` for every tier that can be read.
std::vector<ItemRecord> recorded_items(
    Context& context, const std::function<std::vector<ItemRecord>(const Records&)>& read);

}  // namespace stage
