#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <memory>
#include "core/locations/destination.h"
#include "core/transfer/draft.h"
#include "core/transfer/source.h"

namespace stage {

class Target;

enum class Action : std::uint8_t {
  kNone,     // The destination has the source already.
  kPublish,  // Copy the whole source, and make the copy appear at once.
  kPatch,    // Copy some files into what is there already.
};

// What a transfer will do at one destination, and why.
struct Plan {
  Action action = Action::kNone;
  std::string item;  // The copy's location. It ends in "@ID" until a new version is hashed.
  std::string reason;
  DraftSpec draft;                   // Empty if there is nothing to do.
  std::shared_ptr<Bundler> bundler;  // Set if the draft is to be bundled.

  // The source whose entries `draft` lists: `source` itself, or what the bundler makes of it.
  Source& written(Source& source) const;
  // Has the draft take all of `source`, in `form`.
  void take_all(Source& source, ItemForm form);
};

// Has another program copy files, and gives the copies that prove right to Draft::adopt().
using Carrier = std::function<void(Source&, Draft&, Destination&)>;

// The result of one round in which tasks on other nodes wrote into a draft.
struct TaskRound {
  std::size_t writers = 0;  // Zero if the work was not worth sharing.
  std::uint64_t bytes_written = 0;
  bool lost_a_writer = false;  // A task vanished, so another round may get further.
};
using NodeTasks = std::function<TaskRound(Source&, Draft&, Destination&)>;

struct TransferOptions {
  bool verify = false;             // Read the copy back from storage.
  bool keeps_access = false;       // Add no readers, even in a shared tier.
  bool admits_guests = true;       // In a shared tier, also add the readers in its default ACL.
  std::optional<Packing> packing;  // If unset, a promote or a rescue uses its tier's setting.
  std::optional<bool> bundles;     // If unset, the setting of the tier or the remote decides.
  // Optional helpers that fill a local draft. The transfer copies whatever they leave.
  Carrier carrier;
  NodeTasks node_tasks;
};

// For Outcome::reason.
inline constexpr const char* kItemIsUnchanged = "already there, and unchanged";

// For Outcome::checked.
inline constexpr const char* kByHash = "hash";
inline constexpr const char* kBySize = "size";

// What a transfer did at one destination, or in a dry run what it would do.
struct Outcome {
  Action action = Action::kNone;
  std::string reason;
  std::string source;
  std::string item;
  std::string path;  // What a loader takes. Unless the copy is plain, this is the item.
  ItemForm form;
  std::uint64_t files = 0;
  std::uint64_t bytes_total = 0;
  std::optional<std::uint64_t> bytes_packed;  // The size of a packed copy, once it exists.
  // The source bytes that were moved to this destination. In a dry run, this is an upper bound.
  std::uint64_t bytes_copied = 0;
  // The bytes that the whole transfer read, each counted once. Only the first outcome has this.
  std::uint64_t bytes_read = 0;
  Duration copy_time{};   // How long the copying took, without the waits for other processes.
  std::size_t nodes = 1;  // How many nodes did the copying, or have a copy each.
  std::uint64_t bytes_warmed = 0;  // On the node that cached the fewest.
  std::string checked;             // How a copy by another program was compared: "hash" or "size".
  bool is_moved = false;           // The source was removed.
  bool is_companion = false;       // It was saved beside what was asked for, and is not printed.
  Steps deleted;                   // What was deleted to make room.
  Digest id;  // Of the content. It may be unset unless the copy is a local item.
};

// The outcome of using an item that is there already.
Outcome outcome_of(const Item& item, const std::string& source, const std::string& reason);
Outcome outcome_of(const std::string& item, const ManifestHeader& header, const std::string& source,
                   const std::string& reason);

// Returns whether to start over now that the source has changed, and counts the change in
// `changes`. Before it returns true, it tells the user and pauses.
bool may_start_over(Context& context, const ChangedError& change, int& changes);

// What a transfer of `source` to `target` would do. The plan refers to the source's entries.
Plan plan_transfer(Source& source, Target& target);

// Plans, fills, checks and publishes, reading the source once for all local targets. Starts over a
// few times if the source changes meanwhile.
std::vector<Outcome> transfer(Context& context, const SourceSpec& spec,
                              std::span<Target* const> targets, const TransferOptions& options);
Outcome transfer(Context& context, const SourceSpec& spec, Target& target,
                 const TransferOptions& options);

}  // namespace stage
