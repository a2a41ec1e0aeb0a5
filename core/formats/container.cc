#include "core/formats/container.h"
#include "core/formats/file_checks.h"

#include <algorithm>
#include <array>
#include <span>
#include <utility>

#include "core/formats/dcp.h"
#include "core/formats/ocdbt.h"
#include "core/formats/reading.h"
#include "core/formats/safetensors.h"
#include "core/formats/tensor_bundle.h"
#include "core/formats/zip.h"
#include "io/base/path.h"
#include "policies/name_words.h"

namespace stage {
namespace {

using FormatCheck = ContainerCheck (*)(const Prefetched& file);

ZipDirectory read_promised_zip(const Prefetched& file) {
  if (!begins_like_zip(file.part()))
    return {damaged_container("does not begin as a zip does").check};
  return read_zip(file);
}

ContainerCheck check_keras(const Prefetched& file) {
  // Before Keras 3, this name could be given to an HDF5 file.
  if (begins_like(file.part(), kHdf5Magic)) return check_hdf5(file);
  const ZipDirectory zip = read_promised_zip(file);
  if (zip.check.soundness != Soundness::kSound) return zip.check;
  const auto has = [&](const char* name) {
    const auto member = std::ranges::find(zip.members, name, &ZipMember::name);
    return member != zip.members.end() && member->size > 0;
  };
  for (const char* name : {"metadata.json", "config.json"}) {
    if (!has(name)) throw damaged_container(std::string("lacks ") + name);
  }
  if (!has("model.weights.h5") && !has("model.weights.npz")) {
    throw damaged_container("lacks model.weights.h5");
  }
  return zip.check;
}

// Chooses the check by the file's first bytes, for extensions that many formats use.
ContainerCheck check_by_content(const Prefetched& file) {
  if (file.part().starts_with(kGgufMagic)) return check_gguf(file);
  if (file.part().starts_with(kHdf5Magic)) return check_hdf5(file);
  if (is_surely_pickle(file.part())) return check_plain_pickle(file);
  return check_torch_file(file);
}

// Checks a file whose extension is not used for raw numbers, so that one byte shows a pickle.
ContainerCheck check_pickled(const Prefetched& file) {
  const bool is_plain = file.part().starts_with('\x80') && !begins_like_old_torch(file.part());
  return is_plain ? check_plain_pickle(file) : check_by_content(file);
}

// For a format without a reader. check_container() still finds an empty file or a web page.
ContainerCheck check_nothing(const Prefetched& /*file*/) {
  return {Soundness::kUnknown, kUncheckedFormat};
}

// BasicSR uses this extension for torch files. Others use it for anything, even empty files.
constexpr std::string_view kAnyState = ".state";

struct Format {
  std::string_view suffix;
  FormatCheck check;
};

constexpr auto kFormats = std::to_array<Format>({
    {".safetensors", [](const Prefetched& file) { return read_safetensors(file).check; }},
    {".gguf", [](const Prefetched& file) { return check_gguf(file); }},
    {".h5", [](const Prefetched& file) { return check_hdf5(file); }},
    {".hdf5", [](const Prefetched& file) { return check_hdf5(file); }},
    {".keras", check_keras},
    {".npz", [](const Prefetched& file) { return read_promised_zip(file).check; }},
    {".index", [](const Prefetched& file) { return read_bundle_index(file).check; }},
    {".ocdbt", [](const Prefetched& file) { return check_ocdbt_manifest(file); }},
    {".npy", [](const Prefetched& file) { return check_npy(file); }},
    {".zip", [](const Prefetched& file) { return check_any_zip(file); }},
    {".bin", check_by_content},
    {kAnyState, check_by_content},
    {".pt", check_pickled},
    {".pth", check_pickled},
    {".pt.tar", check_pickled},
    {".pth.tar", check_pickled},
    {".ckpt", check_pickled},
    {".pkl", check_pickled},
    {".pickle", check_pickled},
    {".pdparams", check_pickled},
    {".pdopt", check_pickled},
    {".onnx", check_onnx},
    {".msgpack", check_nothing},
    {".tflite", check_nothing},
    {".nemo", check_nothing},
});

// These stand apart from kFormats, since such a file is no sign of a model or a checkpoint.
constexpr auto kDataFormats = std::to_array<Format>({
    {".parquet", check_parquet},
    {".arrow", check_arrow},
    {".arrows", check_arrow},
    {".feather", check_arrow},
    {".tar", check_tar},
    {"/state.json", check_dataset_state},
    {"/dataset_dict.json", check_dataset_dict},
});
constexpr std::string_view kTokenIndex = ".idx";

// DCP writes ".metadata", or "__RANK.metadata" if each rank writes its own.
bool is_dcp_metadata(std::string_view name) {
  constexpr std::string_view kName = ".metadata";
  return name == kName || (name.starts_with("__") && name.ends_with(kName) &&
                           name.find_first_not_of("0123456789", 2) == name.size() - kName.size());
}

bool is_mac_side_file(const std::string& name) { return name_of(name).starts_with("._"); }

FormatCheck check_by_suffix(std::span<const Format> formats, const std::string& name) {
  const auto format =
      std::ranges::find_if(formats, [&](const Format& one) { return name.ends_with(one.suffix); });
  return format == formats.end() ? nullptr : format->check;
}

FormatCheck check_for(const std::string& name) {
  if (is_mac_side_file(name)) return nullptr;
  if (is_dcp_metadata(name_of(name)))
    return [](const Prefetched& file) { return read_dcp_metadata(file).check; };
  if (is_shard_index(name))
    return [](const Prefetched& file) { return read_shard_index(file).check; };
  return check_by_suffix(kFormats, name);
}

// Whether the name promises data. Under any other name, an empty file may be a mere marker, and a
// Git LFS pointer a fixture that nobody needs.
bool is_named_like_shard(const std::string& name) {
  return !name.ends_with(kTokenIndex) && !name.ends_with(".json") &&
         (name.find_first_of("0123456789") != name.npos ||
          has_word(name, {"data", "dataset", "shard", "train", "validation", "test"}));
}

ContainerCheck check_data_file(const std::string& name, const Prefetched& file) {
  if (file.size() == 0) return check_nothing(file);
  if (!name.ends_with(kTokenIndex)) return check_by_suffix(kDataFormats, "/" + name)(file);
  return check_megatron_index(file, name.substr(0, name.size() - kTokenIndex.size()) + ".bin");
}

}  // namespace

bool is_shard_index(const std::string& name) {
  if (!name.ends_with(".json") || is_mac_side_file(name)) return false;
  std::string_view rest = name;
  const auto take_last = [&] {
    const std::size_t dot = rest.find_last_of("./");
    if (dot == std::string_view::npos || rest[dot] == '/') return std::string_view();
    return std::exchange(rest, rest.substr(0, dot)).substr(dot + 1);
  };
  const auto is_weights = [](std::string_view part) {
    return part == "safetensors" || part == "bin";
  };
  take_last();
  const std::string_view last = take_last();
  const std::string_view before = take_last();
  // The variant follows "index", or in early releases of Diffusers comes before it.
  return (last == "index" && is_weights(before)) ||
         ((last == "index" || before == "index") && is_weights(take_last()));
}

bool may_be_container(const std::string& name) { return check_for(name) != nullptr; }

bool may_be_data_file(const std::string& path) {
  const std::string rooted = "/" + path;
  return (path.ends_with(kTokenIndex) || check_by_suffix(kDataFormats, rooted) != nullptr) &&
         rooted.find("/.") == rooted.npos && rooted.find("/_") == rooted.npos;
}

ContainerCheck check_container(const std::string& name, const Bytes& bytes) {
  const FormatCheck check = check_for(name);
  if (check == nullptr && !may_be_data_file(name)) return {Soundness::kUnknown, kUncheckedFormat};
  return catch_unsound([&] {
    const Prefetched file(bytes, 0, kHeadBytes);
    const auto read = [&] {
      if (check == nullptr) return check_data_file(name_of(name), file);
      return file.size() == 0 ? check_nothing(file) : check(file);
    };
    if (check == nullptr ? !is_named_like_shard(name_of(name)) : name.ends_with(kAnyState))
      return read();
    require_content(file.part());
    ContainerCheck result = read();
    // The reader comes first, as an HDF5 file may begin with any text of its user's.
    if (result.soundness != Soundness::kSound && is_error_page(file.part(), file.size())) {
      throw damaged_container("is a web page or an error message: its download failed");
    }
    return result;
  });
}

}  // namespace stage
