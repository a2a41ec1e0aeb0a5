#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include "core/holds/ledger.h"
#include "core/locations/destination.h"
#include "core/records/plan.h"
#include "io/engine/tasks.h"

namespace stage {

// The space that one draft needs.
struct RoomRequest {
  Amount size;
  std::uint64_t bytes_resumed = 0;
  std::string slot;    // See LedgerEntry::slot.
  std::string draft;   // See LedgerEntry::draft.
  std::string source;  // The copy's source, which must not be evicted to make room for it.
  // The item that the draft repairs, if any. The budget counts that item in full already.
  std::string mends;
};

// Returns the deletions that a copy into `folder` would cause. Throws Failure::kNoRoom if the copy
// cannot fit.
Steps plan_room_for(Context& context, const std::string& folder, const RoomRequest& request);

// Reserves space for one draft, so that no other process counts on that space meanwhile.
class Reservation {
 public:
  // Makes room as plan_room_for() says, and appends the deletions to `done`. `bytes_written`
  // returns how much of the draft has been written so far.
  Reservation(Context& context, Destination& destination, const RoomRequest& request,
              std::function<std::uint64_t()> bytes_written, Steps& done);
  ~Reservation();
  Reservation(const Reservation&) = delete;
  Reservation& operator=(const Reservation&) = delete;

  // Call this if the draft is kept for a later command to resume. Its space then goes on counting.
  void keep() { keep_ = true; }

 private:
  void announce(const std::string& writer);
  void withdraw();
  void make_room(Destination& destination, const RoomRequest& request, Steps& done);

  Context& context_;
  std::optional<UsageTable> usage_;
  LedgerEntry entry_;
  std::function<std::uint64_t()> bytes_written_;
  bool keep_ = false;
  std::optional<Ticker> heartbeat_;
};

}  // namespace stage
