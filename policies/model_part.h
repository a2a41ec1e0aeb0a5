#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

// Which files of a checkpoint, and which part of the state in them, are the model.
namespace stage {

// One saved state that may hold a model.
struct SavedState {
  // If a checkpoint holds the model in several of these forms, the earlier form is taken.
  enum Form : std::uint8_t { kDeepSpeed, kDcp, kSafetensors, kTorch };

  Form form = kTorch;
  std::string path;  // A folder for the first two forms, and else a file or an index of shards.
};

// The states among `files` that may hold the model: one if that is clear, and else all candidates.
// If `wanted` is the path of a state, or of a folder of some, only those count.
std::vector<SavedState> find_saved_states(const std::vector<std::string>& files,
                                          const std::optional<std::string>& wanted);

// What the names of `files` say of the ranks that wrote `state` and its like.
enum class RankFiles : std::uint8_t {
  kOne,
  kSeveral,        // Each may hold the whole model, or a part of it.
  kModelParallel,  // Each holds a part.
};
RankFiles rank_files_like(const SavedState& state, const std::vector<std::string>& files);

// The keys that lead to a value in a nested state, the outermost first.
using KeyPath = std::vector<std::string>;

// The key of the values that lie directly in the state.
inline constexpr const char* kTopKey = ".";

// The keys, joined by dots, under which the model may lie, given the paths of all tensors. There is
// exactly one if the model's part is clear.
std::vector<std::string> model_keys(const std::vector<KeyPath>& tensors);

// The name that the value at `path` has in the part `key`, or nothing if it is not in that part.
// With `is_typed`, the key also takes nested parts, and the names that begin with it.
std::optional<std::string> name_in_part(const KeyPath& path, const std::string& key, bool is_typed);

// Whether a pickled module at `module` could be the model, rather than the tensors under `key`.
bool may_be_the_model(const KeyPath& module, const std::string& key);

// The start that a wrapper has given to all `names` of the part `key`, such as torch.compile's
// "_orig_mod". Empty if there is none.
std::string wrapper_in(const std::vector<std::string>& names, const std::string& key);

// Whether a file of this name is a model's configuration, its own code, or part of its tokenizer.
bool is_model_side_file(const std::string& name);

}  // namespace stage
