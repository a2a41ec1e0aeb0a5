#include "core/export/deepspeed.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "core/base/text.h"
#include "io/engine/tasks.h"

// ZeRO keeps the trained parameters, in F32, in the ranks' optimizer files, as flat vectors without
// names. The first model file has their names and shapes, in the order of those vectors.
namespace stage {
namespace {

constexpr std::size_t kRanksAtOnce = 16;
constexpr const char* kModelEnding = "_mp_rank_00_model_states.pt";
constexpr const char* kOptimizerEnding = "_mp_rank_00_optim_states.pt";

using FlatVectors = std::vector<ModelTensor>;

std::uint64_t length_of(std::span<const ModelTensor> vectors) {
  std::uint64_t length = 0;
  for (const ModelTensor& vector : vectors) length += count_elements(vector.shape);
  return length;
}

class ZeroReader {
 public:
  ZeroReader(const ExportInput& input, const std::string& folder)
      : input_(input),
        folder_(folder),
        is_zero3_(input.find(rank_file("", 0, kModelEnding)) != nullptr),
        model_(input, is_zero3_ ? rank_file("", 0, kModelEnding)
                                : join(folder, "mp_rank_00_model_states.pt")),
        state_(model_.root()) {}

  std::vector<ModelTensor> read() {
    find_ranks();
    std::set<std::string> buffers;
    for (const PickleValue& name : state_["buffer_names"].items())
      buffers.insert(name.text().value_or(""));
    if (ranks_ > 0) {
      add_module([&](const std::string& name) { return buffers.contains(name); });
      for (ModelTensor& buffer : tensors_) {
        if (buffer.dtype->is_float()) buffer.exported = find_dtype("F32");
      }
      add_frozen();
      add_trained();
      add_tied();
    }
    if (!is_zero3_ && (ranks_ == 0 || state_["frozen_param_shapes"].kind() <= PickleKind::kNone))
      add_module([&](const std::string& name) { return !places_.contains(name); });
    if (is_zero3_) check_nothing_is_lost();
    return std::move(tensors_);
  }

 private:
  std::string rank_file(const std::string& prefix, std::size_t rank, const char* ending) const {
    return join(folder_, fmt::format("{}zero_pp_rank_{}{}", prefix, rank, ending));
  }
  Error refusal(const std::string& why) const {
    return cannot_export(input_.path_of(folder_), why,
                         "convert it with DeepSpeed's ds_to_universal.py");
  }
  Error damage(const std::string& why) const {
    return damaged_for_export(input_.path_of(folder_), why);
  }

  void find_ranks() {
    const PickleValue degrees = state_["checkpoint_parallel_dimensions"];
    bool is_split = state_["mp_world_size"].integer() > 1 || degrees["tp_degree"].integer() > 1 ||
                    degrees["pp_degree"].integer() > 1;
    bool has_experts = state_["ds_autoep_layers"].size() + state_["autoep_layers"].size() > 0;
    for (const Entry& entry : input_.source.contents().entries()) {
      const std::string name = name_of(entry.path);
      if (parent_of(entry.path) != folder_ || !name.ends_with("_states.pt")) continue;
      has_experts = has_experts || name.find("exp") != name.npos;
      is_split = is_split || name.find("mp_rank_00_") == name.npos;
      if (name.ends_with(kOptimizerEnding)) ++ranks_;
      if (name.starts_with("bf16_")) prefix_ = "bf16_";
    }
    if (has_experts) throw refusal("it was saved with DeepSpeed's expert parallelism");
    if (is_split) throw refusal("it was saved with tensor, pipeline or sequence parallelism");
    if (is_zero3_ && ranks_ == 0)
      throw damage("it lacks the optimizer files, which hold its weights");
  }

  void add(ModelTensor tensor) {
    const auto [place, is_new] = places_.try_emplace(tensor.name, tensors_.size());
    if (is_new) tensors_.emplace_back();
    tensors_[place->second] = std::move(tensor);
  }

  void add_module(const std::function<bool(const std::string&)>& is_wanted) {
    for (const auto& [key, value] : state_["module"].entries()) {
      const std::string name = key.text().value_or("");
      if (is_wanted(name) && is_torch_tensor(value)) add(model_.tensor(name, value));
    }
  }

  // Returns a tensor without chunks for an entry of a dict of shapes.
  ModelTensor flat_tensor(const std::pair<PickleValue, PickleValue>& entry) const {
    const std::optional<Extents> shape = shape_in(entry.second);
    if (!shape || !entry.first.text())
      throw refusal("it lists its parameters in a format that stage does not know");
    return {entry.first.text().value_or(""), nullptr, nullptr, *shape, {count_elements(*shape)}};
  }

  // Gives `tensor` its elements from `start` on. They are up to `count` elements of the `vectors`,
  // joined, from `first` on. What lies beyond the tensor's end is padding.
  void add_slice(ModelTensor& tensor, std::uint64_t start, std::span<const ModelTensor> vectors,
                 std::uint64_t first, std::uint64_t count) const {
    count = std::min(count, tensor.grid[0] - std::min(tensor.grid[0], start));
    for (const ModelTensor& vector : vectors) {
      if (tensor.dtype == nullptr) tensor.dtype = vector.dtype;
      const std::uint64_t length = count_elements(vector.shape);
      const std::uint64_t some = std::min(count, length - std::min(length, first));
      if (some > 0) {
        if (vector.dtype != tensor.dtype || vector.shape.size() != 1 ||
            (length > 1 && vector.strides[0] != 1))
          throw refusal("the parts of " + quote(tensor.name) +
                        " are not flat vectors of one dtype");
        const Chunk& whole = vector.chunks.front();
        tensor.add({whole.file, whole.offset + first * vector.dtype->bytes}, {&start, 1},
                   {&some, 1});
      }
      start += some;
      count -= some;
      first -= std::min(first, length);
    }
  }

  // Under ZeRO-3, each rank's model file has an equal part of each frozen parameter.
  void add_frozen() {
    const auto shapes = state_["frozen_param_shapes"].entries();
    if (shapes.empty()) return;
    FlatVectors frozen;
    for (const auto& entry : shapes) frozen.push_back(flat_tensor(entry));
    const auto add_parts = [&](const TorchInput& file, std::size_t rank) {
      const PickleValue parts = file.root()["frozen_param_fragments"];
      for (ModelTensor& tensor : frozen) {
        if (!parts[tensor.name].exists()) throw damage("it lacks a part of " + quote(tensor.name));
        ModelTensor part = file.tensor(tensor.name, parts[tensor.name]);
        const std::uint64_t share = (tensor.grid[0] + ranks_ - 1) / ranks_;
        if (!is_zero3_) {
          tensor = std::move(part);
        } else if (count_elements(part.shape) == share) {
          add_slice(tensor, rank * share, {&part, 1}, 0, share);
        } else {
          throw refusal("the frozen parameter " + quote(tensor.name) + " is not split evenly");
        }
      }
    };
    add_parts(model_, 0);
    for_each_index(input_.context.scheduler, is_zero3_ ? ranks_ - 1 : 0, kRanksAtOnce,
                   [&](std::size_t i) {
                     add_parts(TorchInput(input_, rank_file("", i + 1, kModelEnding)), i + 1);
                   });
    for (ModelTensor& tensor : frozen) add(std::move(tensor));
  }

  // Returns one rank's vectors, and notes what the first rank says about all.
  FlatVectors read_rank(std::size_t rank) {
    const TorchInput file(input_, rank_file(prefix_, rank, kOptimizerEnding));
    const PickleValue state = file.root()["optimizer_state_dict"];
    std::int64_t stated = state["partition_count"].integer().value_or(0);
    for (const PickleValue& count : state["partition_count"].items())
      stated = std::max(stated, count.integer().value_or(0));
    FlatVectors vectors;
    for (const PickleValue& vector :
         state[is_zero3_ ? "fp32_flat_groups" : "single_partition_of_fp32_groups"].items())
      vectors.push_back(file.tensor("", vector));
    if (vectors.empty() || state["ds_zero_partition_groups"].size() > 0)
      throw refusal("its optimizer files hold the weights in a format that stage does not know");
    if (std::cmp_not_equal(stated, ranks_))
      throw damage(fmt::format("{} ranks saved it, but it has {} optimizer files", stated, ranks_));
    if (rank == 0) paddings_ = state["param_alignment_paddings"];
    return vectors;
  }

  void add_trained() {
    std::vector<FlatVectors> by_rank(ranks_);
    for_each_index(input_.context.scheduler, ranks_, kRanksAtOnce,
                   [&](std::size_t rank) { by_rank[rank] = read_rank(rank); });
    const std::vector<PickleValue> groups = state_["param_shapes"].items();
    if (groups.empty())
      throw refusal("it lists its parameters in a format that stage does not know");
    if (is_zero3_) return add_zero3(groups, by_rank);
    for (std::size_t group = 0; group < groups.size(); ++group) {
      FlatVectors vectors;
      for (FlatVectors& of_rank : by_rank) {
        if (of_rank.size() != groups.size()) throw misfit();
        vectors.push_back(std::move(of_rank[group]));
      }
      add_zero2(groups[group], paddings_.item(group), vectors);
    }
  }

  Error misfit() const {
    return damage("its optimizer files do not fit the shapes of its parameters");
  }

  // The ranks' vectors of a group, joined, hold its parameters one after another.
  void add_zero2(const PickleValue& group, const PickleValue& paddings,
                 const FlatVectors& vectors) {
    const auto shapes = group.entries();
    const std::optional<Extents> gaps =
        paddings.exists() ? shape_in(paddings) : Extents(shapes.size());
    if (!gaps || gaps->size() != shapes.size()) throw misfit();
    std::uint64_t used = 0;
    for (std::size_t i = 0; i < shapes.size(); ++i) {
      ModelTensor tensor = flat_tensor(shapes[i]);
      add_slice(tensor, 0, vectors, used, tensor.grid[0]);
      used += tensor.grid[0] + (*gaps)[i];
      add(std::move(tensor));
    }
    const auto padded = [&](std::uint64_t count) {
      return (count + 2 * ranks_ - 1) / (2 * ranks_);
    };
    if (padded(used) != padded(length_of(vectors))) throw misfit();
  }

  // A rank's vectors, joined, hold an equal part of each parameter, one after another.
  void add_zero3(const std::vector<PickleValue>& groups, const std::vector<FlatVectors>& by_rank) {
    std::uint64_t used = 0;
    for (const PickleValue& group : groups) {
      for (const auto& entry : group.entries()) {
        ModelTensor tensor = flat_tensor(entry);
        const std::uint64_t share = (tensor.grid[0] + ranks_ - 1) / ranks_;
        for (std::size_t rank = 0; rank < ranks_; ++rank)
          add_slice(tensor, rank * share, by_rank[rank], used, share);
        used += share;
        add(std::move(tensor));
      }
    }
    for (const FlatVectors& vectors : by_rank) {
      if (length_of(vectors) != used) throw misfit();
    }
  }

  void add_tied() {
    for (const auto& [name, original] : state_["shared_params"].entries()) {
      const auto place = places_.find(original.text().value_or(""));
      if (place == places_.end()) continue;
      ModelTensor copy = tensors_[place->second];
      copy.name = name.text().value_or("");
      add(std::move(copy));
    }
  }

  // The module of ZeRO-3 names every parameter, though it holds none.
  void check_nothing_is_lost() const {
    for (const auto& [key, value] : state_["module"].entries()) {
      if (!is_torch_tensor(value) || places_.contains(key.text().value_or(""))) continue;
      return input_.context.reporter.warn(input_.path_of(folder_) + " has no values for " +
                                          quote(key.text().value_or("")) + ", so it is left out");
    }
  }

  const ExportInput& input_;
  const std::string& folder_;
  const bool is_zero3_;
  const TorchInput model_;
  const PickleValue state_;
  std::size_t ranks_ = 0;
  std::string prefix_;    // Of the optimizer files.
  PickleValue paddings_;  // For each group, the unused elements after each parameter.
  std::vector<ModelTensor> tensors_;
  std::map<std::string, std::size_t> places_;  // In `tensors_`.
};

}  // namespace

std::vector<ModelTensor> read_deepspeed(const ExportInput& input, const std::string& folder) {
  return ZeroReader(input, folder).read();
}

}  // namespace stage
