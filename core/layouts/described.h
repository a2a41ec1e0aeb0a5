#pragma once

#include "core/layouts/inspector.h"

// What the keys of a layout's description ask of a save. `own` is the save's own path.
namespace stage {

// The keys `unfinished`, `pointer`, `pointer_text` and `marker`.
void check_end_of_save(const Entries& own, Inspector& inspector);

// The keys `required`, `optimizer` and `step`. If the layout has no check, they are all there is to
// say about the save.
void check_described_files(const Entries& own, Inspector& inspector);

}  // namespace stage
