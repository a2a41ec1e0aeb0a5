#include "core/formats/container.h"

#include <algorithm>
#include <array>

#include "core/formats/dcp.h"
#include "core/formats/gguf.h"
#include "core/formats/hdf5.h"
#include "core/formats/ocdbt.h"
#include "core/formats/reading.h"
#include "core/formats/safetensors.h"
#include "core/formats/tensor_bundle.h"
#include "core/formats/torch_file.h"
#include "core/formats/zip.h"
#include "io/path.h"

namespace stage {
namespace {

using Check = ContainerCheck (*)(const Prefetched& file);

ZipDirectory read_promised_zip(const Prefetched& file) {
  if (!begins_like_zip(file.part())) throw damaged_container("does not begin as a zip does");
  return read_zip(file);
}

ContainerCheck check_keras(const Prefetched& file) {
  // Before Keras 3, this name could be given to an HDF5 file.
  if (begins_like(file.part(), kHdf5Magic)) return check_hdf5(file);
  const ZipDirectory zip = read_promised_zip(file);
  require_sound(zip.check);
  const auto has = [&](const char* name) {
    const ZipMember* member = zip.find(name);
    return member != nullptr && member->size > 0;
  };
  for (const char* name : {"metadata.json", "config.json"}) {
    if (!has(name)) throw damaged_container(std::string("lacks ") + name);
  }
  if (!has("model.weights.h5") && !has("model.weights.npz")) {
    throw damaged_container("lacks model.weights.h5");
  }
  return zip.check;
}

// For names that many formats go by.
ContainerCheck check_by_content(const Prefetched& file) {
  if (file.part().starts_with(kGgufMagic)) return check_gguf(file);
  if (file.part().starts_with(kHdf5Magic)) return check_hdf5(file);
  return check_torch_file(file);
}

ContainerCheck check_index(const Prefetched& file) { return read_shard_index(file).check; }
ContainerCheck check_dcp(const Prefetched& file) { return read_dcp_metadata(file).check; }

struct Format {
  std::string_view suffix;
  Check check;
};

constexpr auto kFormats = std::to_array<Format>({
    {".safetensors", [](const Prefetched& file) { return read_safetensors(file).check; }},
    {".safetensors.index.json", check_index},
    {".bin.index.json", check_index},
    {".gguf", [](const Prefetched& file) { return check_gguf(file); }},
    {".h5", [](const Prefetched& file) { return check_hdf5(file); }},
    {".hdf5", [](const Prefetched& file) { return check_hdf5(file); }},
    {".keras", check_keras},
    {".npz", [](const Prefetched& file) { return read_promised_zip(file).check; }},
    {".index", [](const Prefetched& file) { return read_bundle_index(file).check; }},
    {".ocdbt", [](const Prefetched& file) { return check_ocdbt_manifest(file); }},
    {".pt", check_by_content},
    {".pth", check_by_content},
    {".pt.tar", check_by_content},
    {".pth.tar", check_by_content},
    {".bin", check_by_content},
    {".ckpt", check_by_content},
    {".pkl", check_by_content},
});

// ".metadata", or "__RANK.metadata" where each rank writes its own.
bool is_dcp_metadata(std::string_view name) {
  constexpr std::string_view kName = ".metadata";
  return name == kName || (name.starts_with("__") && name.ends_with(kName) &&
                           name.find_first_not_of("0123456789", 2) == name.size() - kName.size());
}

Check check_for(const std::string& name) {
  if (is_dcp_metadata(name_of(name))) return check_dcp;
  const auto format =
      std::ranges::find_if(kFormats, [&](const Format& one) { return name.ends_with(one.suffix); });
  return format == kFormats.end() ? nullptr : format->check;
}

}  // namespace

bool may_be_container(const std::string& name) { return check_for(name) != nullptr; }

ContainerCheck check_container(const std::string& name, const Bytes& bytes) {
  const Check check = check_for(name);
  if (check == nullptr) return {Soundness::kUnknown, "is not in a format that can be checked"};
  try {
    const Prefetched file(bytes, 0, kHeadBytes);
    require_content(file.part());
    return check(file);
  } catch (const Unsound& unsound) {
    return unsound.check;
  }
}

}  // namespace stage
