#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/tiers/state.h"
#include "policies/room.h"

namespace stage {

// What a user's private draft or trash takes of a tier, for the other members to see. It is an
// empty file whose name says it all, so that one listing reads the whole ledger.
struct LedgerEntry {
  std::string name;
  std::uint32_t owner = 0;
  std::string draft;  // Its id. Empty for a trash.
  std::string slot;   // Stands for the name that the draft will be published under.
  Amount size;        // Once it is full.
  std::uint64_t bytes_written = 0;
  Time time;
  std::string writer;  // A process token, or "idle".
};

class Ledger {
 public:
  // That of the tier of the resolved `path`.
  Ledger(Context& context, const std::string& path) : context_(context), state_(context, path) {}

  std::vector<LedgerEntry> entries() const;

  // Whether the rest of its draft is about to be written.
  bool is_being_filled(const LedgerEntry& entry) const;

  // Adds the caller's `entry`, or replaces the one that has its name, and sets its name and time.
  void write(LedgerEntry& entry) const;
  void remove(const LedgerEntry& entry) const;

  void set_own_trash(Amount size) const;

 private:
  Context& context_;
  State state_;
};

}  // namespace stage
