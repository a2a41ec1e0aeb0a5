// The readers of core/formats.

#include "support/containers.h"

#include <algorithm>
#include <bit>
#include <boost/crc.hpp>
#include <nlohmann/json.hpp>

#include "core/base/escape.h"
#include "core/formats/container.h"
#include "core/formats/dcp.h"
#include "core/formats/dcp_tensors.h"
#include "core/formats/pickle.h"
#include "core/formats/python_json.h"
#include "core/formats/safetensors.h"
#include "core/formats/tensor_bundle.h"
#include "core/formats/tensors.h"
#include "core/formats/torch_file.h"
#include "core/formats/zarr.h"
#include "core/formats/zip.h"
#include "fuzz/target.h"
#include "support/data_samples.h"
#include "support/sharded.h"

namespace stage::fuzz {
namespace {

constexpr std::size_t kMaxReads = 64;  // Each may be a round trip to a server.

bool is_sound(const ContainerCheck& check) {
  require(check.why.empty() == (check.soundness == Soundness::kSound), "only a fault has a reason");
  require(printable(check.why) == check.why, "a reason can be printed");
  return check.soundness == Soundness::kSound;
}

void check_tensor_map(const std::string& name, const Bytes& bytes) {
  std::uint64_t end = 0;
  for (const TensorSpan& tensor : map_tensors(name, bytes)) {
    require(tensor.offset >= end, "tensors are in order and apart");
    require(tensor.offset <= bytes.size() && tensor.size <= bytes.size() - tensor.offset,
            "a tensor lies in its file");
    require(tensor.element.width <= 8 && std::popcount(tensor.element.width) <= 1,
            "the codec knows an element's width");
    end = tensor.offset + tensor.size;
  }
}

bool check_as(const std::string& name, const std::string& input) {
  const MemoryBytes bytes(input);
  const ContainerCheck check = check_container(name, bytes);
  require(bytes.reads() <= kMaxReads, "a check takes few reads");
  check_tensor_map(name, bytes);
  if (!is_sound(check)) return false;
  require(!is_sound(check_container(name, MemoryBytes(input.substr(0, input.size() - 1)))),
          "a file that lacks its last byte is not sound");
  return true;
}

Target container(const std::string& target, const std::string& name,
                 std::vector<std::string> seeds) {
  return {target, [name](const std::string& input) { return check_as(name, input); },
          std::move(seeds)};
}

// The length before the header would wall off every change that adds to it.
bool safetensors(const std::string& input) {
  const std::size_t begin = std::min<std::size_t>(8, input.size());
  const std::size_t end = std::max(begin, input.find_last_of("} ") + 1);
  check_as("a.safetensors",
           safetensors_with_header(input.substr(begin, end - begin), input.size() - end));
  return check_as("a.safetensors", input);
}

bool shard_index(const std::string& input) {
  const ShardIndex index = read_shard_index(MemoryBytes(input));
  for (const auto& [shard, tensors] : index.shards) {
    require(stays_inside(shard), "a shard lies in its folder");
    require(std::ranges::is_sorted(tensors), "tensors are sorted");
  }
  return is_sound(index.check);
}

bool zip(const std::string& input) {
  const MemoryBytes bytes(input);
  const ZipDirectory directory = read_zip(bytes);
  for (const ZipMember& member : directory.members) {
    const std::optional<std::string> content = read_zip_member(bytes, member, input.size());
    require(!content || content->size() == member.size, "a member is read whole");
  }
  for (const char* name : {"a.npz", "a.keras"}) check_as(name, input);
  require(is_sound(check_container("a.zip", bytes)) <= is_sound(directory.check),
          "only a sound directory makes a sound zip");
  return is_sound(directory.check);
}

// Asks every question of each value. Values may contain themselves.
void walk(const PickleValue& value, int& visits_left) {
  if (!value.exists() || --visits_left < 0) return;
  const std::vector<PickleValue> items = value.items();
  const auto entries = value.entries();
  require(items.size() + entries.size() + value.text().value_or("").size() == value.size() ||
              value.kind() == PickleKind::kObject,
          "a value has its size");
  require(!value.integer() || value.number(), "an integer is a number");
  require(!value.boolean() || !value.text(), "a value is of one kind");
  require(value.kind() != PickleKind::kGlobal || !value.class_name().empty(),
          "a global has a name");
  for (const auto& [key, inner] : entries) {
    if (visits_left < 0) return;
    if (key.kind() == PickleKind::kString)
      require(value[key.text().value_or("")].exists(), "a key that is listed is found");
    walk(key, visits_left);
    walk(inner, visits_left);
  }
  for (const PickleValue& item : items) walk(item, visits_left);
  walk(value.args(), visits_left);
  walk(value.state(), visits_left);
}

bool pickle(const std::string& input) {
  const Pickle parsed = parse_pickle(input);
  int visits_left = 200;
  walk(parsed.root, visits_left);
  require(parsed.root.exists() == is_sound(parsed.check), "only a sound pickle has a value");
  is_sound(
      check_container("a.pt", MemoryBytes(sample_zip({{"a/data.pkl", input}, {"a/data/0", "w"}}))));
  const ContainerCheck walked = check_container("a.pkl", MemoryBytes(input));
  require(is_sound(walked) || !parsed.root.exists() || walked.soundness == Soundness::kUnknown ||
              input.find("\x6c\xfc\x9c\x46") != std::string::npos,
          "a pickle that can be read is not damaged, unless it begins an old torch file");
  return parsed.root.exists();
}

bool dcp(const std::string& input) {
  const DcpMetadata metadata = read_dcp_metadata(MemoryBytes(input));
  for (const auto& shard : metadata.shards)
    require(stays_inside(shard.first), "a shard lies in its folder");
  return is_sound(metadata.check);
}

bool dcp_tensors(const std::string& input) {
  const DcpTensors found = read_dcp_tensors(MemoryBytes(input));
  for (const std::string& file : found.files)
    require(stays_inside(file), "a shard lies in its folder");
  for (const DcpTensors::Value& value : found.values) {
    require(!value.path.empty(), "a value has a name");
    for (const DcpTensors::Chunk& chunk : value.chunks) {
      require(std::max(chunk.start, chunk.size) < found.shapes.size() &&
                  (chunk.length == 0 || chunk.file < found.files.size()),
              "a chunk's indices are valid");
    }
  }
  return is_sound(found.check);
}

// The input is the pickle of one tensor, whose storage has 24 bytes.
bool torch_tensor(const std::string& input) {
  const MemoryBytes bytes(sample_zip({{"a/data.pkl", input}, {"a/data/0", std::string(24, 'w')}}));
  const TorchArchive archive = read_torch_archive(bytes);
  const auto [check, stored, begin] = locate_tensor(bytes, archive, archive.root);
  if (!is_sound(archive.check) || !is_sound(check)) return false;
  if (std::ranges::count(stored.shape, 0) > 0) return true;
  auto last = static_cast<double>(stored.offset - begin);
  for (std::size_t d = 0; d < stored.shape.size(); ++d) {
    last += static_cast<double>(stored.shape[d] - 1) * static_cast<double>(stored.strides[d]) *
            static_cast<double>(stored.dtype->bytes);
  }
  require(last < 24, "a tensor lies in its storage");
  return true;
}

// Gives a right checksum to whatever has a block's end: its count of restart points, which is 1 in
// the seeds, and its compression.
std::string with_block_checksums(std::string table) {
  const std::string ending("\1\0\0\0\0", 5);
  std::size_t begin = 0;
  for (std::size_t at = table.find(ending); at != std::string::npos && at + 9 <= table.size();
       at = table.find(ending, begin)) {
    boost::crc_optimal<32, 0x1edc6f41, 0xffffffff, 0xffffffff, true, true> crc;
    crc.process_bytes(&table[begin], at + 5 - begin);
    const std::uint32_t masked =
        std::rotr(static_cast<std::uint32_t>(crc.checksum()), 15) + 0xa282ead8U;
    table.replace(at + 5, 4, little_endian_bytes(masked, 4));
    begin = at + 9;
  }
  return table;
}

bool tensor_bundle(const std::string& input) {
  is_sound(read_bundle_index(MemoryBytes(input)).check);
  const BundleIndex index = read_bundle_index(MemoryBytes(with_block_checksums(input)));
  require(index.shard_sizes.empty() != is_sound(index.check), "only a sound index has shards");
  return !index.shard_sizes.empty();
}

bool python_json(const std::string& input) {
  const std::optional<nlohmann::json> ours = parse_python_json(input);
  bool is_deep = false;
  const auto watch = [&](int depth, auto /*event*/, const auto& /*value*/) {
    is_deep = is_deep || static_cast<std::size_t>(depth) >= kMaxJsonDepth;
    return !is_deep;
  };
  const nlohmann::json standard = nlohmann::json::parse(input, watch, false);
  if (!is_deep && !standard.is_discarded() && input.find('\0') == std::string::npos)
    require(ours && *ours == standard, "standard JSON means what it does to the library");
  require(!ours || parse_python_json(ours->dump()), "what was read can be written and read again");
  const MemoryBytes bytes(input);
  const auto drop = [](const auto& /*root*/, const auto& /*key*/, const auto& /*row*/) {
    return false;
  };
  require(is_sound(check_json(bytes)) == ours.has_value() || input.size() > 64 << 10,
          "a check agrees with a parse");
  require(is_sound(read_json_file(bytes, drop).check) == ours.has_value(),
          "a filter changes no verdict");
  return ours.has_value();
}

bool torch_tar(const std::string& input) {
  return is_sound(check_container("a.pth", MemoryBytes(input)));
}

bool zarr_chunk(const std::string& input) { return is_sound(check_zarr_chunk(MemoryBytes(input))); }

bool error_page(const std::string& input) {
  const ContainerCheck check = check_container("a.tflite", MemoryBytes(input));
  require(!is_sound(check), "what has no reader is not sound");
  return check.soundness == Soundness::kDamaged;
}

Target data_file(const std::string& target, const std::string& name,
                 std::vector<std::string> seeds) {
  const auto run = [name](const std::string& input) {
    const ContainerCheck check = check_container(name, MemoryBytes(input));
    for (const auto& needed : check.needed_files)
      require(is_sound(check) && stays_inside(needed.first), "a needed file lies in its folder");
    return is_sound(check);
  };
  return {target, run, std::move(seeds)};
}

std::vector<std::string> pickles() {
  using namespace std::string_literals;
  return {
      py::dumps(
          py::dict({{"step", py::integer(5)}, {"loss", py::real(0.5)}, {"w", py::tensor("0", 4)}})),
      py::dumps(
          py::object("a.B", {{"all", py::list({py::none(), py::boolean(true), py::tuple({})})},
                             {"mode", py::call("a.Mode", {py::text("min")})}})),
      // Protocol 4: a frame, a list that holds itself by the memo, a set and a global by name.
      "\x80\x04\x95\0\0\0\0\0\0\0\0]\x94(h\0\x8f(K\1M\2\0\x90\x8c\1a\x8c\1b\x93)}\x92\x43\1xe."s};
}

}  // namespace

std::vector<Target> container_targets() {
  const std::string state = py::dict({{"fc.weight", py::tensor("0", 4)}});
  return {
      {"safetensors",
       safetensors,
       {sample_safetensors(), sample_safetensors({"a", "b"}),
        safetensors_with_header(R"({"a":{"dtype":"F4","shape":[2,3],"data_offsets":[0,3]}})", 3)}},
      {"shard_index",
       shard_index,
       {sample_shard_index({{"a", "1.safetensors"}, {"b", "./sub/2.bin"}})}},
      {"zip",
       zip,
       {sample_zip({{"a", "1"}, {"b/c", "22"}}), sample_zip({{"a", "1"}}, true),
        sample_keras_zip()}},
      container("torch", "a.pt", {sample_torch_zip(), sample_torch_zip(state)}),
      container("old_torch", "a.pt", {sample_old_torch(), sample_old_torch(state)}),
      {"torch_tar", torch_tar, {sample_tar({{"pickle", "p"}, {"storages", "w"}})}},
      container("npy", "a.npy", {sample_npy(), sample_npy("<U2", "", 8)}),
      {"zarr_chunk",
       zarr_chunk,
       {"\x28\xb5\x2f\xfd\x20\x02" + little_endian_bytes(0x11, 3) + "ww"}},
      {"error_page",
       error_page,
       {"<?xml ?><!-- a --><Error>", R"({"errors": ["no"], "code": 4})", "404: Not Found\n"}},
      container("gguf", "a.gguf",
                {sample_gguf(), sample_gguf({{2, 64, 36}, {}}, 1), sample_gguf({})}),
      container("hdf5", "a.h5",
                {sample_hdf5(0), sample_hdf5(1), sample_hdf5(3), sample_hdf5(2, 512)}),
      data_file("parquet", "0.parquet", {sample_table(), sample_table("PARE")}),
      data_file("arrow", "0.arrow",
                {sample_table("ARROW1"), arrow_message("") + arrow_message("rows") + arrow_end()}),
      data_file("tar", "0.tar", {tar_member("", '5') + tar_member("text") + tar_end()}),
      data_file("token_index", "a.idx",
                {sample_token_index({3, 4}), sample_token_index({3}, false)}),
      data_file(
          "onnx", "a.onnx",
          {sample_onnx(proto_field(5, external_tensor({{"location", "w"}, {"length", "8"}})))}),
      data_file("dataset_state", "state.json", {R"({"_data_files": [{"filename": "a.arrow"}]})"}),
      data_file("dataset_dict", "dataset_dict.json", {R"({"splits": ["train"]})"}),
      {"pickle", pickle, pickles()},
      {"dcp",
       dcp,
       {sample_dcp_metadata({{"a", "__0_0.distcp", 0, 64}, {"b", "sub/__1_0.distcp", 16, 8}})}},
      {"dcp_tensors", dcp_tensors, {small_dcp().at(".metadata")}},
      {"torch_tensor", torch_tensor, {py::dumps(sample_view("0", {2, 2}, {1, 3}, 1))}},
      {"tensor_bundle",
       tensor_bundle,
       {sample_bundle_index({{"kernel", 0, 0, 16}, {"kernel/m", 1, 0, 8}}, 2)}},
      {"python_json",
       python_json,
       {R"({"loss": NaN, "a": [Infinity, -Infinity, null, 1e3, -2, true], "a": "NaN"})",
        "\xef\xbb\xbf"
        R"(["\ud83d\ude00 \ud83d \udc00 \\", {"": {}}])",
        R"({"null": [null, "\"\u00e9"]})"}}};
}

}  // namespace stage::fuzz
