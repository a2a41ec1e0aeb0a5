#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/tiers/context.h"
#include "io/base/hash.h"

// A tag, such as chat@prod, is a name that a group moves from item to item. Each move is a numbered
// record in the tier of the item, and the record with the highest number is in force. Only one
// writer can create a number, so moves are atomic without a lock. A record that cannot be read is
// skipped with a warning.
namespace stage {

// Returns why `text` cannot be a tag, or the empty string if it can.
std::string why_no_tag(const std::string& text);

// One change of a tag.
struct TagMove {
  std::string tag;
  std::string item;  // Resolved. Empty if the tag was deleted.
  Digest id;
  std::string from;  // The item that had the tag before, if any.
  Digest from_id;
  Time time;
  std::uint32_t owner = 0;  // Who moved it.
  std::uint32_t number = 0;
  std::string root;            // Of the tier that has the record.
  bool has_left_tier = false;  // This only ends the tag here, since another tier has it now.
};

// Formats a move, as in "chat@prod moves from work:a to work:b".
std::string describe(Context& context, const TagMove& move);

// Returns the move that is in force, or nothing if there is no such tag. Throws if a shared tier
// cannot be read, or if the tiers of two groups both have the tag.
std::optional<TagMove> find_tag(Context& context, const std::string& tag);

// The tags that are in force, sorted by name.
std::vector<TagMove> all_tags(Context& context);

// The remembered moves of `tag`, or of all tags if it is empty. The oldest come first.
std::vector<TagMove> moves_of_tag(Context& context, const std::string& tag);

// The tags that keep items in the tier whose resolved root is `root`. A record never changes, so
// the moves that are `known` from an earlier call are not read again.
std::vector<TagMove> tags_in_tier(Context& context, const std::string& root,
                                  const std::vector<TagMove>& known);

// Moves `tag` to the resolved `item`, or deletes the tag if `item` is empty. Writes nothing if the
// tag is there already. Returns the move, which has the same `from` and `item` in that case.
TagMove move_tag(Context& context, const std::string& tag, const std::string& item,
                 const Digest& id);

}  // namespace stage
