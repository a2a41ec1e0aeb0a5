#include <algorithm>
#include <array>
#include <set>
#include <utility>

#include "core/formats/file_checks.h"
#include "core/formats/pickle_opcodes.h"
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

}  // namespace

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
