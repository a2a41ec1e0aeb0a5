#include "core/formats/tensors.h"
#include "core/formats/file_checks.h"

#include "core/formats/reading.h"
#include "core/formats/safetensors.h"
#include "core/formats/zip.h"

namespace stage {
namespace {

// Maps each member of a zip, with its header, as one tensor. The element type is left unset, for
// the codec to find from a sample.
TensorMap members_of(const Bytes& bytes) {
  TensorMap map;
  for (const ZipMember& member : read_zip(bytes).members) {
    if (!map.empty()) map.back().size = member.header_offset - map.back().offset;
    map.push_back({member.header_offset, member.stored_size, {}});
  }
  return map;
}

}  // namespace

TensorMap map_tensors(const std::string& name, const Bytes& bytes) {
  TensorMap map;
  check_with([&] {
    const Prefetched file(bytes, 0, kHeadBytes);
    if (name.ends_with(".safetensors")) {
      map = read_safetensors(file).map;
    } else if (file.part().starts_with(kGgufMagic)) {
      check_gguf(file, &map);
    } else if (begins_like_zip(file.part())) {
      map = members_of(file);
    }
  });
  return map;
}

}  // namespace stage
