#pragma once

#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

#include "policies/fault.h"

// What the words and the ending of a file's name suggest. They are hints, and never justify a
// deletion by themselves.
namespace stage {

using Words = std::initializer_list<std::string_view>;

inline bool is_ascii_digit(char c) { return c >= '0' && c <= '9'; }
inline bool is_ascii_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }
inline std::string_view last_name(std::string_view path) {
  return path.substr(path.rfind('/') + 1);
}

// The runs of letters in `name`, in lower case. "bestEpoch" is two words.
std::vector<std::string> words_in(std::string_view name);
bool is_one_of(std::string_view word, Words words);
bool has_word(std::string_view name, Words words);
// Whether the name has at least one word, and no word but these.
bool has_only_words(std::string_view name, Words words);

// ".pt", ".pth.tar" or ".weights.h5". Empty if the name has none, as most folders' names do.
std::string_view extension_of(std::string_view name);
std::string_view without_extension(std::string_view name);

enum class FileFormat : std::uint8_t {
  kNone,     // The name has no extension.
  kWeights,  // A format that is made for models, such as .pt or .safetensors.
  kArrays,   // A format that holds models as well as other data, such as .pkl or .h5.
  kSide,     // A format of the small files that trainers write beside the weights, such as .json.
  kOther,
};
FileFormat format_of(std::string_view name);
inline bool may_hold_tensors(std::string_view name) {
  return format_of(name) == FileFormat::kWeights || format_of(name) == FileFormat::kArrays;
}

// Guesses a file's role from all the names in `path`, which starts at a checkpoint or at its run.
FileRole role_of(std::string_view path);

// Whether the name has a word such as "model" or "checkpoint".
bool names_model(std::string_view name);
// Whether the name has a word for one of several networks that train together, such as "critic".
bool has_network_word(std::string_view name);
// Whether the name has a word for a data set or a stored output, such as "embeddings".
bool names_data(std::string_view name);
// Whether the name suggests data, a log or an evaluation. State like "data_loader" does not.
bool names_results(std::string_view name);
// Whether the name has only words such as "checkpoint", "last", "best" and "final", and no number.
bool is_keyless_checkpoint_name(std::string_view name);
// The words that stand in for a key in the name ("last", "latest", "best", "final"), joined.
std::string key_words_in(std::string_view name);

}  // namespace stage
