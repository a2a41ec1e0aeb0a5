#include "core/layouts/recognition.h"

#include <algorithm>
#include <set>

#include "core/layouts/contents.h"
#include "core/layouts/names.h"
#include "core/layouts/save_files.h"

namespace stage {
namespace {

// A folder in which more shapes need a look is a collection of runs, or a data set.
constexpr std::size_t kLooksMax = 32;
constexpr std::size_t kEntriesOfLook = 2'000;

bool is_labelled(const ParsedName& name) {
  return name.has(NumberKind::kStep) || name.has(NumberKind::kEpoch) ||
         name.has(NumberKind::kCounter);
}

Label label_of(const ParsedName& name) {
  if (name.has(NumberKind::kStep) || name.has(NumberKind::kEpoch)) return Label::kStrong;
  return name.has(NumberKind::kCounter) ? Label::kWeak : Label::kNone;
}

bool fits(const Layout& layout, const Shape& shape) {
  return layout.code.find == nullptr &&
         (layout.match(shape.example()) || layout.match(shape.names.back()));
}

// The newest may have only begun, and the oldest may be half deleted.
std::vector<Entries> sample_of(const Entries& folder, const Shape& shape) {
  const std::size_t last = shape.names.size() - 1;
  const std::size_t one = std::min<std::size_t>(1, last);
  std::vector<Entries> sample;
  for (const std::size_t i : std::set<std::size_t>{0, one, last / 2, last - one, last})
    sample.push_back(folder.inner(shape.names[i]));
  return sample;
}

PickleValue torch_state_in(const View& view, const std::string& path) {
  const std::unique_ptr<Bytes> bytes = view.open(path);
  return bytes ? read_torch_pickle(*bytes).root : PickleValue();
}

bool is_saved_training(const PickleValue& state) {
  return has_optimizer_state(state) || state["state_dict"].exists() ||
         state["model_state_dict"].exists();
}

bool is_saved_model(const PickleValue& state) {
  return is_saved_training(state) || state["model"].exists() ||
         std::ranges::any_of(state.entries(), [](const auto& entry) {
           return entry.first.text().value_or("").ends_with(".weight");
         });
}

// A dump of activations has tensors in a folder for each step too.
bool looks_like_save(const Entries& own, const ParsedName& name, bool needs_optimizer) {
  std::vector<std::string> paths = files_under(own, {""}, kEntriesOfLook);
  const auto is_of_a_format = [](const std::string& path) {
    return path.ends_with("_METADATA") || path.ends_with(".distcp") ||
           path.find(".data-0") != path.npos;
  };
  if (std::ranges::any_of(paths, is_of_a_format)) return true;
  std::erase_if(paths, [](const std::string& path) {
    return !may_hold_tensors(parse_name(name_of(path)).finished);
  });
  if (paths.empty()) return false;
  const bool is_called_so = has_word(name.finished, {"checkpoint", "ckpt", "chkpt"});
  return std::ranges::any_of(paths,
                             [&](const std::string& path) {
                               return role_of(path) == FileRole::kOptimizer ||
                                      (!needs_optimizer && (is_called_so || names_model(path) ||
                                                            has_word(path, {"train", "training"})));
                             }) ||
         (!needs_optimizer &&
          is_saved_training(torch_state_in(own.view(), own.path_of(paths.front()))));
}

}  // namespace

std::vector<const Layout*> Recognizer::layouts() {
  std::vector<const Layout*> layouts(shapes_.size());
  // A layout that has shown its signs once takes all other names that fit it.
  std::vector<const Layout*> shown;
  const auto shown_for = [&](const Shape& shape) {
    const auto found =
        std::ranges::find_if(shown, [&](const Layout* one) { return fits(*one, shape); });
    return found != shown.end() ? *found : nullptr;
  };
  for (std::size_t i = 0; i < shapes_.size(); ++i) {
    if (shown_for(shapes_[i]) != nullptr) continue;
    layouts[i] = layout_of(shapes_[i]);
    if (layouts[i] != nullptr && layouts[i]->needs_signs() && fits(*layouts[i], shapes_[i]))
      shown.push_back(layouts[i]);
  }
  for (std::size_t i = 0; i < shapes_.size(); ++i) {
    if (layouts[i] == nullptr) layouts[i] = shown_for(shapes_[i]);
  }
  return layouts;
}

bool Recognizer::is_pointed_at(const Shape& shape) const {
  return std::ranges::any_of(pointers_, [&](const Pointer& pointer) {
    return std::ranges::count(shape.names, pointer.named) > 0;
  });
}

// "llama-2" and "exp_3" are rather models and runs, whatever they hold.
bool Recognizer::may_be_folders_of_saves(const Shape& shape) const {
  const ParsedName& name = shape.parsed.back();
  if (is_labelled(name) || names_unnumbered_save(name.finished) || is_pointed_at(shape))
    return true;
  if (name.may_have_key() && (words_in(name.finished).empty() || names_model(name.finished) ||
                              has_word(name.finished, {"save", "state"})))
    return true;
  return std::ranges::any_of(built_in_layouts(),
                             [&](const Layout& one) { return fits(one, shape); });
}

const Layout* Recognizer::layout_of(const Shape& shape) {
  const FileFormat format = format_of(shape.example());
  if (format == FileFormat::kSide) return nullptr;
  if (format != FileFormat::kNone) return layout_of_files(shape);
  if (!may_be_folders_of_saves(shape) || ++looks_ > kLooksMax) return nullptr;
  std::vector<Entries> sample = sample_of(folder_, shape);
  folder_.view().for_each(sample.size(), [&](std::size_t i) { sample[i].names(); });
  std::erase_if(sample,
                [](const Entries& one) { return one.names().empty() && !one.has_folder(""); });
  if (!sample.empty()) return layout_of_folders(shape, sample);
  return holds(shape, is_saved_training) ? &built_in_layout("torch") : nullptr;
}

const Layout* Recognizer::layout_of_folders(const Shape& shape,
                                            const std::vector<Entries>& sample) const {
  const auto first = [&](bool takes_begun) -> const Layout* {
    for (const Layout& layout : built_in_layouts()) {
      const bool is_fitting = fits(layout, shape);
      if (is_fitting && layout.code.inspect == nullptr && !layout.needs_signs()) return &layout;
      const auto is_save = [&](const Entries& own) {
        return layout.has_signature(own, folder_) || (is_fitting && layout.has_signs(own, folder_));
      };
      const auto has_begun = [&](const Entries& own) { return layout.may_have_begun(own); };
      if (std::ranges::any_of(sample, is_save) ||
          (takes_begun && is_fitting && std::ranges::all_of(sample, has_begun)))
        return &layout;
    }
    return nullptr;
  };
  // A trainer's first save passes for a whole save of the layout that it wraps until it writes
  // files of its own. Only a second save shows that none will come.
  const Layout* layout = sample.size() > 1 ? first(false) : nullptr;
  if (layout == nullptr) layout = first(true);
  if (layout != nullptr && !layout->code.is_model) return layout;

  const ParsedName& name = shape.parsed.back();
  const bool is_named_so =
      is_labelled(name) || names_unnumbered_save(name.finished) || is_pointed_at(shape);
  if (!is_named_so && !name.may_have_key()) return nullptr;
  const auto is_run = [&](const Entries& own) {
    const ParsedName its = parse_name(name_of(own.path()));
    const auto count =
        std::ranges::find_if(its.numbers.rbegin(), its.numbers.rend(), &NameNumber::may_be_key);
    return holds_other_saves(own, count != its.numbers.rend() ? Key{{}, count->value} : Key(),
                             label_of(its));
  };
  if (std::ranges::any_of(sample, is_run)) return nullptr;
  if (layout != nullptr && is_named_so) return layout;
  // The purge leaves empty folders behind.
  const bool are_empty = is_labelled(name) && std::ranges::all_of(sample, [](const Entries& own) {
                           return own.names().empty();
                         });
  const bool is_save = are_empty || std::ranges::any_of(sample, [&](const Entries& own) {
                         return looks_like_save(own, name, !is_named_so);
                       });
  if (!is_save || (names_results(name.finished) && !names_model(name.finished))) return nullptr;
  return layout != nullptr ? layout : &built_in_layout("general");
}

// Whether an optimizer's files have numbers in common with these.
bool Recognizer::has_state_beside(const Shape& shape) const {
  const auto last_count = [](const ParsedName& name) {
    return std::ranges::find_if(name.numbers.rbegin(), name.numbers.rend(), &NameNumber::may_be_key)
        ->value;
  };
  return std::ranges::any_of(shapes_, [&](const Shape& other) {
    return &other != &shape && other.parsed.back().may_have_key() &&
           may_hold_tensors(other.example()) && role_of(other.example()) == FileRole::kOptimizer &&
           std::ranges::any_of(shape.parsed, [&](const ParsedName& name) {
             return std::ranges::count(other.parsed.back().numbers, last_count(name),
                                       &NameNumber::value) > 0;
           });
  });
}

bool Recognizer::holds(const Shape& shape, bool (*is_wanted)(const PickleValue&)) {
  return ++looks_ <= kLooksMax &&
         std::ranges::any_of(sample_of(folder_, shape), [&](const Entries& own) {
           return is_wanted(torch_state_in(own.view(), own.path()));
         });
}

const Layout* Recognizer::layout_of_files(const Shape& shape) {
  bool is_keras = false;
  for (const Layout& layout : built_in_layouts()) {
    if (!fits(layout, shape)) continue;
    is_keras = is_keras || layout.name == "keras";
    const auto has_signs = [&](const Entries& own) { return layout.has_signs(own, folder_); };
    if (layout.needs_signs() && ++looks_ <= kLooksMax &&
        std::ranges::any_of(sample_of(folder_, shape), has_signs))
      return &layout;
  }
  const ParsedName& name = shape.parsed.back();
  const bool is_torch =
      is_one_of(extension_of(name.finished), {".pt", ".pth", ".pt.tar", ".pth.tar", ".ckpt"});
  const bool is_save = !name.may_have_key() ? is_lone_save(shape, is_torch, is_keras)
                       : is_torch           ? are_torch_saves(shape)
                                            : are_other_saves(shape, is_keras);
  return is_save ? &built_in_layout(is_keras ? "keras" : is_torch ? "torch" : "general") : nullptr;
}

bool Recognizer::is_lone_save(const Shape& shape, bool is_torch, bool is_keras) {
  const std::string& name = shape.example();
  if (!has_word(without_extension(name),
                {"checkpoint", "ckpt", "snapshot", "last", "latest", "best"}) ||
      names_data(name) || role_of(name) == FileRole::kOptimizer ||
      shape.parsed.back().has(NumberKind::kPartCount))
    return false;
  if (is_keras)
    return format_of(name) == FileFormat::kWeights || has_word(name, {"weights", "model"});
  return is_torch || (name.ends_with(".tar") && holds(shape, is_saved_training));
}

// The name may be that of outputs which are stored at each epoch, if it lies in "predictions".
bool Recognizer::is_called_save(const ParsedName& name) const {
  const std::string_view stem = without_extension(name.finished);
  if (names_data(stem)) return false;
  return has_word(stem, {"checkpoint", "ckpt", "model", "weights", "net"}) ||
         (is_labelled(name) && !names_results(name_of(folder_.path())));
}

// A data set's files are numbered too, and so are the versions of a published model.
bool Recognizer::are_torch_saves(const Shape& shape) {
  const ParsedName& name = shape.parsed.back();
  if (is_called_save(name) || folder_.has("train_params.yaml"))
    return true;  // That is llama-cookbook's.
  if (!names_data(name.finished) && has_state_beside(shape)) return true;
  // Gradients and activations are stored under the names of the weights. Trainers often save into
  // a folder with one of these general names, though.
  const std::string folder = name_of(folder_.path());
  const bool may_be_outputs =
      names_data(name.finished) ||
      (names_results(folder) &&
       !has_word(folder, {"outputs", "results", "runs", "log", "logs", "test"}));
  if (is_labelled(name)) return holds(shape, may_be_outputs ? is_saved_training : is_saved_model);
  return holds(shape, shape.names.size() > 1 ? is_saved_training : has_optimizer_state);
}

// Formats such as pickle and HDF5 hold anything at all, so their names must say more.
bool Recognizer::are_other_saves(const Shape& shape, bool is_keras) {
  const ParsedName& name = shape.parsed.back();
  const std::string_view stem = without_extension(name.finished);
  const std::string_view extension = extension_of(name.finished);
  if (extension == ".tar") return is_labelled(name) && holds(shape, is_saved_training);
  if (is_one_of(extension, {".gguf", ".onnx", ".nemo", ".distcp"}) || names_data(stem) ||
      (extension == ".zip" && !stem.ends_with("_steps")))
    return false;
  const bool is_for_models = format_of(name.finished) == FileFormat::kWeights;
  if (is_keras && (is_for_models || has_word(stem, {"checkpoint", "ckpt", "weights", "epoch"})))
    return true;
  if (!is_for_models && !names_model(stem)) return false;
  // Accelerate numbers the models and the optimizers of one save.
  return (is_labelled(name) && (names_model(stem) || is_called_save(name))) ||
         (has_state_beside(shape) && !folder_.has("random_states_0.pkl"));
}

const Layout* layout_by_signature(const Entries& folder) {
  const Entries beside(folder.view(), parent_of(folder.path()));
  const auto found = std::ranges::find_if(built_in_layouts(), [&](const Layout& layout) {
    return layout.has_signature(folder, beside);
  });
  return found != built_in_layouts().end() ? &*found : nullptr;
}

bool holds_other_saves(const Entries& folder, const Key& key, Label label) {
  // A bare number is as likely that of a job or of a trial.
  const bool is_bare = key.is_set() && label == Label::kNone;
  const auto is_of_a_run = [&](const std::string& name) {
    return name == "checkpoints" || name == "lightning_logs" ||
           (is_bare && (name == ".hydra" || name.starts_with("events.out.") ||
                        is_one_of(extension_of(name), {".log", ".out"}) ||
                        has_word(name, {"last", "best", "wandb"})));
  };
  if (std::ranges::any_of(folder.names(), is_of_a_run)) return true;
  std::set<std::int64_t> labelled;
  std::set<std::int64_t> bare;
  for (const std::string& path : files_under(folder, {""}, kEntriesOfLook)) {
    if (!may_hold_tensors(path)) continue;
    for (const std::string& name : split_path(path)) {
      const std::vector<NameNumber> numbers = parse_name(name).numbers;
      const auto is_own = [&](const NameNumber& number) {
        return number.may_be_key() && (number.value == key.step || number.value == key.epoch);
      };
      if (std::ranges::any_of(numbers, is_own)) continue;
      for (const NameNumber& number : numbers) {
        if (number.kind == NumberKind::kCounter && name.starts_with("checkpoint")) return true;
        if (number.kind > NumberKind::kCounter) labelled.insert(number.value);
        if (number.kind == NumberKind::kBare && names_model(name)) bare.insert(number.value);
      }
    }
  }
  // DeepSpeed counts its steps by itself, inside a save that counts epochs. Ranks count 0, 1, 2.
  return labelled.size() > (is_bare ? 0U : 1U) ||
         (bare.size() > 1 && *bare.rbegin() > std::ssize(bare));
}

}  // namespace stage
