#pragma once

#include "core/transfer/transfer.h"

namespace stage {

// Returns a TransferOptions::carrier that has rsync on `mover` copy the files. The mover is a host
// without a shell that sees the same file systems as this machine. This machine then hashes each
// file and its copy, before the copy joins the draft. If the mover refuses, the carrier throws
// Failure::kDenied and suggests `--via slurm`.
Carrier carry_by_mover(Context& context, const Remote& mover);

}  // namespace stage
