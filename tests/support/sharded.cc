#include "support/sharded.h"

#include <fmt/format.h>

namespace stage {
namespace {

std::string pickled_extents(const Extents& extents) {
  std::vector<std::string> items;
  for (const std::uint64_t extent : extents)
    items.push_back(py::integer(static_cast<std::int64_t>(extent)));
  return py::tuple(items);
}

std::string pickled_size(const Extents& extents) {
  return py::call("torch.Size", {pickled_extents(extents)});
}

std::string pickled_count(std::size_t count) {
  return py::integer(static_cast<std::int64_t>(count));
}

// Copies the chunk element by element. One that lies outside its tensor gets zeros there.
std::string archive_of(const SampleTensor& tensor, const SampleChunk& chunk) {
  const std::size_t dims = chunk.size.size();
  Extents strides(dims);
  std::uint64_t count = 1;
  for (std::size_t i = 0; i < dims; ++i) {
    const std::size_t d = chunk.is_transposed ? i : dims - 1 - i;
    strides[d] = count;
    count *= chunk.size[d];
  }
  std::string storage(4 * count, '\0');
  for (std::uint64_t element = 0; element < count; ++element) {
    std::uint64_t place = 0;
    for (std::size_t d = 0; d < dims; ++d)
      place = place * tensor.shape[d] + chunk.start[d] + element / strides[d] % chunk.size[d];
    if (4 * place < tensor.bytes.size()) tensor.bytes.copy(&storage[4 * element], 4, 4 * place);
  }
  return sample_archive(sample_view("0", chunk.size, strides), {storage});
}

}  // namespace

std::string sample_view(const std::string& key, const Extents& shape, const Extents& strides,
                        std::uint64_t first) {
  const std::string storage = py::tuple({py::text("storage"), "ctorch\nFloatStorage\n",
                                         py::text(key), py::text("cpu"), py::integer(0)});
  return py::call("torch._utils._rebuild_tensor_v2",
                  {storage + "Q", pickled_count(first), pickled_extents(shape),
                   pickled_extents(strides), py::boolean(false), py::dict({})});
}

std::string sample_archive(const std::string& value, const std::vector<std::string>& storages) {
  TextPairs members{{"archive/data.pkl", py::dumps(value)}, {"archive/byteorder", "little"}};
  for (const std::string& storage : storages)
    members.emplace_back(fmt::format("archive/data/{}", members.size() - 2), storage);
  return sample_zip(members, true);
}

Sample sample_dcp(const std::vector<SampleTensor>& tensors) {
  const std::string module = "torch.distributed.checkpoint.metadata.";
  Sample files;
  TextPairs values;
  TextPairs paths;
  TextPairs places;
  for (const SampleTensor& tensor : tensors) {
    std::string name;
    std::vector<std::string> keys;
    for (const std::string& key : tensor.path) {
      name += (name.empty() ? "" : ".") + key;
      keys.push_back(py::text(key));
    }
    std::vector<std::string> chunks;
    for (const SampleChunk& chunk : tensor.chunks) {
      const std::string file = fmt::format("__{}_0.distcp", chunk.rank);
      const std::string archive = archive_of(tensor, chunk);
      chunks.push_back(py::object(
          module + "ChunkStorageMetadata",
          {{"offsets", pickled_size(chunk.start)}, {"sizes", pickled_size(chunk.size)}}));
      places.emplace_back(
          py::object(module + "MetadataIndex",
                     {{"fqn", py::text(name)}, {"offset", pickled_size(chunk.start)}}),
          py::object("torch.distributed.checkpoint.filesystem._StorageInfo",
                     {{"relative_path", py::text(file)},
                      {"offset", pickled_count(files[file].size())},
                      {"length", pickled_count(archive.size())}}));
      files[file] += archive;
    }
    const std::string properties =
        py::object(module + "TensorProperties", {{"dtype", "ctorch\nfloat32\n"}});
    values.emplace_back(
        name, py::object(module + "TensorStorageMetadata", {{"properties", properties},
                                                            {"size", pickled_size(tensor.shape)},
                                                            {"chunks", py::list(chunks)}}));
    paths.emplace_back(name, py::tuple(keys));
  }
  files[".metadata"] =
      py::dumps(py::object(module + "Metadata", {{"state_dict_metadata", py::dict(values)},
                                                 {"planner_data", py::dict(paths)},
                                                 {"storage_data", py::dict_by_value(places)}}));
  return files;
}

Sample small_dcp() {
  const std::vector<SampleChunk> columns{{{0, 0}, {2, 3}, 0}, {{0, 3}, {2, 1}, 1}};
  Sample files =
      sample_dcp({{{"model", "fc.weight"}, {2, 4}, noise(32), columns},
                  {{"optimizer", "state", "fc.weight", "exp_avg"}, {2, 4}, noise(32, 2), columns}});
  files["config.json"] = "{}";
  return files;
}

Sample small_export() {
  std::string header = R"({"__metadata__":{"format":"pt"},)"
                       R"("fc.weight":{"dtype":"F32","shape":[2,4],"data_offsets":[0,32]}})";
  header.append(-header.size() % 8, ' ');
  return {{"config.json", "{}"},
          {"model.safetensors", safetensors_with_header(header, 0) + noise(32)}};
}

Sample sample_zero3(const std::string& bytes, std::size_t ranks, const TextPairs& more_state) {
  const std::size_t share = (5 + ranks - 1) / ranks;
  TextPairs model{{"dp_world_size", pickled_count(ranks)},
                  {"param_shapes", py::list({py::dict({{"w", pickled_size({5})}})})}};
  model.insert(model.end(), more_state.begin(), more_state.end());
  const std::string optimizer =
      py::dict({{"partition_count", pickled_count(ranks)},
                {"fp32_flat_groups", py::list({sample_view("0", {share}, {1})})}});
  const std::string padded = bytes + std::string(4 * share * ranks, '\0');
  Sample files;
  for (std::size_t rank = 0; rank < ranks; ++rank) {
    const std::string stem = fmt::format("zero_pp_rank_{}_mp_rank_00_", rank);
    files[stem + "model_states.pt"] = sample_archive(py::dict(model), {});
    files[stem + "optim_states.pt"] =
        sample_archive(py::dict({{"optimizer_state_dict", optimizer}}),
                       {padded.substr(4 * share * rank, 4 * share)});
  }
  return files;
}

}  // namespace stage
