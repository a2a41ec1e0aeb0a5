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

// The runs of letters in `name`, in lower case. "bestEpoch" is two words.
std::vector<std::string> words_in(std::string_view name);
bool is_one_of(std::string_view word, Words words);
bool has_word(std::string_view name, Words words);
// False for a name that has no word at all.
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

// `path` starts at a checkpoint, or at the folder that holds it. All its folders count.
FileRole role_of(std::string_view path);

// Whether the name has a word such as "model" or "checkpoint".
bool names_model(std::string_view name);
// Whether it has a word for one of several networks that are trained together, such as "critic".
bool names_part(std::string_view name);
// Whether it has a word that data sets and stored outputs go by, such as "embeddings".
bool names_data(std::string_view name);
// Whether it names those, a log or an evaluation. Training state such as "data_loader" does not.
bool names_results(std::string_view name);
// Whether it has only words such as "checkpoint", "last", "best" and "final", and no number.
bool names_unnumbered_save(std::string_view name);
// Those of the words "last", "latest", "best" and "final" that it has, joined.
std::string tag_in(std::string_view name);

}  // namespace stage
