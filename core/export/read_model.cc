#include "core/export/read_model.h"

#include <algorithm>
#include <set>
#include <utility>

#include "core/base/escape.h"
#include "core/base/text.h"
#include "core/export/deepspeed.h"
#include "core/formats/dcp_tensors.h"
#include "core/formats/safetensors.h"

namespace stage {
namespace {

constexpr std::size_t kMaxStateDepth = 8;
constexpr std::size_t kMaxStateBytes = 256 << 20;  // For the paths of a torch file's values.
constexpr std::size_t kMaxKeysShown = 12;
constexpr const char* kDiffusersStem = "diffusion_pytorch_model";

// A value of a nested state that holds no further values.
struct StateLeaf {
  KeyPath path;
  bool is_tensor = false;
  std::function<ModelTensor(std::string name)> read;
  bool is_module = false;  // A whole nn.Module, which only its own class can take apart.
};

Error unclear_model(const ExportInput& input, const std::string& why,
                    std::vector<std::string> keys) {
  if (keys.empty())
    return cannot_export(input.source.spec().path, why, "promote it without --safetensors");
  const std::string more = keys.size() > kMaxKeysShown ? ", ..." : "";
  keys.resize(std::min(keys.size(), kMaxKeysShown));
  for (std::string& key : keys) key = shell_quote(key);
  return cannot_export(input.source.spec().path, why,
                       "choose with --key: " + join_list(keys) + more);
}

Error pickled_module(const ExportInput& input, const std::string& what) {
  return cannot_export(input.source.spec().path, what + " is a pickled nn.Module",
                       "save its state_dict() instead, or choose another part with --key");
}

// Reads the tensors in the part `key` of one saved state, or else in the part that is the model.
class PartReader {
 public:
  // `state` is what the user must put before a part's key to choose this state.
  PartReader(const ExportInput& input, std::optional<std::string> key, std::string state)
      : input_(input), key_(std::move(key)), state_(std::move(state)) {}

  std::vector<ModelTensor> read(const SavedState& state) {
    if (state.form == SavedState::kDcp) return read_dcp(state.path);
    if (state.form == SavedState::kDeepSpeed)
      return take_loaded(read_deepspeed(input_, state.path));
    std::vector<std::string> files{state.path};
    if (is_shard_index(name_of(state.path))) {
      const Entry& file = input_.file(state.path);
      const ShardIndex index = read_shard_index(*input_.open(file));
      input_.require(index.check, file);
      files.clear();
      for (const auto& shard : index.shards)
        files.push_back(join(parent_of(state.path), shard.first));
    }
    if (state.form == SavedState::kTorch && files.size() == 1) return read_torch(files.front());
    std::vector<ModelTensor> tensors;
    for (const std::string& file : files) {
      std::ranges::move(state.form == SavedState::kTorch
                            ? PartReader(input_, kTopKey, "").read_torch(file)
                            : read_plain(input_.file(file)),
                        std::back_inserter(tensors));
    }
    return take_loaded(std::move(tensors));
  }

 private:
  std::vector<ModelTensor> take(const std::vector<StateLeaf>& leaves) const {
    std::vector<KeyPath> paths;
    for (const StateLeaf& leaf : leaves) {
      if (leaf.is_tensor) paths.push_back(leaf.path);
    }
    std::vector<std::string> keys = model_keys(paths);
    const std::optional<std::string> key = key_ || keys.size() != 1 ? key_ : keys.front();
    std::vector<ModelTensor> tensors;
    std::vector<std::string> others;
    for (const StateLeaf& leaf : leaves) {
      if (leaf.is_module && (key_ ? join_list(leaf.path, ".") == key_
                                  : may_be_the_model(leaf.path, key.value_or(""))))
        throw pickled_module(input_, "its " + quote(join_list(leaf.path, ".")));
      const auto name = key ? name_in_part(leaf.path, *key, key_.has_value()) : std::nullopt;
      if (name && leaf.is_tensor) tensors.push_back(leaf.read(*name));
      if (name && !leaf.is_tensor && (key != kTopKey || name->find('.') != name->npos))
        others.push_back(*name);
      if (!name && leaf.is_tensor && key == kTopKey && leaf.path.size() == 1)
        others.push_back(leaf.path.front());
    }
    if (tensors.empty()) {
      for (std::string& one : keys) one.insert(0, state_);
      throw unclear_model(input_,
                          key            ? "it has no tensors under " + quote(*key)
                          : keys.empty() ? "it holds no tensors of a model"
                                         : "it is not clear which part of it is the model",
                          keys);
    }
    if (!others.empty())
      input_.context.reporter.warn("leaving out values that are not tensors of the model: " +
                                   some_of(others));
    warn_of_wrapper(tensors, *key);
    return tensors;
  }

  void warn_of_wrapper(const std::vector<ModelTensor>& tensors, const std::string& key) const {
    std::vector<std::string> names;
    for (const ModelTensor& tensor : tensors) names.push_back(tensor.name);
    const std::string wrapper = wrapper_in(names, key);
    if (wrapper.empty()) return;
    input_.context.reporter.warn(
        "every tensor's name begins with " + quote(wrapper + ".") +
        ", so from_pretrained may find none of them; to drop that prefix, add --key " +
        shell_quote(state_ + (key == kTopKey ? "" : key + ".") + wrapper));
  }

  // For the forms that hold only a model. A key can still take the names that begin with it.
  std::vector<ModelTensor> take_loaded(std::vector<ModelTensor> tensors) const {
    if (!key_ && !tensors.empty()) warn_of_wrapper(tensors, kTopKey);
    if (!key_) return tensors;
    std::vector<StateLeaf> leaves;
    for (ModelTensor& tensor : tensors) {
      leaves.push_back({{tensor.name}, true, [&tensor](std::string name) {
                          tensor.name = std::move(name);
                          return std::move(tensor);
                        }});
    }
    return take(leaves);
  }

  std::vector<ModelTensor> read_plain(const Entry& file) const {
    const SafetensorsHeader header = read_safetensors(*input_.open(file));
    input_.require(header.check, file);
    std::vector<ModelTensor> tensors;
    for (const auto& [name, stored] : header.stored)
      tensors.push_back(ModelTensor::whole(name, file, stored));
    return tensors;
  }

  std::vector<ModelTensor> read_torch(const std::string& path) {
    const TorchInput file(input_, path);
    if (file.root().state()["_modules"].exists()) throw pickled_module(input_, path);
    std::vector<StateLeaf> leaves;
    add_leaves(file, file.root(), {}, leaves);
    return take(leaves);
  }

  void add_leaves(const TorchInput& file, const PickleValue& value, const KeyPath& path,
                  std::vector<StateLeaf>& leaves) {
    // A pickle may contain itself, or the same dict many times.
    for (const std::string& key : path) state_bytes_ += key.size() + sizeof(StateLeaf) / 2;
    if (state_bytes_ > kMaxStateBytes)
      throw cannot_export(input_.source.spec().path, "its state has too many values");
    const auto descend = [&](std::string key, const PickleValue& inner) {
      KeyPath longer = path;
      longer.push_back(std::move(key));
      if (longer.size() <= kMaxStateDepth) add_leaves(file, inner, longer, leaves);
    };
    const auto entries = value.entries();
    for (const auto& [key, inner] : entries)
      descend(key.text().value_or(std::to_string(key.integer().value_or(0))), inner);
    const PickleValue first = value.item(0);
    if (is_torch_tensor(first) || !first.entries().empty()) {
      for (std::size_t i = 0; i < value.size(); ++i) descend(std::to_string(i), value.item(i));
    } else if (entries.empty() && !path.empty()) {
      leaves.push_back(
          {path, is_torch_tensor(value),
           [&file, value](std::string name) { return file.tensor(std::move(name), value); },
           value.state()["_modules"].exists()});
    }
  }

  std::vector<ModelTensor> read_dcp(const std::string& folder) const {
    const Entry& file = input_.file(join(folder, ".metadata"));
    const DcpTensors metadata = read_dcp_tensors(*input_.open(file));
    input_.require(metadata.check, file);
    std::vector<const Entry*> shards(metadata.files.size());
    const auto read_one = [&](const DcpTensors::Value& value, std::string name) {
      ModelTensor tensor{std::move(name), find_dtype(value.dtype), nullptr, value.shape,
                         value.shape};
      for (const DcpTensors::Chunk& chunk : value.chunks) {
        const Extents& start = metadata.shapes[chunk.start];
        const Extents& size = metadata.shapes[chunk.size];
        if (count_elements(size) == 0) continue;
        if (start.size() != value.shape.size() || size.size() != start.size() ||
            chunk.length == 0) {
          throw damaged_for_export(
              input_.path_of(file.path),
              "a chunk of " + quote(tensor.name) + " has no place, or a wrong shape");
        }
        const Entry*& shard = shards[chunk.file];
        if (shard == nullptr) shard = &input_.file(join(folder, metadata.files[chunk.file]));
        if (tensor.dtype != nullptr && chunk.length == count_elements(size) * tensor.dtype->bytes)
          throw cannot_export(input_.path_of(folder), "its chunks were not written by torch.save");
        if (chunk.offset + chunk.length > shard->size())
          throw damaged_for_export(input_.path_of(shard->path), "it is cut short");
        tensor.add({shard, chunk.offset, chunk.length}, start, size);
      }
      return tensor;
    };
    std::vector<StateLeaf> leaves;
    for (const DcpTensors::Value& value : metadata.values) {
      leaves.push_back({value.path, value.is_tensor,
                        [&](std::string name) { return read_one(value, std::move(name)); }});
    }
    return take(leaves);
  }

  const ExportInput& input_;
  const std::optional<std::string> key_;
  const std::string state_;
  std::size_t state_bytes_ = 0;
};

void check_is_whole_model(const ExportInput& input, const SavedState& state,
                          const std::vector<std::string>& files) {
  if (rank_files_like(state, files) == RankFiles::kModelParallel)
    throw cannot_export(input.source.spec().path,
                        "each rank has saved its own part of the model, as in " + state.path);
}

}  // namespace

SavedModel read_model(const ExportInput& input, const std::optional<std::string>& key) {
  std::vector<std::string> files;
  for (const Entry& entry : input.source.contents().entries()) {
    if (entry.type != FileType::kFolder) files.push_back(entry.path);
  }
  std::optional<std::string> part = key;
  std::vector<SavedState> states;
  const std::size_t colon = key ? key->rfind(':') : std::string::npos;
  if (key) states = find_saved_states(files, key->substr(0, colon));
  const bool is_named = !states.empty();
  if (is_named) {
    part = colon == std::string::npos ? std::nullopt : std::optional(key->substr(colon + 1));
  } else {
    states = find_saved_states(files, std::nullopt);
  }
  for (const SavedState& state : states) check_is_whole_model(input, state, files);
  if (!key && input.find("adapter_config.json") != nullptr)
    throw cannot_export(input.source.spec().path, "it holds an adapter, and not a whole model",
                        "promote it with --weights-only");
  if (states.size() != 1) {
    std::vector<std::string> paths;
    for (const SavedState& state : states)
      paths.push_back(state.path + (state.path.empty() ? ":" : ""));
    throw unclear_model(input,
                        states.empty()
                            ? "it holds no model in DCP, DeepSpeed, torch or safetensors files"
                            : "it is not clear which of its files hold the model",
                        paths);
  }
  const SavedState& state = states.front();
  if (rank_files_like(state, files) == RankFiles::kSeveral)
    input.context.reporter.warn(
        state.path +
        " is one rank's file; if the model was sharded, the export has only that rank's part");
  if (part == "") part.reset();
  const bool is_folder = state.form == SavedState::kDcp || state.form == SavedState::kDeepSpeed;
  return {is_folder ? state.path : parent_of(state.path),
          name_of(state.path).starts_with(kDiffusersStem) ? kDiffusersStem : "model",
          PartReader(input, part, is_named ? state.path + ":" : "").read(state)};
}

}  // namespace stage
