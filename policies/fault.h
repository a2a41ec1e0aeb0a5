#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "policies/checkpoints.h"

// What can be wrong with a checkpoint's files, and which state follows from that.
namespace stage {

// What a file is for in a checkpoint.
enum class FileRole : std::uint8_t {
  kWeights,  // Also the configuration and the tokenizer, which a loader reads with them.
  kOptimizer,
  kOtherState,  // The scheduler, random numbers, the position in the data, and the like.
};

enum class FaultKind : std::uint8_t {
  // These four show that the checkpoint is broken.
  kMissing,       // The file is absent, although an index, a count or the layout requires it.
  kCut,           // The file is empty, cut short, or not in the format that its name promises.
  kInconsistent,  // The file contradicts another file.
  kUnfinished,    // The file is the trainer's own sign that the save has not ended.
  // These three only raise a doubt.
  kUnusual,        // The file is absent, and checkpoints of this kind usually have it.
  kNewerThanRest,  // These weights may come from a later save than the other files.
  kNotUnderstood,  // The file cannot be checked, or is not what its layout expects.
};

// One finding about one file of a checkpoint. Decisions go by `kind`, `role` and `path`; the other
// two fields are only printed.
struct Fault {
  FaultKind kind = FaultKind::kNotUnderstood;
  FileRole role = FileRole::kWeights;
  std::string path;
  std::string shown;  // The path as a message gives it.
  std::string what;   // The rest of the message, as in "is missing".

  bool shows_breakage() const { return kind <= FaultKind::kUnfinished; }
};

// A broken checkpoint is damaged if its trainer had finished it, and is otherwise being written.
CheckpointState state_with(std::span<const Fault> faults, bool was_finished);

// The message for the first fault that shows breakage, or else for the first of all.
std::string describe_faults(std::span<const Fault> faults);

// Whether none of the faults keeps a loader from reading the weights.
bool spares_weights(std::span<const Fault> faults);

// Whether files of training state are absent, and nothing else is broken. People delete those to
// save room, and want the weights kept.
bool lacks_only_state(std::span<const Fault> faults);

}  // namespace stage
