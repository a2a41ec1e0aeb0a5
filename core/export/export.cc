#include "core/export/export.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <map>
#include <nlohmann/json.hpp>
#include <set>

#include "core/base/escape.h"
#include "core/base/text.h"
#include "core/export/gather.h"
#include "core/export/read_model.h"
#include "policies/name_words.h"

namespace stage {
namespace {

constexpr std::size_t kMaxExportedHeaderBytes = 100'000'000;  // The format's own limit.
constexpr const char* kTemplatesFolder = "additional_chat_templates";

const Dtype* dtype_for(const std::optional<std::string>& flag) {
  for (const auto& [word, name] : kExportDtypes) {
    if (flag == word) return find_dtype(name);
  }
  return nullptr;
}

void check_tensors(const std::string& source, std::vector<ModelTensor>& tensors) {
  if (tensors.empty()) throw cannot_export(source, "it holds no tensors of a model");
  std::set<std::string_view> names{"__metadata__"};
  for (ModelTensor& tensor : tensors) {
    const std::string name = "the tensor " + quote(tensor.name);
    if (tensor.dtype == nullptr) throw cannot_export(source, name + " has an unsupported dtype");
    if (!names.insert(tensor.name).second || printable(tensor.name) != tensor.name)
      throw cannot_export(source, name + " has a duplicate, reserved or unprintable name");
    check_chunks(tensor, source);
  }
}

// Puts the wider elements first, so that every tensor is aligned. Apart from that the tensors keep
// their order, in which the checkpoint's files are read fastest.
ExportedFile safetensors_file(std::string name, std::span<ModelTensor> tensors) {
  ExportedFile file{std::move(name)};
  std::string json = R"({"__metadata__":{"format":"pt"})";
  std::uint64_t end = 0;
  for (const std::uint64_t width : {8, 4, 2, 1}) {
    for (ModelTensor& tensor : tensors) {
      if (tensor.exported_dtype().bytes != width) continue;
      const std::uint64_t begin = std::exchange(end, end + exported_bytes(tensor));
      json += fmt::format(R"(,{}:{{"dtype":"{}","shape":{},"data_offsets":[{},{}]}})",
                          nlohmann::json(tensor.name).dump(), tensor.exported_dtype().name,
                          nlohmann::json(tensor.shape).dump(), begin, end);
      file.tensors.push_back(std::move(tensor));
    }
  }
  json += '}';
  json.resize((json.size() + 7) / 8 * 8, ' ');
  file.header.assign(std::bit_cast<std::array<char, 8>>(std::uint64_t{json.size()}).data(), 8);
  file.header += json;
  return file;
}

std::vector<ExportedFile> weight_files(const std::string& stem, std::span<ModelTensor> tensors,
                                       std::uint64_t shard_bytes) {
  std::vector<std::span<ModelTensor>> shards;
  std::uint64_t total = 0;
  while (!tensors.empty()) {
    std::size_t count = 1;
    std::uint64_t bytes = exported_bytes(tensors.front());
    while (count < tensors.size() && bytes + exported_bytes(tensors[count]) <= shard_bytes)
      bytes += exported_bytes(tensors[count++]);
    shards.push_back(tensors.first(count));
    tensors = tensors.subspan(count);
    total += bytes;
  }
  std::vector<ExportedFile> files;
  nlohmann::json index{{"metadata", {{"total_size", total}}}};
  for (const std::span<ModelTensor> shard : shards) {
    const std::string name = shards.size() == 1 ? stem + ".safetensors"
                                                : fmt::format("{}-{:05}-of-{:05}.safetensors", stem,
                                                              files.size() + 1, shards.size());
    for (const ModelTensor& tensor : shard) index["weight_map"][tensor.name] = name;
    files.push_back(safetensors_file(name, shard));
  }
  if (shards.size() > 1) files.push_back({stem + ".safetensors.index.json", index.dump(2) + "\n"});
  return files;
}

// Adds the config and tokenizer files in `folder` and above it. The nearest of each name is taken.
void add_side_files(const ExportInput& input, const std::string& folder,
                    std::vector<ExportedFile>& files) {
  std::map<std::string, std::string> paths;
  for (const Entry& entry : input.source.contents().entries()) {
    std::string name = name_of(entry.path);
    std::string holder = parent_of(entry.path);
    const bool is_template = name_of(holder) == kTemplatesFolder && name.ends_with(".jinja");
    if (is_template) name = join(kTemplatesFolder, name);
    if (is_template) holder = parent_of(holder);
    if (name_of(holder) == "huggingface") holder = parent_of(holder);  // As verl saves them.
    if (!(is_template || is_model_side_file(name)) ||
        !(holder.empty() || is_within(folder, holder)) || input.find(entry.path) == nullptr)
      continue;
    if (entry.path.size() > paths[name].size()) paths[name] = entry.path;
  }
  const auto& added = input.source.spec().added_files;
  for (const auto& [name, path] : paths) {
    const Entry& entry = input.file(path);
    if (added.contains(entry.path)) {
      files.push_back({name, added.at(entry.path)});
    } else {
      files.push_back(
          {name, "", {ModelTensor::whole(name, entry, {find_dtype("U8"), {entry.size()}})}});
    }
  }
  if (!paths.contains("config.json")) {
    input.context.reporter.note(input.source.spec().path +
                                " has no config.json, which from_pretrained needs; copy the "
                                "model's config.json into that folder, and export again");
  }
}

// What the pieces of an export are made from. It lives as long as any of its derived files.
struct ExportPlan {
  explicit ExportPlan(const ExportInput& input) : chunks(input) {}

  ChunkFiles chunks;
  std::vector<ExportedFile> files;
};

Derivation derive_model(const ExportInput& input, const ExportOptions& options) {
  SavedModel model = read_model(input, options.key);
  check_tensors(input.source.spec().path, model.tensors);
  const auto is_number = [](const ModelTensor& tensor) {
    return tensor.shape.empty() && tensor.name.find('.') == std::string::npos;
  };
  if (!options.key && std::ranges::all_of(model.tensors, is_number))
    throw cannot_export(input.source.spec().path, "its only tensors are numbers, such as " +
                                                      quote(model.tensors.front().name));
  for (ModelTensor& tensor : model.tensors) {
    if (options.dtype && tensor.dtype->is_float()) tensor.exported = dtype_for(options.dtype);
  }
  const auto plan = std::make_shared<ExportPlan>(input);
  plan->files = weight_files(model.stem, model.tensors, options.shard_bytes);
  add_side_files(input, model.folder, plan->files);

  Derivation derivation;
  for (const ExportedFile& file : plan->files) {
    if (file.header.size() > kMaxExportedHeaderBytes)
      throw cannot_export(input.source.spec().path,
                          "it has too many tensors for one safetensors file",
                          "give a smaller --shard-size");
    std::uint64_t size = file.header.size();
    for (const ModelTensor& tensor : file.tensors) {
      size += exported_bytes(tensor);
      for (const Chunk& chunk : tensor.chunks) derivation.inputs.insert(chunk.file);
    }
    derivation.files.push_back(
        {file.name, size, [plan, &file] { return gathered_pieces(plan->chunks, file); }});
  }
  return derivation;
}

}  // namespace

void check_export_options(const ExportOptions& options) {
  if (options.shard_bytes == 0)
    throw Error(Failure::kUsage, "--shard-size cannot be 0", "give a size such as 5GB");
  if (options.dtype && dtype_for(options.dtype) == nullptr) {
    throw Error(Failure::kUsage, "--dtype cannot be " + quote(*options.dtype),
                "choose bf16, fp16 or fp32");
  }
}

std::string export_name(const std::string& name, const std::optional<std::string>& dtype) {
  const std::string_view stem = may_hold_tensors(name) ? without_extension(name) : name;
  return replace_all(stem, "@", "-") + "-" + dtype.value_or("safetensors");
}

void export_model(Context& context, const ExportOptions& options, SourceSpec& spec) {
  spec.how_derived = kExportSelection;
  if (options.dtype) spec.how_derived += " --dtype " + *options.dtype;
  if (options.key) spec.how_derived += " --key " + shell_quote(*options.key);
  if (options.shard_bytes != ExportOptions().shard_bytes)
    spec.how_derived += " --shard-size " + std::to_string(options.shard_bytes);
  spec.derive = [&context, options](Source& checkpoint) {
    return derive_model({context, checkpoint}, options);
  };
}

}  // namespace stage
