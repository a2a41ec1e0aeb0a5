#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "core/formats/bytes.h"
#include "core/formats/container.h"
#include "core/formats/pickle.h"
#include "core/formats/reading.h"
#include "io/codec/tensor_map.h"

// The checks of single formats that check_container() chooses from. A format whose content the
// layouts also read has a header of its own.
namespace stage {

inline constexpr std::string_view kGgufMagic = "GGUF";
inline constexpr std::string_view kHdf5Magic = "\x89HDF\r\n\x1a\n";

// Checks that the tensors of a little-endian GGUF file of version 2 or 3 do not overlap, and that
// the file ends with the last tensor. A tensor of an unknown type is checked by its offset alone.
// Fills in `map` if the file is sound.
ContainerCheck check_gguf(const Bytes& bytes, TensorMap* map = nullptr);

// Checks that an HDF5 file was closed, and ends where its superblock (version 0 to 3) says.
ContainerCheck check_hdf5(const Bytes& bytes);

// Checks that a NumPy array is as long as its header says. Object and record arrays are unknown.
ContainerCheck check_npy(const Bytes& bytes);

// Whether `head` begins as Python begins the pickle of a dict, a list or an object. Raw numbers may
// begin with a pickle's two-byte mark by chance, but they do not pass this longer test.
bool is_surely_pickle(std::string_view head);

// Walks the opcodes of one pickle, or of several in a row, and skips their payloads. The file is
// damaged only if its first pickle is cut. Pickles mixed with other data (joblib) are unknown.
ContainerCheck check_plain_pickle(const Bytes& bytes);

// Checks a file that torch.save may have written. A zip must hold every storage that its pickle
// names. The two formats that came before the zip are checked too, and any other is unknown.
ContainerCheck check_torch_file(const Bytes& bytes);

// Whether `head` begins in the format that torch.save wrote before PyTorch 1.6, and still writes
// when it is told to use no zip.
bool begins_like_old_torch(std::string_view head);
// Reads the saved value from that format, and checks that the file is as long as its storages need.
Pickle read_old_torch(const Bytes& bytes, std::size_t max_memory);

// Checks the tar that the first releases of PyTorch wrote, in which torchvision's early weights are
// still passed around. Any other tar is unknown.
ContainerCheck check_torch_tar(const Bytes& bytes);

// The checks from here to check_dataset_dict() take a file whose head has been read, and is not
// empty. A file that does not begin as their format does is unknown.

// Checks that an ONNX model is as long as its graph says, and lists its external data.
ContainerCheck check_onnx(const Prefetched& file);

// Checks that a Parquet file ends with its footer, which may be encrypted.
ContainerCheck check_parquet(const Prefetched& file);

// Checks that an Arrow or Feather file ends with its footer, or that an Arrow stream does not end
// inside a message.
ContainerCheck check_arrow(const Prefetched& file);

// Checks that a tar has its end mark. Only a tar whose tail is unusual is walked whole.
ContainerCheck check_tar(const Prefetched& file);

// Checks the length of the index of a Megatron or fairseq data set, and lists the file `tokens`.
ContainerCheck check_megatron_index(const Prefetched& file, const std::string& tokens);

// These list the shards in the state.json, and the splits in the dataset_dict.json, that the
// library datasets writes in save_to_disk.
ContainerCheck check_dataset_state(const Prefetched& file);
ContainerCheck check_dataset_dict(const Prefetched& file);

// Whether a file of `size` bytes that begins with `head` is what a server sends in place of a
// download: a web page, or an error as XML, JSON or a line of text.
bool is_error_page(std::string_view head, std::uint64_t size);

}  // namespace stage
