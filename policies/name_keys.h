#pragma once

#include <cstddef>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "policies/name_numbers.h"
#include "policies/progress.h"

namespace stage {

// The keys of names that have one shape.
struct NameKeys {
  std::vector<Key> keys;  // One for each name. Empty if no number can order them.
  // For each name, the unexplained numbers that set it apart from the names of other trainings,
  // such as the 2 in "model_2_epoch7.pt". Empty if there are no such numbers.
  std::vector<std::string> trainings;
  Label label = Label::kNone;
  bool counts_epochs = false;  // The keys' steps are epochs, since the names have no step.
};

// Chooses which numbers are the key in `names`, which have one shape. If a name has several
// unexplained numbers, `time_of` is asked for the times of a few files, since files that were saved
// together are parts of one checkpoint.
NameKeys keys_of(std::span<const ParsedName> names,
                 const std::function<Time(std::size_t)>& time_of);

}  // namespace stage
