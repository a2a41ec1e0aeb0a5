#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "core/holds/ledger.h"
#include "core/locations/destination.h"
#include "core/records/plan.h"
#include "io/engine/tasks.h"

namespace stage {

struct RoomRequest {
  Amount size;
  std::uint64_t bytes_resumed = 0;
  std::string slot;    // As in LedgerEntry.
  std::string draft;   // The same.
  std::string source;  // Is not evicted for its own copy.
  std::string mends;   // As in DraftSpec. The budget counts that item whole already.
};

// The deletions that a copy into `folder` would cause. Throws Failure::kNoRoom if it cannot fit.
Steps plan_room_for(Context& context, const std::string& folder, const RoomRequest& request);

// Room for one draft, which no other process spends meanwhile.
class Reservation {
 public:
  // Makes room as plan_room_for() says, and adds to `done` what it deleted. `bytes_written` tells
  // how far the draft has got.
  Reservation(Context& context, Destination& destination, const RoomRequest& request,
              std::function<std::uint64_t()> bytes_written, Steps& done);
  ~Reservation();
  Reservation(const Reservation&) = delete;
  Reservation& operator=(const Reservation&) = delete;

  // The draft stays for a later run, and goes on counting.
  void keep() { keep_ = true; }

 private:
  void announce(const std::string& writer);
  void withdraw();
  void make_room(Destination& destination, const RoomRequest& request, Steps& done);

  Context& context_;
  std::optional<Ledger> ledger_;
  LedgerEntry entry_;
  std::function<std::uint64_t()> bytes_written_;
  bool keep_ = false;
  std::optional<Ticker> heartbeat_;
};

}  // namespace stage
