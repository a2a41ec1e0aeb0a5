#include <algorithm>
#include <array>
#include <charconv>
#include <map>

#include "core/formats/file_checks.h"
#include "core/formats/pickle_opcodes.h"

namespace stage {
namespace {

// The opcodes of the first pickle, after its protocol and its frame.
constexpr std::string_view kOldTorchMagic = "\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19.";
constexpr std::size_t kFrameBytes = 9;
constexpr std::size_t kCountBytes = 8;  // The count of elements before each storage.

constexpr std::size_t kTarBlockBytes = 512;
constexpr std::size_t kTorchTarHeaders = 8;  // Four members, each after a header of attributes.

constexpr auto kElementBytes =
    std::to_array<std::pair<std::string_view, std::uint64_t>>({{"Untyped", 1},
                                                               {"Byte", 1},
                                                               {"Char", 1},
                                                               {"Bool", 1},
                                                               {"QInt8", 1},
                                                               {"QUInt8", 1},
                                                               {"Short", 2},
                                                               {"Half", 2},
                                                               {"BFloat16", 2},
                                                               {"Int", 4},
                                                               {"Float", 4},
                                                               {"QInt32", 4},
                                                               {"Long", 8},
                                                               {"Double", 8},
                                                               {"ComplexFloat", 8},
                                                               {"ComplexDouble", 16}});

Unsound unfamiliar_storage() { return unknown_container("has a storage that cannot be checked"); }

// `id` is ("storage", its type, its key, its device, its length, its view).
std::uint64_t bytes_of_storage(const PickleValue& id) {
  const std::string type = id.item(1).class_name();
  const auto known = std::ranges::find_if(kElementBytes, [&](const auto& one) {
    return type.ends_with("." + std::string(one.first) + "Storage");
  });
  const std::int64_t elements = id.item(4).integer().value_or(-1);
  if (known == kElementBytes.end() || elements < 0) throw unfamiliar_storage();
  return multiply_sizes(elements, known->second);
}

}  // namespace

bool begins_like_old_torch(std::string_view head) {
  if (!head.starts_with('\x80') || (head.size() > 1 && (head[1] < 2 || head[1] > 5))) return false;
  const std::string_view rest = head.substr(std::min<std::size_t>(2, head.size()));
  return begins_like(rest, kOldTorchMagic) ||
         (rest.size() > kFrameBytes && rest.substr(kFrameBytes).starts_with(kOldTorchMagic));
}

Pickle read_old_torch(const Bytes& bytes, std::size_t max_memory) {
  Stream input(bytes, kCutPickle);
  const auto next = [&] {
    Pickle pickle = take_pickle(input, max_memory);
    require_sound(pickle.check);
    return pickle;
  };
  return catch_unsound([&] {
    for (int i = 0; i < 3; ++i) next();  // The magic number, a version, and facts of the machine.
    Pickle saved = next();
    std::map<std::optional<std::string>, PickleValue> storages;
    for (const PickleValue& id : saved.persistent_ids) {
      if (id.item(0).text() == "storage") storages.emplace(id.item(2).text(), id);
    }
    const std::vector<PickleValue> keys = next().root.items();
    if (keys.size() != storages.size()) throw unfamiliar_storage();
    std::uint64_t total = 0;
    for (const PickleValue& key : keys)
      total = add_sizes(total, bytes_of_storage(storages[key.text()]));
    const std::uint64_t end = add_sizes(input.position() + keys.size() * kCountBytes, total);
    if (bytes.size() < end) throw wrong_length(bytes.size(), end);
    if (bytes.size() > end) throw unknown_container("has extra bytes after its last storage");
    saved.check.tensor_bytes = total;
    return saved;
  });
}

ContainerCheck check_torch_tar(const Bytes& bytes) {
  return check_with([&] {
    Stream input(bytes, "is a tar that is cut short");
    bool has_storages = false;
    for (std::size_t i = 0; i <= kTorchTarHeaders; ++i) {
      const std::string_view header = input.take(kTarBlockBytes);
      const std::string_view name = header.substr(0, header.find('\0'));
      if (name.empty() && has_storages) return;
      if (name.empty()) throw damaged_container("lacks its storages: its save was interrupted");
      has_storages = has_storages || name == "storages";
      const bool is_from_torch = name == "storages" || name == "tensors" || name == "pickle" ||
                                 name == "sys_info" || name == "././@PaxHeader";
      std::uint64_t size = 0;
      if (!is_from_torch || std::from_chars(&header[124], &header[136], size, 8).ec != std::errc())
        break;
      input.skip((size + kTarBlockBytes - 1) / kTarBlockBytes * kTarBlockBytes);
    }
    throw unknown_container("is a tar, but not one from torch.save");
  });
}

}  // namespace stage
