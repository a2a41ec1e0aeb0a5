#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "policies/checkpoints.h"

// Which checkpoint a command may take, and whether a run without one may start from zero.
namespace stage {

enum class Need : std::uint8_t { kComplete, kResumable, kLoadable };

// An inspected checkpoint, or a copy of one.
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
  bool was_saved_over = false;  // A file of it is cut that its trainer writes under a fixed name.
  bool may_be_thinned = false;  // It is old enough for the purge to have taken some of it.
};

bool meets(const ResumeFacts& checkpoint, Need need);

// Of a numbered checkpoint and one such as "last.pt", only the times have said which is the newer.
// Returns whether the contents of `other` show that it is the better one to take all the same.
bool is_preferable(const ResumeFacts& other, const ResumeFacts& newest, Need need);

// Whether the trainer saves nothing that it could resume from. Its final model does not tell.
bool saves_only_weights(std::span<const ResumeFacts> checkpoints);

// For checkpoints of which none meets `need`: why one of them could be an earlier resumable save,
// as in "PATH was saved". Nothing if they are only attempts at the run's first save.
std::optional<std::string> sign_of_earlier_save(std::span<const ResumeFacts> checkpoints,
                                                Need need);

}  // namespace stage
