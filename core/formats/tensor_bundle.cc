#include "core/formats/tensor_bundle.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <functional>
#include <utility>

#include "core/formats/reading.h"

// The index is a sorted table in LevelDB's format. The value of the empty key is a
// BundleHeaderProto, and each other value is the BundleEntryProto of a tensor.
namespace stage {
namespace {

constexpr std::size_t kMaxIndexBytes = 128 << 20;
constexpr std::size_t kMaxKeyBytes = 128 << 20;  // For all keys, with their shared prefixes.
constexpr std::size_t kMaxKeys = 2 << 20;
constexpr std::size_t kMaxShards = 1 << 20;

constexpr std::size_t kFooterBytes = 48;
constexpr std::string_view kMagic = "\x57\xfb\x80\x8b\x24\x75\x47\xdb";
constexpr std::size_t kTrailerBytes = 5;  // After each block: its compression and its checksum.
constexpr const char* kMalformedTable = "has a malformed table";

// The numbers of fields, in the header and in an entry.
constexpr std::size_t kShardCountField = 1;
constexpr std::size_t kShardField = 3;
constexpr std::size_t kOffsetField = 4;
constexpr std::size_t kSizeField = 5;

using Visit = std::function<void(const std::string& key, std::string_view value)>;

std::uint32_t masked_crc32c(std::string_view bytes) {
  return std::rotr(crc32c_of(bytes), 15) + 0xa282ead8U;
}

// Visits the keys and values of a LevelDB table in order, and verifies each block's checksum.
class Table {
 public:
  explicit Table(std::string_view file) : file_(file) {}

  void for_each(const Visit& visit) {
    Fields footer(file_.substr(file_.size() - kFooterBytes), kMalformedTable);
    footer.varint();  // The offset and size of a block that TensorFlow leaves empty.
    footer.varint();
    for_each_in(block_at(footer), [&](const std::string& /*key*/, std::string_view handle) {
      Fields fields(handle, kMalformedTable);
      for_each_in(block_at(fields), visit);
    });
  }

 private:
  std::string_view block_at(Fields& handle) {
    Fields fields(file_, kMalformedTable);
    fields.take(handle.varint());
    const std::string_view block = fields.take(add_sizes(handle.varint(), 1));
    block_bytes_ += block.size() - 1 + kTrailerBytes;
    if (block_bytes_ > file_.size()) throw damaged_container(kMalformedTable);  // Blocks overlap.
    if (fields.number(4) != masked_crc32c(block)) throw damaged_container("fails its checksum");
    if (block.back() != '\0') throw unknown_container("is compressed, so it cannot be checked");
    return block.substr(0, block.size() - 1);
  }

  void for_each_in(std::string_view block, const Visit& visit) {
    // A block ends with a list of restart points, and their count.
    if (block.size() < 4) throw damaged_container(kMalformedTable);
    const std::uint64_t list_bytes = 4 * (little_endian(block.substr(block.size() - 4)) + 1);
    if (list_bytes > block.size()) throw damaged_container(kMalformedTable);
    Fields fields(block.substr(0, block.size() - list_bytes), kMalformedTable);
    for (std::string key; fields.left() > 0;) {
      const std::uint64_t shared = fields.varint();
      const std::uint64_t unshared = fields.varint();
      const std::uint64_t value_bytes = fields.varint();
      if (shared > key.size()) throw damaged_container(kMalformedTable);
      key.resize(shared);
      key += fields.take(unshared);
      key_bytes_ += key.size();
      if (key_bytes_ > kMaxKeyBytes) throw past_bound("bytes of keys", kMaxKeyBytes);
      if (++keys_ > kMaxKeys) throw past_bound("keys", kMaxKeys);
      visit(key, fields.take(value_bytes));
    }
  }

  std::string_view file_;
  std::size_t block_bytes_ = 0;
  std::size_t key_bytes_ = 0;
  std::size_t keys_ = 0;
};

// The integers among the first fields of a protocol buffer, by field number. An absent one is 0.
std::array<std::uint64_t, kSizeField + 1> integers_of(std::string_view message) {
  enum WireType : std::uint8_t { kVarint = 0, kFixed64 = 1, kCounted = 2, kFixed32 = 5 };
  std::array<std::uint64_t, kSizeField + 1> integers{};
  for (Fields fields(message, kMalformedTable); fields.left() > 0;) {
    const std::uint64_t tag = fields.varint();
    const std::uint64_t type = tag % 8;
    if (type == kVarint) {
      const std::uint64_t value = fields.varint();
      if (tag / 8 < integers.size()) integers[tag / 8] = value;
    } else if (type == kCounted) {
      fields.take(fields.varint());
    } else if (type == kFixed64 || type == kFixed32) {
      fields.take(type == kFixed64 ? 8 : 4);
    } else {
      throw damaged_container(kMalformedTable);
    }
  }
  return integers;
}

// Only the end has a magic number, but every index begins with the empty key and the shard count.
void require_footer(const Prefetched& file) {
  const std::string_view head = file.part();
  require_content(head);
  if (file.size() >= kFooterBytes &&
      read_exactly(file, file.size() - kMagic.size(), kMagic.size()) == kMagic) {
    return;
  }
  if (begins_like(head, std::string(2, '\0')) && (head.size() < 4 || head[3] == '\x08')) {
    throw damaged_container("lacks its footer: it is cut short or still being written");
  }
  throw unknown_container("is not the index of a TensorFlow checkpoint");
}

BundleIndex read_table(std::string_view content) {
  BundleIndex index{ContainerCheck{Soundness::kSound, {}, 0}};
  Table(content).for_each([&](const std::string& key, std::string_view value) {
    if (index.shard_sizes.empty()) {
      if (!key.empty()) throw unknown_container("is not the index of a TensorFlow checkpoint");
      const std::uint64_t shards = integers_of(value)[kShardCountField];
      if (shards == 0) throw damaged_container("names no data shard");
      if (shards > kMaxShards) throw past_bound("shards", kMaxShards);
      index.shard_sizes.resize(shards);
      return;
    }
    const auto entry = integers_of(value);
    if (entry[kShardField] >= index.shard_sizes.size()) {
      throw damaged_container("puts " + quoted_name(key) + " in a shard that it does not have");
    }
    std::uint64_t& least = index.shard_sizes[entry[kShardField]];
    least = std::max(least, add_sizes(entry[kOffsetField], entry[kSizeField]));
    index.check.tensor_bytes = add_sizes(*index.check.tensor_bytes, entry[kSizeField]);
    index.keys.push_back(key);
  });
  if (index.shard_sizes.empty()) throw damaged_container("names no data shard");
  return index;
}

}  // namespace

BundleIndex read_bundle_index(const Bytes& bytes) {
  return catch_unsound([&] {
    const Prefetched file(bytes, 0, kHeadBytes);
    require_footer(file);
    return read_table(read_whole(file, kMaxIndexBytes));
  });
}

std::string bundle_shard_suffix(std::size_t shard, std::size_t shards) {
  return fmt::format(".data-{:05}-of-{:05}", shard, shards);
}

}  // namespace stage
