#pragma once

#include <cstdint>
#include <span>

#include "policies/checkpoints.h"

// Whether the numbers in a run's names count the progress of one training. They may as well number
// the folds of a cross-validation, seeds, or sizes of a model.
namespace stage {

// How strongly the names themselves say that their numbers count progress.
enum class Label : std::uint8_t {
  kNone,    // "model_3"
  kWeak,    // "checkpoint_3", which counts unless the files' contents say otherwise.
  kStrong,  // "epoch_3", or any name that a layout or the trainer's pointer explains.
};

// A complete checkpoint.
struct NumberedSave {
  Position position;  // The key in it comes from the name.
  Key recorded;       // The counts that its files hold.
};

// Whether `higher` has the higher number, and yet its files record no more progress.
bool contents_deny_order(const NumberedSave& lower, const NumberedSave& higher);

// Whether the counts `a` show more training than `b`. False if they cannot be compared.
bool records_more(const Key& a, const Key& b);

// Whether there is evidence enough to drop a checkpoint for one with a higher number.
bool counts_progress(std::span<const NumberedSave> all, Label label);

}  // namespace stage
