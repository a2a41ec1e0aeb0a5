#include "policies/model_part.h"

#include <algorithm>
#include <map>
#include <set>
#include <span>

#include "policies/name_words.h"

namespace stage {
namespace {

std::string joined_keys(std::span<const std::string> keys) {
  std::string text;
  for (const std::string& key : keys) text += (&key == keys.data() ? "" : ".") + key;
  return text;
}

std::string key_holding(const KeyPath& path) {
  return path.size() < 2 ? kTopKey : joined_keys(std::span(path).first(path.size() - 1));
}

// A state that was saved flat has its optimizer among the model's own names. A model may well have
// a part that is called "loss" or "scheduler", so fewer words count there.
bool is_training_state(const KeyPath& path) {
  if (path.size() < 2) {
    return has_word(path.front().substr(0, path.front().find('.')),
                    {"optimizer", "optimizers", "optim", "rng"});
  }
  return has_word(key_holding(path), {"optimizer", "optimizers", "optim", "opt", "rng", "random",
                                      "scheduler", "schedulers", "scaler", "dataloader", "loader",
                                      "sampler", "callbacks", "loops", "metrics"});
}

bool looks_like_model(const KeyPath& path) {
  const std::string& name = path.back();
  return name.find('.') != name.npos || name == "weight" || name == "bias" ||
         (path.size() > 1 && has_word(path[path.size() - 2], {"model", "module", "dict", "ema"}));
}

std::optional<SavedState> state_of_file(const std::string& file) {
  const std::string_view name = last_name(file);
  const std::string folder =
      file.substr(0, std::max(file.size() - name.size(), std::size_t{1}) - 1);
  if (name == ".metadata") return SavedState{SavedState::kDcp, folder};
  if (name.ends_with("_model_states.pt")) return SavedState{SavedState::kDeepSpeed, folder};
  // An adapter is no model, and a shard is found through its index.
  if (name.starts_with("adapter_model.") || name.starts_with("._") ||
      name.find("-of-0") != name.npos)
    return std::nullopt;
  if (name.ends_with(".safetensors") || name.ends_with(".safetensors.index.json"))
    return SavedState{SavedState::kSafetensors, file};
  if (name.ends_with(".bin.index.json") ||
      is_one_of(extension_of(name), {".pt", ".pth", ".pt.tar", ".pth.tar", ".ckpt", ".bin"}))
    return SavedState{SavedState::kTorch, file};
  return std::nullopt;
}

}  // namespace

std::vector<SavedState> find_saved_states(const std::vector<std::string>& files,
                                          const std::optional<std::string>& wanted) {
  std::vector<SavedState> states;
  std::set<std::string> seen;
  for (const std::string& file : files) {
    const std::optional<SavedState> state = state_of_file(file);
    if (state && state->path == wanted) return {*state};
    if (state && (!wanted || file.starts_with(*wanted + "/")) && seen.insert(state->path).second)
      states.push_back(*state);
  }
  if (states.size() < 2) return states;
  std::erase_if(states, [](const SavedState& state) {
    const std::string_view name = last_name(state.path);
    return state.form != SavedState::kDeepSpeed && role_of(name) != FileRole::kWeights &&
           !has_word(name, {"model"});
  });
  if (states.empty()) return states;
  const SavedState::Form best = std::ranges::min(states, {}, &SavedState::form).form;
  std::erase_if(states, [&](const SavedState& state) { return state.form != best; });
  return states;
}

RankFiles rank_files_like(const SavedState& state, const std::vector<std::string>& files) {
  const auto without_digits = [](std::string path) {
    std::erase_if(path, is_ascii_digit);
    return path;
  };
  const std::string shape = without_digits(state.path);
  if (!has_word(shape, {"rank", "consolidated"}) ||
      std::ranges::count(files, shape, without_digits) < 2)
    return RankFiles::kOne;
  return has_word(shape, {"mp", "tp", "pp", "world", "consolidated"}) ? RankFiles::kModelParallel
                                                                      : RankFiles::kSeveral;
}

bool may_be_the_model(const KeyPath& module, const std::string& key) {
  return !has_word(joined_keys(module), {"loss", "criterion", "hyper", "transform"}) &&
         (!has_word(key, {"model", "dict"}) || has_word(key, {"ema"}));
}

std::string wrapper_in(const std::vector<std::string>& names, const std::string& key) {
  std::string first = names.front().substr(0, names.front().find('.'));
  // A Lightning module keeps the model in an attribute.
  const bool is_wrapper = is_one_of(first, {"_orig_mod", "module"}) ||
                          (key == "state_dict" && is_one_of(first, {"model", "net"}));
  const auto has_it = [&](const std::string& name) { return name.starts_with(first + "."); };
  return is_wrapper && std::ranges::all_of(names, has_it) ? first : "";
}

std::vector<std::string> model_keys(const std::vector<KeyPath>& tensors) {
  std::map<std::string, bool> is_likely;
  for (const KeyPath& path : tensors) {
    if (!is_training_state(path)) is_likely[key_holding(path)] |= looks_like_model(path);
  }
  const bool has_likely =
      std::ranges::any_of(is_likely, [](const auto& one) { return one.second; });
  std::vector<std::string> keys;
  for (const auto& [key, likely] : is_likely) {
    // Tensors that are nested in a likely part would be lost without a word.
    const auto holds_it = [&inner = key](const std::string& outer) {
      return inner.starts_with(outer + ".");
    };
    if (likely || !has_likely || (!keys.empty() && holds_it(keys.back()))) keys.push_back(key);
  }
  return keys;
}

std::optional<std::string> name_in_part(const KeyPath& path, const std::string& key,
                                        bool is_typed) {
  if (key_holding(path) == key)
    return key == kTopKey && is_training_state(path) ? std::nullopt : std::optional(path.back());
  const std::string name = joined_keys(path);
  if (!is_typed || !name.starts_with(key + ".")) return std::nullopt;
  return name.substr(key.size() + 1);
}

bool is_model_side_file(const std::string& name) {
  const auto begins_with = [&](Words starts) {
    return std::ranges::any_of(starts, [&](std::string_view one) { return name.starts_with(one); });
  };
  if (name.ends_with(".py")) {
    return begins_with(
        {"modeling_", "configuration_", "tokenization_", "processing_", "image_processing_"});
  }
  return begins_with({"tokenizer", "vocab.", "chat_template."}) || name.ends_with(".tiktoken") ||
         name.ends_with("processor_config.json") ||
         is_one_of(name, {"config.json", "generation_config.json", "special_tokens_map.json",
                          "added_tokens.json", "merges.txt", "spiece.model", "spm.model",
                          "sentencepiece.bpe.model", "normalizer.json", "tekken.json"});
}

}  // namespace stage
