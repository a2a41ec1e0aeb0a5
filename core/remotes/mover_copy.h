#pragma once

#include "core/transfer/transfer.h"

namespace stage {

// For TransferOptions: has the rsync of `mover`, a host with no shell that sees the same file
// systems, do the copying. Each file is then hashed on both sides from here before it joins the
// draft. If the host refuses, throws Failure::kDenied and offers `--via slurm`.
Carrier carry_by_mover(Context& context, const Remote& mover);

}  // namespace stage
