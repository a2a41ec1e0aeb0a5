#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/locations/destination.h"
#include "core/transfer/draft.h"
#include "core/transfer/source.h"

namespace stage {

enum class Action : std::uint8_t {
  kNone,     // The destination has it already.
  kPublish,  // Copy it whole, and rename it into place.
  kPatch,    // Copy some files, and rename each into place.
};

// What a transfer will do at one destination, and why.
struct Plan {
  Action action = Action::kNone;
  std::string item;  // Its path. Until a new version is hashed, that ends in "@ID".
  std::string reason;
  DraftSpec draft;  // Unless there is nothing to do.
};

// One destination of a transfer, and the rules by which it takes a source.
class Target {
 public:
  virtual ~Target() = default;

  virtual Destination& destination() = 0;
  virtual const std::string& name() const = 0;
  virtual Packing packing() const { return Packing::kPlain; }

  // With Reading::kNone, reads no payload, and returns only a plan to do nothing, if stamps show
  // that to be right. Otherwise always returns a plan.
  virtual std::optional<Plan> plan(Source& source, Reading reading) = 0;

  // Puts a filled and synced draft in place. Returns the item's path.
  virtual std::string publish(Source& source, const Plan& plan, Draft& draft) = 0;
};

// Has another program copy files, and gives those that prove right to Draft::adopt().
using Carrier = std::function<void(Source&, Draft&, Destination&)>;

// What came of having other processes write into a draft.
struct Shift {
  std::size_t writers = 0;  // None if the work was not worth sharing.
  std::uint64_t bytes_written = 0;
  bool lost_a_writer = false;  // It vanished, so another try may do better.
};
using NodeTasks = std::function<Shift(Source&, Draft&, Destination&)>;

struct TransferOptions {
  bool verify = false;             // Read the copy back from storage.
  bool keeps_access = false;       // Add no readers, even in a shared tier.
  bool admits_guests = true;       // In a shared tier, also add those in its default ACL.
  std::optional<Packing> packing;  // Unless set, a promoted or rescued item has that of its tier.
  Carrier carrier;                 // Optional. What it leaves is copied as usual.
  NodeTasks node_tasks;            // The same.
};

// For Outcome::reason.
inline constexpr const char* kItemIsUnchanged = "already there, and unchanged";

// For Outcome::checked.
inline constexpr const char* kByHash = "hash";
inline constexpr const char* kBySize = "size";

// How things stand at one destination afterwards, or in a dry run how they would.
struct Outcome {
  Action action = Action::kNone;
  std::string reason;
  std::string source;
  std::string item;
  std::string path;  // What a loader takes; if it is packed, the item.
  Packing packing = Packing::kPlain;
  std::uint64_t files = 0;
  std::uint64_t bytes_total = 0;
  std::optional<std::uint64_t> bytes_packed;  // What a packed copy takes, once it is there.
  // Source bytes that this call moved here; in a dry run, at most would.
  std::uint64_t bytes_copied = 0;
  // Those of a whole transfer, in its first outcome: what went to several places counts once.
  std::uint64_t bytes_read = 0;
  std::size_t nodes = 1;           // That did the copying, or that each have a copy.
  std::uint64_t bytes_warmed = 0;  // On the node that took the fewest.
  std::string checked;             // Of a copy that another program made: "hash" or "size".
  bool is_moved = false;           // The source was removed.
  bool is_companion = false;       // It was saved beside what was asked for, and is not printed.
  Steps deleted;                   // To make room.
};

// For an item that is there already.
Outcome outcome_of(const Item& item, const std::string& source, const std::string& reason);

// Counts a change of the source in `changes`. For the first few, tells of it, pauses, and returns
// true.
bool may_start_over(Context& context, const ChangedError& change, int& changes);

// Plans, fills, checks and publishes, reading the source once for all targets. Starts over a few
// times if the source changes meanwhile.
std::vector<Outcome> transfer(Context& context, const SourceSpec& spec,
                              std::span<Target* const> targets, const TransferOptions& options);
Outcome transfer(Context& context, const SourceSpec& spec, Target& target,
                 const TransferOptions& options);

}  // namespace stage
