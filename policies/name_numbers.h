#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

// Finds the numbers in a file's name, and tells what each stands for.
namespace stage {

// What a number in a name stands for, by the word before it.
enum class NumberKind : std::uint8_t {
  kIdentity,   // Tells runs apart: "fold2", "seed_7", "lr0.01".
  kPart,       // Tells the files of one checkpoint apart: "rank_3", the 2 in "-00002-of-00039".
  kPartCount,  // How many parts there are: the 39 in that name, or "world_size_16".
  kMetric,     // "val_loss=0.25".
  kBare,       // No word explains it: "model_100".
  kCounter,    // "checkpoint-3". It usually counts progress, but the word does not promise that.
  kEpoch,
  kStep,
};

struct NameNumber {
  NumberKind kind = NumberKind::kBare;
  std::int64_t value = 0;  // The value of its leading digits.
  std::size_t start = 0;   // Where it stands in ParsedName::finished.
  std::size_t size = 0;

  bool may_be_key() const { return kind >= NumberKind::kBare; }
};

struct ParsedName {
  // The name without a mark of being unfinished, such as "tmp-" or ".partial".
  std::string finished;
  bool is_temporary = false;
  // A number that is part of a word, as in "resnet50" or "7b", is not among these.
  std::vector<NameNumber> numbers;
  // The finished name with a placeholder for each number. A number of kIdentity keeps its digits
  // too. Names of one shape have numbers of the same kinds in the same places.
  std::string shape;

  std::string_view text_of(const NameNumber& number) const {
    return std::string_view(finished).substr(number.start, number.size);
  }
  bool has(NumberKind kind) const;
  bool may_have_key() const;
  // Whether a word such as "step", "epoch" or "checkpoint" labels one of the numbers.
  bool has_labelled_count() const;
  std::optional<std::int64_t> last_count() const;  // The last number that may be the key.
};

ParsedName parse_name(std::string_view name);
bool has_temporary_mark(std::string_view name);

// What the names of all checkpoints of one training have in common: the words before the first
// count, and the numbers of a fold or a seed. Counts compare only between names that agree in it.
std::string series_name_of(std::string_view name);

}  // namespace stage
