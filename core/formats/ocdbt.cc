#include "core/formats/ocdbt.h"

#include <zstd.h>

#include <algorithm>
#include <array>
#include <vector>

#include "core/formats/reading.h"

// Each table in a manifest or a node is stored as columns.
namespace stage {
namespace {

constexpr std::size_t kMaxBlockBytes = 128 << 20;  // For one node, both stored and decoded.
constexpr std::size_t kMaxTreeBytes = 1 << 30;     // For all nodes and paths together.
constexpr std::size_t kMaxRows = 4 << 20;
constexpr std::size_t kMaxNodes = 64 << 10;
constexpr std::uint64_t kMaxHeight = 16;

constexpr std::string_view kManifestMagic = "\x0c\xdb\x3a\x2a";
constexpr std::string_view kNodeMagic = "\x0c\xdb\x20\xde";
constexpr std::size_t kChecksumBytes = 4;
constexpr std::size_t kUuidBytes = 16;
constexpr std::uint64_t kZstd = 1;
constexpr std::uint64_t kIndirectValue = 1;
constexpr std::uint64_t kNoRoot = ~std::uint64_t{0};
constexpr const char* kMalformedTree = "has a malformed tree";

using Column = std::vector<std::uint64_t>;

struct DataFile {
  std::string base;  // The prefix of the paths in this file's own nodes.
  std::string path;
};

std::string decompress(std::string_view frame) {
  const std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> decoder(ZSTD_createDCtx(),
                                                                     ZSTD_freeDCtx);
  if (!decoder) throw std::bad_alloc();
  ZSTD_inBuffer input{frame.data(), frame.size(), 0};
  std::string text;
  std::array<char, 16 << 10> buffer{};
  for (std::size_t to_come = 1; to_come != 0;) {
    ZSTD_outBuffer output{buffer.data(), buffer.size(), 0};
    to_come = ZSTD_decompressStream(decoder.get(), &output, &input);
    const bool is_cut = to_come != 0 && input.pos == input.size && output.pos < output.size;
    if (ZSTD_isError(to_come) != 0 || is_cut) throw damaged_container(kMalformedTree);
    text.append(buffer.data(), output.pos);
    if (text.size() > kMaxBlockBytes) throw past_bound("bytes in a node", kMaxBlockBytes);
  }
  return text;
}

// Checks a manifest or a node, and returns the decoded bytes between its header and its checksum.
std::string body_of(std::string_view block, std::string_view magic) {
  Fields fields(block, kMalformedTree);
  if (fields.take(magic.size()) != magic || fields.number(8) != block.size()) {
    throw damaged_container(kMalformedTree);
  }
  if (fields.varint() != 0) throw unknown_container("is of a later version of OCDBT");
  const std::uint64_t compression = fields.varint();
  const std::string_view body =
      fields.take(fields.left() - std::min(fields.left(), kChecksumBytes));
  if (fields.number(kChecksumBytes) != crc32c_of(block.substr(0, block.size() - kChecksumBytes)))
    throw damaged_container("fails its checksum");
  if (compression > kZstd) throw unknown_container("is compressed in an unknown way");
  return compression == kZstd ? decompress(body) : std::string(body);
}

Column read_column(Fields& fields, std::uint64_t rows) {
  if (rows > fields.left()) throw damaged_container(kMalformedTree);
  if (rows > kMaxRows) throw past_bound("entries in a node", kMaxRows);
  Column column(rows);
  for (std::uint64_t& value : column) value = fields.varint();
  return column;
}

const DataFile& file_at(const std::vector<DataFile>& files, std::uint64_t index) {
  if (index >= files.size()) throw damaged_container(kMalformedTree);
  if (!stays_in_folder(files[index].path))
    throw unknown_container("names a file outside its folder");
  return files[index];
}

// Walks the tree of the newest version, and notes in `tree` how long each data file must be.
class TreeReader {
 public:
  TreeReader(const OpenOcdbtFile& open, OcdbtTree& tree) : open_(open), tree_(tree) {}

  void read_manifest() {
    const std::unique_ptr<Bytes> bytes = open(kOcdbtManifest);
    require_sound(check_ocdbt_manifest(*bytes));
    const std::string body = body_of(read_whole(*bytes, kMaxBlockBytes), kManifestMagic);
    Fields fields(body, kMalformedTree);
    fields.take(kUuidBytes);
    if (fields.varint() != 0) throw unknown_container("keeps its versions in other files");
    read_column(fields, 2);                        // The limits on values and nodes.
    fields.take(1);                                // The arity of the tree of versions.
    if (fields.varint() == kZstd) fields.take(4);  // The level of compression.
    const std::vector<DataFile> files = read_files(fields, "");
    const std::uint64_t versions = fields.varint();
    read_column(fields, versions);  // The versions' numbers.
    fields.take(versions);          // The heights of their trees.
    const Column ids = read_column(fields, versions);
    const Column offsets = read_column(fields, versions);
    const Column lengths = read_column(fields, versions);
    if (versions == 0 || lengths.back() == kNoRoot) return;
    read_node(file_at(files, ids.back()), offsets.back(), lengths.back(), kMaxHeight);
  }

 private:
  std::unique_ptr<Bytes> open(const std::string& path) {
    tree_.file = path;
    std::unique_ptr<Bytes> bytes = open_(path);
    if (!bytes) throw damaged_container("is missing");
    return bytes;
  }

  void spend(std::size_t bytes) {
    bytes_ += bytes;
    if (bytes_ > kMaxTreeBytes) throw past_bound("bytes in its tree", kMaxTreeBytes);
  }

  // Reads a table of data files. Each path omits the prefix that it shares with the one before.
  std::vector<DataFile> read_files(Fields& fields, const std::string& base) {
    const std::uint64_t count = fields.varint();
    if (count == 0) return {};
    const Column prefixes = read_column(fields, count - 1);
    const Column suffixes = read_column(fields, count);
    const Column bases = read_column(fields, count);
    std::vector<DataFile> files;
    std::string path;
    for (std::size_t i = 0; i < count; ++i) {
      path = path.substr(0, i == 0 ? 0 : prefixes[i - 1]).append(fields.take(suffixes[i]));
      spend(sizeof(DataFile) + 2 * (base.size() + path.size()));
      files.push_back({base + path.substr(0, bases[i]), base + path});
    }
    return files;
  }

  std::string read_block(const std::string& path, std::uint64_t offset, std::uint64_t length) {
    const std::unique_ptr<Bytes> bytes = open(path);
    const std::uint64_t end = add_sizes(offset, length);
    if (bytes->size() < end) throw wrong_length(bytes->size(), end);
    if (++nodes_ > kMaxNodes) throw past_bound("nodes", kMaxNodes);
    if (length > kMaxBlockBytes) throw past_bound("bytes in a node", kMaxBlockBytes);
    std::string body = body_of(read_exactly(*bytes, offset, length), kNodeMagic);
    spend(length + body.size());
    return body;
  }

  void read_node(const DataFile& file, std::uint64_t offset, std::uint64_t length,
                 std::uint64_t max_height) {
    const std::string body = read_block(file.path, offset, length);
    Fields fields(body, kMalformedTree);
    const std::uint64_t height = fields.number(1);
    if (height > max_height) throw past_bound("levels", kMaxHeight);
    const std::vector<DataFile> files = read_files(fields, file.base);
    const std::uint64_t count = fields.varint();
    if (count == 0) throw damaged_container(kMalformedTree);
    read_column(fields, count - 1);  // The prefix that each key shares with the key before it.
    const Column key_lengths = read_column(fields, count);
    if (height > 0) read_column(fields, count);  // The prefix that its whole subtree shares.
    for (const std::uint64_t key_length : key_lengths) fields.take(key_length);
    if (height == 0) return read_values(fields, count, files);

    const Column ids = read_column(fields, count);
    const Column offsets = read_column(fields, count);
    const Column lengths = read_column(fields, count);
    for (std::size_t i = 0; i < count; ++i) {
      tree_.file = file.path;
      read_node(file_at(files, ids[i]), offsets[i], lengths[i], height - 1);
    }
  }

  void read_values(Fields& fields, std::uint64_t count, const std::vector<DataFile>& files) {
    const Column lengths = read_column(fields, count);
    const Column kinds = read_column(fields, count);
    const Column ids = read_column(fields, std::ranges::count(kinds, kIndirectValue));
    const Column offsets = read_column(fields, ids.size());
    for (std::size_t i = 0, indirect = 0; i < count; ++i) {
      if (kinds[i] != kIndirectValue) continue;
      std::uint64_t& least = tree_.lengths[file_at(files, ids[indirect]).path];
      least = std::max(least, add_sizes(offsets[indirect], lengths[i]));
      ++indirect;
    }
  }

  const OpenOcdbtFile& open_;
  OcdbtTree& tree_;
  std::size_t nodes_ = 0;
  std::size_t bytes_ = 0;
};

}  // namespace

ContainerCheck check_ocdbt_manifest(const Bytes& bytes) {
  return check_with([&] {
    const Prefetched head(bytes, 0, kHeadBytes);
    if (!begins_like(head.part(), kManifestMagic))
      throw unknown_container("is not an OCDBT manifest");
    Fields fields(head.part(), "is cut short inside its header");
    fields.take(kManifestMagic.size());
    const std::uint64_t length = fields.number(8);
    if (length != bytes.size()) throw wrong_length(bytes.size(), length);
  });
}

OcdbtTree read_ocdbt_tree(const OpenOcdbtFile& open) {
  OcdbtTree tree;
  tree.check = check_with([&] { TreeReader(open, tree).read_manifest(); });
  return tree;
}

}  // namespace stage
