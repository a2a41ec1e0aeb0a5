#pragma once

#include <functional>
#include <optional>
#include <string>

#include "core/layouts/layouts.h"
#include "core/runs/checkpoint.h"
#include "core/runs/run_record.h"
#include "core/tiers/context.h"

namespace stage {

// How much a command writes down of the saves that it sees.
enum class Remember : std::uint8_t {
  kIfKnown,  // Like kFew, but only if the run has a record already.
  kFew,      // The newest save, which is enough to recognize the run.
  kAll,      // Every save with its time, in case its files get new times later.
};

// The options of identify_run().
struct IdentifyOptions {
  Remember remember = Remember::kIfKnown;
  std::optional<Time> watched_since;  // The start of the `watch` that asks, if one does.
};

struct IdentifiedRun {
  RunRecord record;
  // The rename was found just now, so rules and pins read earlier miss it.
  bool was_renamed = false;
};

// Returns the items that may be copies of the checkpoints of a run.
using CopyFinder = std::function<std::vector<Item>(const RunRecord&)>;

// Finds out which run the resolved `folder` holds: the same as before, one that was renamed to it,
// or a new one. It brings the records up to date. `saves` are some or all of the saves in the
// folder, with their times filled in; each gets the earliest time that its content is known to have
// had. `copies_of` is called only if the run's record names no saves.
IdentifiedRun identify_run(Context& context, const Layouts& layouts, const std::string& folder,
                           const Checkpoints& saves, const IdentifyOptions& options,
                           const CopyFinder& copies_of);

}  // namespace stage
