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

Label label_of(const ParsedName& name) {
  if (name.has(NumberKind::kStep) || name.has(NumberKind::kEpoch)) return Label::kStrong;
  return name.has(NumberKind::kCounter) ? Label::kWeak : Label::kNone;
}

bool fits(const Layout& layout, const Shape& shape) {
  return layout.code.find == nullptr &&
         (layout.match(shape.example()) || layout.match(shape.names.back()));
}

// Picks several entries, since the newest may have only begun and the oldest may be half deleted.
std::vector<Entries> sample_of(const Entries& folder, const Shape& shape) {
  const std::size_t last = shape.names.size() - 1;
  const std::size_t one = std::min<std::size_t>(1, last);
  std::vector<Entries> sample;
  for (const std::size_t i : std::set<std::size_t>{0, one, last / 2, last - one, last})
    sample.push_back(folder.inner(shape.names[i]));
  return sample;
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

// Whether a folder that no layout knows holds a checkpoint. Tensors alone are not enough, since a
// dump of activations has a folder of them for each step too.
bool looks_like_checkpoint(const Entries& own, const ParsedName& name, bool needs_optimizer) {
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
  const auto is_evidence = [&](const std::string& path) {
    return role_of(path) == FileRole::kOptimizer ||
           (!needs_optimizer &&
            (is_called_so || names_model(path) || has_word(path, {"train", "training"})));
  };
  return std::ranges::any_of(paths, is_evidence) ||
         (!needs_optimizer && is_saved_training(own.torch_state(paths.front())));
}

// The work of recognize_layouts(). It counts its looks into entries, to keep them within kLooksMax.
class Recognizer {
 public:
  Recognizer(const Entries& folder, const std::vector<Shape>& shapes,
             const std::vector<Pointer>& pointers)
      : folder_(folder), shapes_(shapes), pointers_(pointers) {}

  std::vector<const Layout*> layouts() {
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

 private:
  // Whether a label, a word such as "last" or a pointer says that these are checkpoints.
  bool is_named_or_pointed_at(const Shape& shape) const {
    const auto names_one = [&](const Pointer& pointer) {
      return std::ranges::count(shape.names, pointer.named) > 0;
    };
    return shape.parsed.back().has_labelled_count() ||
           is_keyless_checkpoint_name(shape.example()) || std::ranges::any_of(pointers_, names_one);
  }

  // Whether the names are worth a look inside. "llama-2" is a model, and "exp_3" is a run.
  bool may_be_folders_of_checkpoints(const Shape& shape) const {
    const ParsedName& name = shape.parsed.back();
    if (is_named_or_pointed_at(shape)) return true;
    if (name.may_have_key() && (words_in(name.finished).empty() || names_model(name.finished) ||
                                has_word(name.finished, {"save", "state"})))
      return true;
    return std::ranges::any_of(built_in_layouts(),
                               [&](const Layout& one) { return fits(one, shape); });
  }

  const Layout* layout_of(const Shape& shape) {
    const FileFormat format = format_of(shape.example());
    if (format == FileFormat::kSide) return nullptr;
    if (format != FileFormat::kNone) return layout_of_files(shape);
    if (!may_be_folders_of_checkpoints(shape) || ++looks_ > kLooksMax) return nullptr;
    std::vector<Entries> sample = sample_of(folder_, shape);
    folder_.view().for_each(sample.size(), [&](std::size_t i) { sample[i].names(); });
    std::erase_if(sample,
                  [](const Entries& one) { return one.names().empty() && !one.has_folder(""); });
    if (!sample.empty()) return layout_of_folders(shape, sample);
    return holds(shape, is_saved_training) ? &built_in_layout("torch") : nullptr;
  }

  // Returns the first built-in layout that claims the folders in `sample`, or null. If
  // `takes_begun` is set, folders that hold only a trainer's first files count too.
  const Layout* first_claim(const Shape& shape, const std::vector<Entries>& sample,
                            bool takes_begun) const {
    for (const Layout& layout : built_in_layouts()) {
      const bool is_fitting = fits(layout, shape);
      if (is_fitting && layout.code.inspect == nullptr && !layout.needs_signs()) return &layout;
      const auto is_checkpoint = [&](const Entries& own) {
        return layout.has_signature(own, folder_) || (is_fitting && layout.has_signs(own, folder_));
      };
      const auto has_begun = [&](const Entries& own) { return layout.may_have_begun(own); };
      if (std::ranges::any_of(sample, is_checkpoint) ||
          (takes_begun && is_fitting && std::ranges::all_of(sample, has_begun)))
        return &layout;
    }
    return nullptr;
  }

  const Layout* layout_of_folders(const Shape& shape, const std::vector<Entries>& sample) const {
    // Until a trainer writes files of its own, its first checkpoint looks like a whole one of the
    // layout that it wraps. Only a second checkpoint shows that no more files will come.
    const Layout* layout = sample.size() > 1 ? first_claim(shape, sample, false) : nullptr;
    if (layout == nullptr) layout = first_claim(shape, sample, true);
    if (layout != nullptr && !layout->code.is_model) return layout;

    const ParsedName& name = shape.parsed.back();
    const bool is_named_so = is_named_or_pointed_at(shape);
    if (!is_named_so && !name.may_have_key()) return nullptr;
    const auto is_run = [&](const Entries& own) {
      const ParsedName its = parse_name(name_of(own.path()));
      return holds_other_saves(own, {.step = its.last_count()}, label_of(its));
    };
    if (std::ranges::any_of(sample, is_run)) return nullptr;
    if (layout != nullptr && is_named_so) return layout;
    // The purge leaves empty folders behind.
    const bool are_empty =
        name.has_labelled_count() &&
        std::ranges::all_of(sample, [](const Entries& own) { return own.names().empty(); });
    const bool is_checkpoint = are_empty || std::ranges::any_of(sample, [&](const Entries& own) {
                                 return looks_like_checkpoint(own, name, !is_named_so);
                               });
    if (!is_checkpoint || (names_results(name.finished) && !names_model(name.finished)))
      return nullptr;
    return layout != nullptr ? layout : &built_in_layout("general");
  }

  // Whether the folder has an optimizer's files with the same numbers as this shape's.
  bool has_state_beside(const Shape& shape) const {
    return std::ranges::any_of(shapes_, [&](const Shape& other) {
      return &other != &shape && other.parsed.back().may_have_key() &&
             may_hold_tensors(other.example()) &&
             role_of(other.example()) == FileRole::kOptimizer &&
             std::ranges::any_of(shape.parsed, [&](const ParsedName& name) {
               return std::ranges::count(other.parsed.back().numbers,
                                         name.last_count().value_or(-1), &NameNumber::value) > 0;
             });
    });
  }

  // Whether one of a few torch files of the shape holds a value that `is_wanted` accepts.
  bool holds(const Shape& shape, bool (*is_wanted)(const PickleValue&)) {
    return ++looks_ <= kLooksMax &&
           std::ranges::any_of(sample_of(folder_, shape),
                               [&](const Entries& own) { return is_wanted(own.torch_state("")); });
  }

  const Layout* layout_of_files(const Shape& shape) {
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
    const bool is_checkpoint = !name.may_have_key() ? is_lone_checkpoint(shape, is_torch, is_keras)
                               : is_torch           ? are_torch_checkpoints(shape)
                                                    : are_other_checkpoints(shape, is_keras);
    return is_checkpoint ? &built_in_layout(is_keras   ? "keras"
                                            : is_torch ? "torch"
                                                       : "general")
                         : nullptr;
  }

  // Whether a file without a number, such as "last.pt", is a checkpoint.
  bool is_lone_checkpoint(const Shape& shape, bool is_torch, bool is_keras) {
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

  // Whether the name alone shows a checkpoint. A label does not in a folder such as "predictions".
  bool is_called_checkpoint(const ParsedName& name) const {
    const std::string_view stem = without_extension(name.finished);
    if (names_data(stem)) return false;
    return has_word(stem, {"checkpoint", "ckpt", "model", "weights", "net"}) ||
           (name.has_labelled_count() && !names_results(name_of(folder_.path())));
  }

  // Numbers are not enough: a data set's files and a published model's versions have them too.
  bool are_torch_checkpoints(const Shape& shape) {
    const ParsedName& name = shape.parsed.back();
    // llama-cookbook writes train_params.yaml beside its checkpoints.
    if (is_called_checkpoint(name) || folder_.has("train_params.yaml")) return true;
    if (!names_data(name.finished) && has_state_beside(shape)) return true;
    // Gradients and activations are stored under the weights' names, so a file that may be such an
    // output must hold training state. Trainers often save into "outputs" or "results", though.
    const std::string folder = name_of(folder_.path());
    const bool may_be_outputs =
        names_data(name.finished) ||
        (names_results(folder) &&
         !has_word(folder, {"outputs", "results", "runs", "log", "logs", "test"}));
    if (name.has_labelled_count())
      return holds(shape, may_be_outputs ? is_saved_training : is_saved_model);
    return holds(shape, shape.names.size() > 1 ? is_saved_training : has_optimizer_state);
  }

  // Formats such as pickle and HDF5 hold anything at all, so their names must say more.
  bool are_other_checkpoints(const Shape& shape, bool is_keras) {
    const ParsedName& name = shape.parsed.back();
    const std::string_view stem = without_extension(name.finished);
    const std::string_view extension = extension_of(name.finished);
    if (extension == ".tar") return name.has_labelled_count() && holds(shape, is_saved_training);
    if (is_one_of(extension, {".gguf", ".onnx", ".nemo", ".distcp"}) || names_data(stem) ||
        (extension == ".zip" && !stem.ends_with("_steps")))
      return false;
    const bool is_for_models = format_of(name.finished) == FileFormat::kWeights;
    if (is_keras && (is_for_models || has_word(stem, {"checkpoint", "ckpt", "weights", "epoch"})))
      return true;
    if (!is_for_models && !names_model(stem)) return false;
    // Accelerate numbers the models and optimizers of one checkpoint, so its numbers are no key.
    return (name.has_labelled_count() && (names_model(stem) || is_called_checkpoint(name))) ||
           (has_state_beside(shape) && !folder_.has("random_states_0.pkl"));
  }

  const Entries& folder_;
  const std::vector<Shape>& shapes_;
  const std::vector<Pointer>& pointers_;
  std::size_t looks_ = 0;
};

}  // namespace

std::vector<const Layout*> recognize_layouts(const Entries& folder,
                                             const std::vector<Shape>& shapes,
                                             const std::vector<Pointer>& pointers) {
  return Recognizer(folder, shapes, pointers).layouts();
}

bool holds_other_saves(const Entries& folder, const Key& key, Label label) {
  // A bare number may just as well be a job's or a trial's, so logs in the folder then show a run.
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
  // One other step is allowed, since DeepSpeed counts its own inside a checkpoint that counts
  // epochs. Bare numbers that count 0, 1, 2 are ranks.
  return labelled.size() > (is_bare ? 0U : 1U) ||
         (bare.size() > 1 && *bare.rbegin() > std::ssize(bare));
}

}  // namespace stage
