#include "policies/name_numbers.h"

#include <algorithm>
#include <charconv>
#include <optional>

#include "policies/name_words.h"

namespace stage {
namespace {

constexpr std::string_view kNameDigits = "0123456789";
constexpr std::size_t kNumberMaxDigits = 18;
// A number joined to an unknown word is a model's size, as in "resnet50", unless it is this long.
constexpr std::size_t kPaddedDigits = 5;

bool is_separator(char c) { return std::string_view("-_.= ").find(c) != std::string_view::npos; }

// The placeholder for a number in a shape. It has a slash, which no name can contain.
std::string mark_of(NumberKind kind) {
  return {'/', static_cast<char>('0' + static_cast<int>(kind))};
}

std::string without_temporary_mark(std::string_view name) {
  name = name.substr(0, name.find(".orbax-checkpoint-tmp"));
  for (const std::string_view prefix : {"tmp-", "tmp_", "temp-", "temp_"}) {
    if (name.starts_with(prefix)) return std::string(name.substr(prefix.size()));
  }
  const std::string_view extension = may_hold_tensors(name) ? extension_of(name) : "";
  name.remove_suffix(extension.size());
  const std::size_t mark = name.find_last_of("-_.");
  if (mark != name.npos && mark > 0 &&
      is_one_of(name.substr(mark + 1),
                {"tmp", "temp", "part", "partial", "incomplete", "unfinished", "inprogress"}))
    name = name.substr(0, mark);
  return std::string(name).append(extension);
}

// Reads the numbers of a name from left to right.
class NumberReader {
 public:
  explicit NumberReader(ParsedName& name) : name_(name), stem_(without_extension(name.finished)) {}

  void read() {
    std::size_t copied = 0;
    for (start_ = stem_.find_first_of(kNameDigits); start_ != stem_.npos;
         start_ = stem_.find_first_of(kNameDigits, end_)) {
      end_ = std::min(stem_.find_first_not_of(kNameDigits, start_), stem_.size());
      const std::optional<NumberKind> kind =
          end_ - start_ <= kNumberMaxDigits ? classify() : std::nullopt;
      if (!kind) continue;
      NameNumber number{*kind, 0, start_, end_ - start_};
      std::from_chars(stem_.data() + start_, stem_.data() + end_, number.value);
      if (*kind == NumberKind::kStep && stem_[end_ - 1] == 'k') number.value *= 1000;
      name_.numbers.push_back(number);
      name_.shape.append(stem_.substr(copied, start_ - copied)).append(mark_of(*kind));
      copied = *kind == NumberKind::kIdentity ? start_ : end_;
    }
    name_.shape.append(name_.finished, copied);
  }

 private:
  char at(std::size_t i) const { return i < stem_.size() ? stem_[i] : '\0'; }

  // The word that ends at `end`, or one separator before it.
  std::string word_before(std::size_t end) const {
    if (end > 0 && is_separator(stem_[end - 1])) --end;
    std::size_t start = end;
    while (start > 0 && is_ascii_letter(stem_[start - 1])) --start;
    const std::vector<std::string> words = words_in(stem_.substr(start, end - start));
    return words.empty() ? "" : words.back();
  }

  // The word that follows the number, unless it labels the next number.
  std::string word_after() const {
    const std::size_t start = end_ + (is_separator(at(end_)) ? 1 : 0);
    std::size_t end = start;
    while (is_ascii_letter(at(end))) ++end;
    if (end == start || is_ascii_digit(at(end + (is_separator(at(end)) ? 1 : 0)))) return {};
    return words_in(stem_.substr(start, end - start)).front();
  }

  // Extends the current number over its fraction, exponent and sign, and returns `kind`.
  NumberKind real_number(NumberKind kind) {
    double ignored = 0;
    end_ = std::from_chars(stem_.data() + start_, stem_.data() + stem_.size(), ignored).ptr -
           stem_.data();
    if (stem_[end_ - 1] == '.') --end_;
    if (start_ >= 2 && stem_.substr(start_ - 2, 2) == "=-") --start_;
    return kind;
  }

  std::optional<NumberKind> by_progress_label(const std::string& word) {
    const bool follows_epoch = name_.has(NumberKind::kEpoch);
    const bool is_joined = is_ascii_letter(at(start_ - 1));
    if (is_one_of(word, {"step", "iter", "iteration", "it", "itr", "update", "gs", "globalstep"}) ||
        (follows_epoch && (is_one_of(word, {"ba", "batch"}) || (word == "s" && is_joined)))) {
      if (at(end_) == 'k' && !is_ascii_letter(at(end_ + 1)) && end_ - start_ < 12) ++end_;
      return NumberKind::kStep;
    }
    // After another rank's number, "ep" means expert parallelism and not an epoch.
    if (word == "epoch" || (word == "ep" && !name_.has(NumberKind::kPart)) ||
        (word == "e" && is_joined && !is_ascii_digit(at(start_ - 2))))
      return NumberKind::kEpoch;
    return std::nullopt;
  }

  std::optional<NumberKind> by_part_label(const std::string& word) const {
    const std::string_view before = stem_.substr(0, start_);
    if (word == "of" || before.ends_with("world_size_")) return NumberKind::kPartCount;
    if (before.ends_with("lora_rank") || before.ends_with("lora_rank_"))
      return NumberKind::kIdentity;
    const bool is_keras_shard = end_ == stem_.size() && end_ - start_ == kPaddedDigits &&
                                name_.may_have_key() && name_.finished.ends_with(".weights.h5");
    const bool continues_rank = word.empty() && before.starts_with("mp_rank_");
    if (word.ends_with("rank") || is_keras_shard || continues_rank ||
        stem_.substr(end_).starts_with("-of-") || stem_.substr(end_).starts_with("_of_") ||
        is_one_of(word,
                  {"shard", "part", "chunk", "mp", "tp", "pp", "dp", "ep", "process", "proc", "gpu",
                   "node", "host", "worker", "replica", "layer", "expert", "consolidated"}))
      return NumberKind::kPart;
    return std::nullopt;
  }

  // Tells what the current number stands for. Returns nothing if it is only part of a word.
  std::optional<NumberKind> classify() {
    const std::string word = word_before(start_);
    if (const std::optional<NumberKind> kind = by_progress_label(word)) return kind;
    if (at(end_) == '=') return std::nullopt;  // As in "top_5=0.9".
    if (is_one_of(word, {"lr", "wd", "decay", "dropout", "alpha", "beta", "gamma", "temp"}))
      return real_number(NumberKind::kIdentity);
    if (is_one_of(word, {"fold", "kfold", "cv", "split", "seed", "trial", "run", "exp", "job",
                         "task", "version", "stage", "phase", "bs", "size", "dim"}) &&
        !stem_.substr(0, start_).ends_with("world_size_") && !stem_.substr(end_).starts_with("-of"))
      return NumberKind::kIdentity;
    if (const std::optional<NumberKind> kind = by_part_label(word)) return kind;
    if (is_one_of(word, {"loss", "acc", "accuracy", "ppl", "score", "wer", "bleu", "auc", "dice",
                         "iou", "miou", "map", "psnr", "fid", "mse", "mae", "reward", "val"}) ||
        stem_.substr(0, start_).ends_with('=') || stem_.substr(0, start_).ends_with("=-"))
      return real_number(NumberKind::kMetric);
    if (at(end_) == '.' && is_ascii_digit(at(end_ + 1))) {
      // A fraction after the key is a metric. Before the key it is a setting, as in "llama-3.1".
      return real_number(name_.may_have_key() ? NumberKind::kMetric : NumberKind::kIdentity);
    }
    if (is_one_of(word_after(), {"step", "steps", "iter", "iters", "epoch", "epochs"}))
      return NumberKind::kCounter;
    if (is_ascii_letter(at(end_))) return std::nullopt;
    if (is_one_of(word, {"checkpoint", "ckpt", "chkpt", "snapshot", "snap", "steps", "iters",
                         "epochs", "updates"}))
      return NumberKind::kCounter;
    if (is_ascii_letter(at(start_ - 1)) && end_ - start_ < kPaddedDigits && !names_model(word) &&
        role_of(word) == FileRole::kWeights)
      return std::nullopt;
    return NumberKind::kBare;
  }

  ParsedName& name_;
  const std::string_view stem_;
  std::size_t start_ = 0;  // Where the current number begins and ends in `stem_`.
  std::size_t end_ = 0;
};

}  // namespace

bool ParsedName::has(NumberKind kind) const {
  return std::ranges::count(numbers, kind, &NameNumber::kind) > 0;
}

bool ParsedName::may_have_key() const {
  return std::ranges::any_of(numbers, &NameNumber::may_be_key);
}

bool ParsedName::has_labelled_count() const {
  return has(NumberKind::kStep) || has(NumberKind::kEpoch) || has(NumberKind::kCounter);
}

std::optional<std::int64_t> ParsedName::last_count() const {
  const auto last = std::ranges::find_if(numbers.rbegin(), numbers.rend(), &NameNumber::may_be_key);
  return last != numbers.rend() ? std::optional(last->value) : std::nullopt;
}

bool has_temporary_mark(std::string_view name) {
  return without_temporary_mark(name).size() != name.size();
}

ParsedName parse_name(std::string_view name) {
  ParsedName parsed{.finished = without_temporary_mark(name)};
  parsed.is_temporary = parsed.finished.size() != name.size();
  NumberReader(parsed).read();
  // A run that diverges writes "val_loss=nan" into the same series.
  for (const std::string_view not_finite : {"=nan", "=inf"}) {
    const std::size_t at = parsed.shape.find(not_finite);
    if (at == std::string::npos || is_ascii_letter(parsed.shape[at + not_finite.size()])) continue;
    const std::size_t start = parsed.finished.find(not_finite) + 1;
    parsed.shape.replace(at + 1, 3, mark_of(NumberKind::kMetric));
    parsed.numbers.insert(std::ranges::upper_bound(parsed.numbers, start, {}, &NameNumber::start),
                          {NumberKind::kMetric, 0, start, 3});
  }
  return parsed;
}

std::string series_name_of(std::string_view name) {
  const ParsedName parsed = parse_name(name);
  const auto first = std::ranges::find_if(parsed.numbers, [](const NameNumber& number) {
    return number.may_be_key() || number.kind == NumberKind::kMetric;
  });
  std::string series =
      parsed.finished.substr(0, first != parsed.numbers.end() ? first->start : std::string::npos);
  while (!series.empty() && is_separator(series.back())) series.pop_back();
  for (auto later = first; later != parsed.numbers.end(); ++later) {
    if (later->kind == NumberKind::kIdentity) series.append(" ").append(parsed.text_of(*later));
  }
  return series;
}

}  // namespace stage
