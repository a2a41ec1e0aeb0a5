#include "core/formats/torch_file.h"

#include <algorithm>
#include <array>
#include <set>
#include <utility>

#include "core/formats/file_checks.h"
#include "core/formats/pickle_machine.h"
#include "core/formats/zip.h"

namespace stage {
namespace {

constexpr std::size_t kMaxCheckMemory = 256 << 20;  // Many files are checked at once.
constexpr std::size_t kMaxStorageKeyBytes = 255;

constexpr std::string_view kPickle = "data.pkl";
constexpr std::string_view kStorages = "data/";
constexpr auto kBookkeeping = std::to_array<std::string_view>(
    {"version", "byteorder", ".format_version", ".storage_alignment", ".data/version",
     ".data/serialization_id"});

// A member's name without the one folder that torch.save puts all members in.
std::string_view inner_name(const ZipMember& member) {
  const std::size_t slash = member.name.find('/');
  return slash == std::string::npos ? "" : std::string_view(member.name).substr(slash + 1);
}

ZipDirectory read_directory(const Prefetched& file) {
  const std::string_view head = file.part();
  require_content(head);
  if (begins_like_zip(head)) {
    ZipDirectory zip = read_zip(file);
    require_sound(zip.check);
    return zip;
  }
  if (head.starts_with(std::string(4, '\0'))) {
    const ZipDirectory zip = read_zip(file);
    if (!zip.members.empty() && zip.members.front().header_offset == 0) {
      throw damaged_container("is a zip whose beginning has been lost");
    }
  }
  throw unknown_container(kUncheckedFormat);
}

const ZipMember& find_pickle(const ZipDirectory& zip) {
  const auto found = std::ranges::find(zip.members, kPickle, inner_name);
  if (found != zip.members.end()) return *found;
  const auto is_from_torch = [](const ZipMember& member) {
    return inner_name(member).starts_with(kStorages) ||
           std::ranges::count(kBookkeeping, inner_name(member)) > 0;
  };
  if (zip.members.empty() || !std::ranges::all_of(zip.members, is_from_torch)) {
    throw unknown_container("is a zip, but not one from torch.save");
  }
  throw damaged_container("lacks data.pkl: its save was interrupted");
}

Pickle read_pickle(const Bytes& file, const ZipMember& member, std::size_t max_memory) {
  if (!member.is_plain) return {unknown_container("has a compressed data.pkl").check};
  const std::optional<std::uint64_t> begin = find_zip_content(file, member);
  if (!begin) throw damaged_container("does not have data.pkl where its directory says");
  if (member.size == 0) throw damaged_container("has an empty data.pkl");
  Stream input(file, kCutPickle, *begin, *begin + member.size);
  return take_pickle(input, max_memory);
}

// An exception inside torch.save, as from a signal handler, closes the zip properly with only some
// of the storages in it.
void require_storages(const ZipDirectory& zip, const Pickle& pickle) {
  std::set<std::string_view> names;
  for (const ZipMember& member : zip.members) names.insert(inner_name(member));
  for (const PickleValue& id : pickle.persistent_ids) {
    // Each id is ("storage", its type, its key, its device, its length).
    const PickleValue key = id.item(2);
    if (key.kind() != PickleKind::kString || key.size() > kMaxStorageKeyBytes) continue;
    const std::string name = std::string(kStorages) + key.text().value_or("");
    if (!names.contains(name)) {
      throw damaged_container("lacks the tensor data " + quoted_name(name) +
                              ": its save was interrupted");
    }
  }
}

std::uint64_t storage_bytes(const ZipDirectory& zip) {
  std::uint64_t total = 0;
  for (const ZipMember& member : zip.members) {
    if (inner_name(member).starts_with(kStorages)) total = add_sizes(total, member.size);
  }
  return total;
}

// The arguments are (storage, offset, size, stride, requires_grad, hooks), then for version 3 the
// dtype, and then flags such as "conjugate" that change what the elements mean.
StoredTensor describe_tensor(const std::string& type, const PickleValue& args) {
  const bool names_dtype = type == "torch._utils._rebuild_tensor_v3";
  if ((!names_dtype && type != "torch._utils._rebuild_tensor_v2") ||
      args.item(names_dtype ? 7 : 6).size() > 0) {
    throw unknown_container("holds a tensor that is not a plain array: " + quoted_name(type));
  }
  const std::string dtype =
      (names_dtype ? args.item(6) : args.item(0).args().item(0).item(1)).class_name();
  const std::optional<Extents> shape = shape_in(args.item(2));
  const std::optional<Extents> strides = shape_in(args.item(3));
  const std::int64_t first = args.item(1).integer().value_or(-1);
  if (find_dtype(dtype) == nullptr)
    throw unknown_container("holds a tensor of the unsupported type " + quoted_name(dtype));
  if (!shape || !strides || shape->size() != strides->size() || first < 0) throw malformed_pickle();
  return {find_dtype(dtype), *shape, *strides, multiply_sizes(first, find_dtype(dtype)->bytes)};
}

}  // namespace

TorchArchive read_torch_archive(const Bytes& bytes) {
  return catch_unsound([&] {
    const Prefetched file(bytes, 0, kHeadBytes);
    if (begins_like_old_torch(file.part()))
      throw unknown_container("is in the format from before PyTorch 1.6");
    const ZipDirectory zip = read_directory(file);
    const Pickle pickle = read_pickle(file, find_pickle(zip), kMaxCheckMemory);
    require_sound(pickle.check);
    TorchArchive archive{pickle.check, pickle.root};
    for (const ZipMember& member : zip.members) {
      const std::string_view name = inner_name(member);
      if (name.starts_with(kStorages))
        archive.storages.emplace(name.substr(kStorages.size()), member);
      if (name == "byteorder" && read_zip_member(file, member, kHeadBytes) != "little")
        throw unknown_container("is not from a little-endian machine");
    }
    return archive;
  });
}

bool is_torch_tensor(const PickleValue& value) {
  const std::string type = value.class_name();
  return value.kind() == PickleKind::kObject && type.starts_with("torch.") &&
         (type.find("._rebuild_") != type.npos || type.ends_with("Tensor"));
}

std::optional<Extents> shape_in(const PickleValue& value) {
  const PickleValue sizes = value.class_name() == "torch.Size" ? value.args().item(0) : value;
  if (sizes.kind() != PickleKind::kTuple && sizes.kind() != PickleKind::kList) return std::nullopt;
  Extents shape;
  for (const PickleValue& size : sizes.items()) {
    const std::int64_t extent = size.integer().value_or(-1);
    if (extent < 0) return std::nullopt;
    shape.push_back(extent);
  }
  return shape;
}

LocatedTensor locate_tensor(const Bytes& bytes, const TorchArchive& archive, PickleValue tensor) {
  return catch_unsound([&] {
    if (tensor.class_name().starts_with("torch._utils._rebuild_parameter"))
      tensor = tensor.args().item(0);
    std::string type = tensor.class_name();
    PickleValue args = tensor.args();
    // A subclass, or a tensor with attributes, is wrapped as (function, class, arguments, state).
    if (type == "torch._tensor._rebuild_from_type_v2") {
      const std::string subclass = args.item(1).class_name();
      type = subclass == "torch.Tensor" ? args.item(0).class_name() : subclass;
      args = args.item(2);
    }
    StoredTensor stored = describe_tensor(type, args);
    // The storage is ("storage", its type, its key, its device, its length).
    const std::string key = args.item(0).args().item(0).item(2).text().value_or("");
    const auto storage = archive.storages.find(key);
    if (storage == archive.storages.end())
      throw damaged_container("lacks the tensor data " + quoted_name(key));
    if (!storage->second.is_plain) throw unknown_container("has compressed tensor data");
    const std::optional<std::uint64_t> begin = find_zip_content(bytes, storage->second);
    if (!begin) throw damaged_container("does not have a tensor where its directory says");
    if (std::ranges::count(stored.shape, 0) > 0) stored.offset = 0;
    std::uint64_t span = std::ranges::count(stored.shape, 0) > 0 ? 0 : 1;
    for (std::size_t i = 0; i < stored.shape.size() && span > 0; ++i)
      span = add_sizes(span, multiply_sizes(stored.shape[i] - 1, stored.strides[i]));
    if (add_sizes(stored.offset, multiply_sizes(span, stored.dtype->bytes)) > storage->second.size)
      throw damaged_container("has a tensor that is larger than its data " + quoted_name(key));
    stored.offset += *begin;
    return LocatedTensor{ContainerCheck{Soundness::kSound}, std::move(stored), *begin};
  });
}

ContainerCheck check_torch_file(const Bytes& bytes) {
  return catch_unsound([&] {
    const Prefetched file(bytes, 0, kHeadBytes);
    if (begins_like_old_torch(file.part())) return read_old_torch(file, kMaxCheckMemory).check;
    const bool is_tar = file.part().size() > 257 && file.part().substr(257).starts_with("ustar");
    if (is_tar && !begins_like_zip(file.part())) return check_torch_tar(file);
    const ZipDirectory zip = read_directory(file);
    const Pickle pickle = read_pickle(file, find_pickle(zip), kMaxCheckMemory);
    if (pickle.check.soundness == Soundness::kDamaged) return pickle.check;
    require_storages(zip, pickle);
    return ContainerCheck{Soundness::kSound, {}, storage_bytes(zip)};
  });
}

Pickle read_torch_pickle(const Bytes& bytes, std::size_t max_memory) {
  return catch_unsound([&] {
    const Prefetched file(bytes, 0, kHeadBytes);
    if (begins_like_old_torch(file.part())) return read_old_torch(file, max_memory);
    const ZipDirectory zip = read_directory(file);
    return read_pickle(file, find_pickle(zip), max_memory);
  });
}

}  // namespace stage
