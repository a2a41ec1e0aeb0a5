#pragma once

#include "core/layouts/inspector.h"

// Applies the keys of a layout's description to a checkpoint. `own` is the checkpoint's entry.
namespace stage {

// Applies `unfinished`, `pointer`, `pointer_text` and `marker`, which show whether the save ended.
void check_end_of_save(const Entries& own, Inspector& inspector);

// Applies `required`, `optimizer`, `optional` and `step`. If the layout has no check, these keys
// alone decide the result.
void check_described_files(const Entries& own, Inspector& inspector);

}  // namespace stage
