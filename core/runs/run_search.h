#pragma once

#include <functional>
#include <optional>
#include <string>

#include "core/runs/best.h"

namespace stage {

// Whether `top` has checkpoints of its own. Runs that are named like checkpoints, as "seed-1" and
// "seed-2" are, do not count.
bool has_own_checkpoints(LocatedRun& top);

// Whether the checkpoints of `top` come from several runs, as in Lightning's version_N folders, and
// the user has not said how to order them.
bool mixes_runs(const LocatedRun& top);

// Calls `visit` with each run in the few levels below `top`, for several runs at once. A folder of
// a run's copies counts as a run, and so does a run of the caller's of which only copies are left.
// The search is bounded, and warns of what it cannot read or leaves out.
void for_each_run_in(Context& context, LocatedRun& top,
                     const std::function<void(LocatedRun&)>& visit);

// Returns the path of the best complete checkpoint of all runs below `top`. Returns nothing if
// there are none, or if `top` is a run itself. Throws Failure::kUsage if their metrics do not
// compare.
std::optional<std::string> best_of_runs(Context& context, LocatedRun& top, const BestRule& rule);

// Returns `error`, which arose from taking `top` for one run. If it is a folder of runs, the remedy
// says so.
Error with_advice_on_runs(Context& context, LocatedRun& top, const Error& error);

}  // namespace stage
