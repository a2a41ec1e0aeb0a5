#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "policies/checkpoints.h"

// Which checkpoint a command may take, and whether a run without one may start from zero.
namespace stage {

enum class Need : std::uint8_t { kComplete, kResumable, kLoadable };

// What is known of an inspected checkpoint, or of a copy. Most fields are as in Inspection.
struct ResumeFacts {
  std::string path;
  Key key;
  CheckpointState state = CheckpointState::kUnknown;
  bool was_finished = false;
  bool loadable = false;
  bool resumable = false;
  bool is_never_resumable = false;
  bool is_final = false;
  bool has_optimizer = false;
  Key recorded;  // The counts that its files hold.
  Time saved;
  bool was_saved_over = false;  // One of its files is cut, and the trainer always uses that name.
  bool may_be_thinned = false;  // It is old enough for the purge to have taken some of it.
};

bool meets(const ResumeFacts& checkpoint, Need need);

// Only their times have ranked a numbered checkpoint against one such as "last.pt". Returns whether
// the contents of `other` show that it is the better one to take, although `newest` is later.
bool is_preferable(const ResumeFacts& other, const ResumeFacts& newest, Need need);

// Whether the trainer saves nothing that it could resume from. Its final model does not tell.
bool saves_only_weights(std::span<const ResumeFacts> checkpoints);

// Call this if no checkpoint meets `need`. Returns why one of them could once have been resumable,
// as in "PATH was saved", or nothing if they are only attempts at the run's first save.
std::optional<std::string> sign_of_earlier_save(std::span<const ResumeFacts> checkpoints,
                                                Need need);

}  // namespace stage
