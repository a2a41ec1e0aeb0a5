#include "policies/name_words.h"

#include <algorithm>

namespace stage {
namespace {

constexpr std::size_t kExtensionMaxBytes = 12;

bool is_upper_case(char c) { return c >= 'A' && c <= 'Z'; }
bool is_lower_case(char c) { return c >= 'a' && c <= 'z'; }

bool has_any_of(const std::vector<std::string>& words, Words wanted) {
  return std::ranges::any_of(words, [&](const std::string& w) { return is_one_of(w, wanted); });
}

bool has_only(const std::vector<std::string>& words, Words allowed) {
  return std::ranges::all_of(words, [&](const std::string& w) { return is_one_of(w, allowed); });
}

// In "opt-1.3b" and "opt125m", "opt" is the model OPT and not an optimizer.
bool names_opt_model(std::string_view name) {
  const std::size_t at = std::min(name.find("opt"), name.find("OPT"));
  if (at == name.npos) return false;
  const std::size_t size = name.find_first_not_of("-_", at + 3);
  const std::size_t unit = name.find_first_not_of("0123456789.", size);
  return unit != name.npos && unit > size && is_ascii_digit(name[unit - 1]) &&
         std::string_view("mMbB").find(name[unit]) != name.npos;
}

// `words` are those of one name, without the labels of its numbers.
bool names_optimizer(std::string_view name, const std::vector<std::string>& words) {
  // "model_and_optim" and Megatron's "model_optim_rng" hold the weights too.
  if (has_any_of(words, {"model"}) && has_any_of(words, {"and", "rng"})) return false;
  if (has_any_of(words, {"optim", "optims", "optimizer", "optimizers", "optimiser", "pdopt"}))
    return true;
  if (has_any_of(words, {"opt"})) return !names_opt_model(name);
  // With other words, as in "resnet_adam", these only tell two experiments apart.
  return has_any_of(words, {"adam", "adamw", "sgd", "muon", "solver"}) &&
         has_only(words, {"adam", "adamw", "sgd", "muon", "solver", "state", "states"});
}

bool names_other_state(const std::vector<std::string>& words) {
  if (has_any_of(words, {"scheduler", "sched", "scaler", "rng", "sampler", "dataloader", "loader"}))
    return true;
  if (has_any_of(words, {"model", "weights", "dict"})) return false;
  return has_any_of(words, {"state", "states"}) ||
         (!words.empty() &&
          has_only(words, {"meta", "trainer", "training", "args", "extra", "random", "progress"}));
}

}  // namespace

std::vector<std::string> words_in(std::string_view name) {
  std::vector<std::string> words;
  char before = ' ';
  for (const char c : name) {
    if (is_ascii_letter(c)) {
      const bool continues = is_upper_case(before) || (is_lower_case(before) && is_lower_case(c));
      if (!continues) words.emplace_back();
      words.back() += is_upper_case(c) ? static_cast<char>(c - 'A' + 'a') : c;
    }
    before = c;
  }
  return words;
}

bool is_one_of(std::string_view word, Words words) {
  return std::ranges::find(words, word) != words.end();
}

bool has_word(std::string_view name, Words words) { return has_any_of(words_in(name), words); }

bool has_only_words(std::string_view name, Words words) {
  const std::vector<std::string> all = words_in(name);
  return !all.empty() && has_only(all, words);
}

std::string_view extension_of(std::string_view name) {
  for (const std::string_view two :
       {".pt.tar", ".pth.tar", ".weights.h5", ".weights.json", ".pth.lora", ".pth.adapter"}) {
    if (name.ends_with(two)) return name.substr(name.size() - two.size());
  }
  const std::size_t dot = name.rfind('.');
  if (dot == name.npos || dot == 0 || name.size() - dot > kExtensionMaxBytes) return {};
  std::string_view letters = name.substr(dot + 1);
  if (is_one_of(letters, {"h5", "hdf5", "mp3", "mp4", "bz2", "lz4"})) letters.remove_suffix(1);
  const bool is_word = !letters.empty() && std::ranges::all_of(letters, is_ascii_letter);
  return is_word ? name.substr(dot) : std::string_view();
}

std::string_view without_extension(std::string_view name) {
  return name.substr(0, name.size() - extension_of(name).size());
}

FileFormat format_of(std::string_view name) {
  const std::string_view extension = extension_of(name);
  if (extension.empty()) return FileFormat::kNone;
  if (is_one_of(extension, {".pt", ".pth", ".pt.tar", ".pth.tar", ".pth.lora", ".pth.adapter",
                            ".ckpt", ".safetensors", ".keras", ".weights.h5", ".weights.json",
                            ".pdparams", ".pdopt", ".gguf", ".onnx", ".nemo", ".distcp"}))
    return FileFormat::kWeights;
  if (is_one_of(extension, {".bin", ".pkl", ".pickle", ".h5", ".hdf5", ".npz", ".msgpack", ".eqx",
                            ".state", ".states", ".zip", ".tar", ".chkpt", ".checkpoint"}))
    return FileFormat::kArrays;
  if (is_one_of(extension, {".json", ".yaml", ".yml", ".toml", ".meta", ".done", ".ok", ".npy"}))
    return FileFormat::kSide;
  return FileFormat::kOther;
}

FileRole role_of(std::string_view path) {
  FileRole role = FileRole::kWeights;
  while (!path.empty()) {
    const std::string_view name = path.substr(0, path.find('/'));
    path.remove_prefix(std::min(name.size() + 1, path.size()));
    const bool is_telling = is_one_of(extension_of(name), {".state", ".states", ".pdopt", ".opt"});
    std::vector<std::string> words = words_in(is_telling ? name : without_extension(name));
    std::erase_if(words, [](const std::string& word) {
      return is_one_of(word, {"step", "epoch", "iter", "rank", "global", "checkpoint", "ckpt"});
    });
    if (names_optimizer(name, words)) return FileRole::kOptimizer;
    if (names_other_state(words)) role = FileRole::kOtherState;
    if (has_any_of(words, {"model", "weights", "params"})) role = FileRole::kWeights;
  }
  return role;
}

bool names_model(std::string_view name) {
  return has_word(without_extension(name), {"checkpoint", "ckpt", "chkpt", "model", "weights",
                                            "params", "net", "adapter", "lora", "ema", "policy"});
}

bool has_network_word(std::string_view name) {
  return has_word(
      without_extension(name),
      {"g", "d", "gen", "disc", "generator", "discriminator", "actor", "critic", "value", "encoder",
       "decoder", "enc", "dec", "head", "backbone", "adapter", "ema", "teacher", "student"});
}

bool names_data(std::string_view name) {
  return has_word(name, {"data",       "dataset",     "sample", "samples",     "features",
                         "embeddings", "activations", "logits", "predictions", "preds",
                         "outputs",    "results",     "tokens", "latents",     "rollout",
                         "rollouts",   "generations", "grads",  "maps",        "hidden"});
}

bool names_results(std::string_view name) {
  // A metric in a checkpoint's own name, as in "eval_loss=0.5", does not make it a result.
  if (name.find('=') != name.npos || role_of(name) != FileRole::kWeights) return false;
  return names_data(name) ||
         has_word(
             name,
             {"eval",    "evals",      "evaluation", "metrics", "scores",  "log",   "logs",
              "test",    "validation", "images",     "plots",   "figures", "vis",   "tensorboard",
              "tb",      "tfevents",   "wandb",      "mlruns",  "runs",    "cache", "pycache",
              "hydra",   "ipynb",      "git",        "profile", "traces",  "fid",   "report",
              "history", "inference",  "generated"});
}

bool is_keyless_checkpoint_name(std::string_view name) {
  const std::vector<std::string> words = words_in(name);
  return name.find_first_of("0123456789") == name.npos &&
         has_any_of(words, {"last", "latest", "best", "final"}) &&
         has_only(words, {"last", "latest", "best", "final", "checkpoint", "ckpt", "model",
                          "weights", "adapter", "lora", "merged", "hf"});
}

std::string key_words_in(std::string_view name) {
  std::string tag;
  for (const std::string& word : words_in(name)) {
    if (is_one_of(word, {"last", "latest", "best", "final"})) tag += word;
  }
  return tag;
}

}  // namespace stage
