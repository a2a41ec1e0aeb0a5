#include "support/containers.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <boost/crc.hpp>
#include <charconv>

namespace stage {
namespace {

std::string u16(std::uint64_t number) { return little_endian_bytes(number, 2); }
std::string u32(std::uint64_t number) { return little_endian_bytes(number, 4); }
std::string u64(std::uint64_t number) { return little_endian_bytes(number, 8); }

void pad(std::string& text, std::size_t multiple, char filler = '\0') {
  text.append((multiple - text.size() % multiple) % multiple, filler);
}

std::string concatenated(const std::vector<std::string>& parts) {
  std::string all;
  for (const std::string& part : parts) all += part;
  return all;
}

std::string pickled_global(const std::string& name) {
  const std::size_t dot = name.rfind('.');
  return "c" + name.substr(0, dot) + "\n" + name.substr(dot + 1) + "\n";
}

std::string varint(std::uint64_t number) {
  std::string text;
  for (; number >= 0x80; number >>= 7) text += static_cast<char>(number | 0x80);
  return text + static_cast<char>(number);
}

// Appends a block of a sorted table, and returns its handle.
std::string append_table_block(std::string& file, const TextPairs& entries) {
  std::string block;
  std::string previous;
  for (const auto& [key, value] : entries) {
    const std::size_t shared = std::ranges::mismatch(key, previous).in1 - key.begin();
    block += varint(shared) + varint(key.size() - shared) + varint(value.size());
    block += key.substr(shared) + value;
    previous = key;
  }
  block += u32(0) + u32(1);
  std::string handle = varint(file.size()) + varint(block.size());
  block += '\0';
  boost::crc_optimal<32, 0x1EDC6F41, 0xFFFFFFFF, 0xFFFFFFFF, true, true> crc;
  crc.process_bytes(block.data(), block.size());
  file += block + u32(std::rotr(static_cast<std::uint32_t>(crc.checksum()), 15) + 0xa282ead8U);
  return handle;
}

}  // namespace

std::string MemoryBytes::read(std::uint64_t offset, std::size_t count) const {
  std::string part = offset < content_.size() ? content_.substr(offset, count) : "";
  ++reads_;
  bytes_read_ += part.size();
  return part;
}

std::string little_endian_bytes(std::uint64_t number, std::size_t width) {
  std::string text;
  for (; text.size() < width; number >>= 8) text += static_cast<char>(number);
  return text;
}

namespace py {

std::string none() { return "N"; }
std::string boolean(bool value) { return value ? "\x88" : "\x89"; }
std::string integer(std::int64_t value) { return "\x8a\x08" + u64(value); }

std::string real(double value) {
  const std::string bits = u64(std::bit_cast<std::uint64_t>(value));
  return "G" + std::string(bits.rbegin(), bits.rend());
}

std::string text(const std::string& value) { return "X" + u32(value.size()) + value; }
std::string list(const std::vector<std::string>& items) { return "](" + concatenated(items) + "e"; }
std::string tuple(const std::vector<std::string>& items) { return "(" + concatenated(items) + "t"; }

std::string dict(const TextPairs& entries) {
  TextPairs by_value;
  for (const auto& [key, value] : entries) by_value.emplace_back(text(key), value);
  return dict_by_value(by_value);
}

std::string dict_by_value(const TextPairs& entries) {
  std::string opcodes = "}(";
  for (const auto& [key, value] : entries) opcodes += key + value;
  return opcodes + "u";
}

std::string call(const std::string& name, const std::vector<std::string>& args) {
  return pickled_global(name) + tuple(args) + "R";
}

std::string object(const std::string& name, const TextPairs& attributes) {
  return pickled_global(name) + ")\x81" + dict(attributes) + "b";
}

std::string tensor(const std::string& storage_key, std::int64_t floats) {
  const std::string storage = tuple({text("storage"), pickled_global("torch.FloatStorage"),
                                     text(storage_key), text("cpu"), integer(floats)});
  return call("torch._utils._rebuild_tensor_v2",
              {storage + "Q", integer(0), tuple({integer(floats)}), tuple({integer(1)}),
               boolean(false), call("collections.OrderedDict", {})});
}

std::string dumps(const std::string& value) { return "\x80\x02" + value + "."; }

}  // namespace py

std::string sample_safetensors(const std::vector<std::string>& tensors, std::size_t floats) {
  std::string header = R"({"__metadata__":{"format":"pt"})";
  std::size_t end = 0;
  for (const std::string& name : tensors) {
    header += fmt::format(R"(,"{}":{{"dtype":"F32","shape":[{}],"data_offsets":[{},{}]}})", name,
                          floats, end, end + 4 * floats);
    end += 4 * floats;
  }
  header += '}';
  pad(header, 8, ' ');
  return safetensors_with_header(header, end);
}

std::string safetensors_with_header(const std::string& header, std::size_t data_bytes) {
  return u64(header.size()) + header + std::string(data_bytes, 'w');
}

std::string sample_shard_index(const TextPairs& tensor_to_file) {
  std::string map;
  for (const auto& [tensor, file] : tensor_to_file) {
    map += fmt::format(R"({}"{}": "{}")", map.empty() ? "" : ", ", tensor, file);
  }
  return R"({"metadata": {}, "weight_map": {)" + map + "}}";
}

std::string sample_zip(const TextPairs& members, bool is_zip64) {
  const auto narrow = [&](std::uint64_t number) { return u32(is_zip64 ? 0xFFFFFFFF : number); };
  std::string file;
  std::string directory;
  for (const auto& [name, content] : members) {
    boost::crc_32_type crc;
    crc.process_bytes(content.data(), content.size());
    const std::string extra =
        is_zip64 ? u16(1) + u16(24) + u64(content.size()) + u64(content.size()) + u64(file.size())
                 : "";
    const std::string common = u16(45) + u16(0) + u16(0) + u32(0) + u32(crc.checksum()) +
                               narrow(content.size()) + narrow(content.size()) + u16(name.size()) +
                               u16(extra.size());
    directory += "PK\1\2" + u16(45) + common + std::string(10, '\0') + narrow(file.size());
    directory += name + extra;
    file += "PK\3\4" + common + name + extra + content;
  }
  const std::size_t start = file.size();
  file += directory;
  if (is_zip64) {
    file += "PK\6\6" + u64(44) + u16(45) + u16(45) + u64(0) + u64(members.size()) +
            u64(members.size()) + u64(directory.size()) + u64(start);
    file += "PK\6\7" + u32(0) + u64(start + directory.size()) + u32(1);
  }
  const std::string count = u16(is_zip64 ? 0xFFFF : members.size());
  return file + "PK\5\6" + u32(0) + count + count + narrow(directory.size()) + narrow(start) +
         u16(0);
}

std::string sample_torch_zip(const std::string& value, std::size_t storage_bytes) {
  TextPairs members = {{"archive/data.pkl", py::dumps(value)}, {"archive/byteorder", "little"}};
  if (storage_bytes > 0) members.emplace_back("archive/data/0", std::string(storage_bytes, 'w'));
  members.emplace_back("archive/version", "3\n");
  return sample_zip(members, true);
}

std::string sample_old_torch(const std::string& value, std::size_t floats) {
  return py::dumps("\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19") +
         py::dumps(py::integer(1001)) +
         py::dumps(py::dict({{"little_endian", py::boolean(true)}})) + py::dumps(value) +
         py::dumps(py::list({py::text("0")})) + u64(floats) + std::string(4 * floats, 'w');
}

std::string sample_tar(const TextPairs& members) {
  std::string tar;
  for (const auto& [name, content] : members) {
    std::string header(512, '\0');
    header.replace(0, name.size(), name).replace(257, 5, "ustar");
    std::to_chars(&header[124], &header[135], content.size(), 8);
    tar += header + content + std::string(-content.size() % 512, '\0');
  }
  return tar + std::string(512, '\0');
}

std::string sample_npy(const std::string& type, const std::string& shape, std::size_t data_bytes) {
  const std::string header =
      "{'descr': '" + type + "', 'fortran_order': False, 'shape': (" + shape + "), }\n";
  return "\x93NUMPY" + u16(1) + u16(header.size()) + header + std::string(data_bytes, 'w');
}

std::string sample_keras_zip() {
  return sample_zip({{"metadata.json", R"({"keras_version": "3.0.0"})"},
                     {"config.json", "{}"},
                     {"model.weights.h5", sample_hdf5()}});
}

std::string sample_dcp_metadata(const std::vector<DcpItem>& items) {
  const std::string package = "torch.distributed.checkpoint.";
  TextPairs keys;
  TextPairs storage;
  for (const DcpItem& item : items) {
    keys.emplace_back(item.key, py::object(package + "metadata.BytesStorageMetadata", {}));
    storage.emplace_back(
        py::object(package + "metadata.MetadataIndex", {{"fqn", py::text(item.key)}}),
        py::object(package + "filesystem._StorageInfo", {{"relative_path", py::text(item.file)},
                                                         {"offset", py::integer(item.offset)},
                                                         {"length", py::integer(item.length)}}));
  }
  return py::dumps(py::object(
      package + "metadata.Metadata",
      {{"state_dict_metadata", py::dict(keys)}, {"storage_data", py::dict_by_value(storage)}}));
}

std::string sample_hdf5(int superblock_version, std::size_t user_block) {
  const std::size_t size = user_block + 200;
  const std::string undefined = u64(~std::uint64_t{0});
  std::string file = std::string(user_block, 'u') + "\x89HDF\r\n\x1a\n";
  file += static_cast<char>(superblock_version);
  if (superblock_version < 2) {
    file += u32(0) + "\x08\x08" + '\0' + u16(4) + u16(16) + u32(0);
    if (superblock_version == 1) file += u32(32);
  } else {
    file += std::string("\x08\x08") + '\0';
  }
  file += u64(user_block) + undefined + u64(size) + undefined;
  file.resize(size, 'w');
  return file;
}

std::string sample_gguf(const std::vector<GgufTensor>& tensors, std::size_t vocabulary) {
  const auto text = [](const std::string& value) { return u64(value.size()) + value; };
  std::string file = "GGUF" + u32(3) + u64(tensors.size()) + u64(3);
  file += text("general.architecture") + u32(8) + text("llama");
  file += text("general.alignment") + u32(4) + u32(32);
  file += text("tokenizer.ggml.tokens") + u32(9) + u32(8) + u64(vocabulary);
  for (std::size_t i = 0; i < vocabulary; ++i) file += text(fmt::format("token{}", i));
  std::string data;
  for (const GgufTensor& tensor : tensors) {
    file += text(fmt::format("at{}", data.size())) + u32(1) + u64(tensor.elements);
    file += u32(tensor.type) + u64(data.size());
    data.append(tensor.bytes, 'w');
    pad(data, 32);
  }
  pad(file, 32);
  return file + data;
}

std::string sample_bundle_index(std::vector<BundleTensor> tensors, std::size_t shards) {
  std::ranges::sort(tensors, {}, &BundleTensor::key);
  TextPairs entries = {{"", "\x08" + varint(shards) + "\x1a\x02\x08\x01"}};
  for (const BundleTensor& tensor : tensors) {
    entries.emplace_back(tensor.key, "\x08\x01\x18" + varint(tensor.shard) + '\x20' +
                                         varint(tensor.offset) + '\x28' + varint(tensor.size) +
                                         '\x35' + u32(0));
  }
  std::string file;
  const std::string data = append_table_block(file, entries);
  std::string footer = append_table_block(file, {});
  footer += append_table_block(file, {{"\xff", data}});
  footer.resize(40);
  return file + footer + u64(0xdb4775248b80fb57);
}

std::string sample_ocdbt_manifest() { return "\x0c\xdb\x3a\x2a" + u64(32) + std::string(20, 0); }

std::string sample_lfs_pointer() {
  return "version https://git-lfs.github.com/spec/v1\noid sha256:" + std::string(64, 'a') +
         "\nsize 4976698672\n";
}

}  // namespace stage
