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
  kIfKnown,  // As kFew, but nothing of a run that has no record yet.
  kFew,      // Its newest save, which is enough to know it again.
  kAll,      // Also when each was saved, in case its files get new times.
};

struct RunLook {
  Remember remember = Remember::kIfKnown;
  std::optional<Time> watched_since;  // As in ContinuityFacts.
};

struct IdentifiedRun {
  RunRecord record;
  bool was_renamed = false;  // Just now, so that rules and pins that were read earlier miss it.
};

using CopyFinder = std::function<std::vector<Item>(const RunRecord&)>;

// Finds out which run the resolved `folder` holds: the one that it held before, one that was
// renamed to it, or a new one. Brings the records up to date, and gives each of `saves`, which are
// some or all of those there and have their times, the earliest time that its bytes had.
// `copies_of` is asked only about a run whose record names no saves.
IdentifiedRun identify_run(Context& context, const Layouts& layouts, const std::string& folder,
                           const Checkpoints& saves, const RunLook& look,
                           const CopyFinder& copies_of);

}  // namespace stage
