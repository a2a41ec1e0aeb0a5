#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include <optional>
#include "core/tiers/state.h"
#include "policies/room.h"

namespace stage {

// How much of a tier one draft, or one user's trash, takes up. Drafts and trash are private, so
// this is how the other members learn of them.
struct LedgerEntry {
  // The entry's file is empty, and its name encodes all fields. One listing thus reads the table.
  std::string name;
  std::uint32_t owner = 0;
  std::string draft;  // The draft's id. Empty for a trash.
  std::string slot;   // Identifies the name that the draft will be published under.
  Amount size;        // The size when the draft is complete.
  std::uint64_t bytes_written = 0;
  Time time;
  std::string writer;  // The process token of the writer, or kNoWriter.
};

// A tier's table of the space that drafts and trash take up, which all its members can read.
class UsageTable {
 public:
  // Opens the table of the tier that holds the resolved `path`.
  UsageTable(Context& context, const std::string& path)
      : context_(context), state_(context, path) {}

  std::vector<LedgerEntry> entries() const;

  // Whether a live process is still writing the entry's draft.
  bool is_being_filled(const LedgerEntry& entry) const;

  // Adds `entry` for the caller, or replaces the entry that has its name. Updates the entry's
  // owner, name and time.
  void write(LedgerEntry& entry) const;
  void remove(const LedgerEntry& entry) const;

  // The size that the table shows for the caller's trash, if any.
  std::optional<Amount> own_trash() const;
  // Makes the table show `size` for the caller's trash.
  void set_own_trash(Amount size) const;

 private:
  Context& context_;
  TierState state_;
};

}  // namespace stage
