#pragma once

#include <optional>
#include <string>

#include "core/remotes/place.h"
#include "core/runs/move.h"
#include "core/runs/run_folder.h"
#include "core/transfer/copy_targets.h"

namespace stage {

struct Pushed {
  Outcome outcome;
  std::optional<CheckpointFacts> checkpoint;
  FarCopy copy;  // Counts only if it was pushed with `verify`.
};

// Publishes a source as a version of `name` in the remote `folder`, as Versions does here.
Pushed push_version(Context& context, const SourceSpec& spec, const RemotePlace& folder,
                    const std::string& name, ItemKind kind, const TransferOptions& options);

// `copy`, to the remote `place`.
Outcome push_copy(Context& context, const SourceSpec& spec, const RemotePlace& place,
                  CopyRules rules);

// The folder for a run's copies under a remote tier's `checkpoints`, as folder_for_run() has it.
RemotePlace remote_folder_for_run(Context& context, const RemotePlace& checkpoints,
                                  const RunId& run);

}  // namespace stage
