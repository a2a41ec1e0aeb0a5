#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "core/formats/bytes.h"

// Small valid files of each format that core/formats reads.
namespace stage {

class MemoryBytes final : public Bytes {
 public:
  explicit MemoryBytes(std::string content) : content_(std::move(content)) {}

  std::uint64_t size() const override { return content_.size(); }
  std::string read(std::uint64_t offset, std::size_t count) const override;

  std::size_t reads() const { return reads_; }
  std::uint64_t bytes_read() const { return bytes_read_; }

 private:
  std::string content_;
  mutable std::size_t reads_ = 0;
  mutable std::uint64_t bytes_read_ = 0;
};

using TextPairs = std::vector<std::pair<std::string, std::string>>;

std::string little_endian_bytes(std::uint64_t number, std::size_t width);

// Each gives the opcodes of one value, and takes such opcodes for the values inside it:
// py::dict({{"step", py::integer(5)}}).
namespace py {

std::string none();
std::string boolean(bool value);
std::string integer(std::int64_t value);
std::string real(double value);
std::string text(const std::string& value);
std::string list(const std::vector<std::string>& items);
std::string tuple(const std::vector<std::string>& items);
std::string dict(const TextPairs& entries);           // The keys are plain text.
std::string dict_by_value(const TextPairs& entries);  // The keys are values too.
// `name` is as in "collections.OrderedDict".
std::string call(const std::string& name, const std::vector<std::string>& args);
std::string object(const std::string& name, const TextPairs& attributes);
std::string tensor(const std::string& storage_key, std::int64_t floats);

std::string dumps(const std::string& value);  // A whole pickle.

}  // namespace py

// Each tensor holds `floats` numbers of type F32.
std::string sample_safetensors(const std::vector<std::string>& tensors = {"weight"},
                               std::size_t floats = 4);
std::string safetensors_with_header(const std::string& header, std::size_t data_bytes);
std::string sample_shard_index(const TextPairs& tensor_to_file);

// Members are names and contents.
std::string sample_zip(const TextPairs& members, bool is_zip64 = false);
// Holds `value`, from namespace py, and the storage "0" unless `storage_bytes` is 0.
std::string sample_torch_zip(const std::string& value = py::dict({}),
                             std::size_t storage_bytes = 16);
// The format before PyTorch 1.6. It holds `value` and the storage "0", of `floats` numbers.
std::string sample_old_torch(const std::string& value = py::tensor("0", 4), std::size_t floats = 4);
std::string sample_tar(const TextPairs& members);
std::string sample_keras_zip();
std::string sample_npy(const std::string& type = "<f4", const std::string& shape = "2, 3",
                       std::size_t data_bytes = 24);

struct DcpItem {
  std::string key;
  std::string file;
  std::int64_t offset = 0;
  std::int64_t length = 0;
};
std::string sample_dcp_metadata(const std::vector<DcpItem>& items);

std::string sample_hdf5(int superblock_version = 0, std::size_t user_block = 0);

struct GgufTensor {
  std::uint32_t type = 0;  // F32.
  std::uint64_t elements = 8;
  std::uint64_t bytes = 32;
};
std::string sample_gguf(const std::vector<GgufTensor>& tensors = {{}, {}},
                        std::size_t vocabulary = 3);

struct BundleTensor {
  std::string key;
  std::uint64_t shard = 0;
  std::uint64_t offset = 0;
  std::uint64_t size = 0;
};
std::string sample_bundle_index(std::vector<BundleTensor> tensors, std::size_t shards = 1);

std::string sample_ocdbt_manifest();

std::string sample_lfs_pointer();

}  // namespace stage
