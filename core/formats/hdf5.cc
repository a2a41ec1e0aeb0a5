#include "core/formats/file_checks.h"
#include "core/formats/reading.h"

namespace stage {
namespace {

constexpr std::uint64_t kLeastUserBlock = 512;
constexpr std::size_t kSuperblockBytes = 64;  // Enough for the fields that are read.
constexpr std::uint64_t kOpenForWriting = 1;

struct Superblock {
  std::uint64_t version = 0;
  std::uint64_t flags = 0;
  std::uint64_t base = 0;  // Where the superblock lay when it was written.
  std::uint64_t end = 0;   // The file's end, counted from where the file began at that time.
};

Superblock parse_superblock(std::string_view bytes) {
  Fields fields(bytes, "is cut short inside its superblock");
  fields.take(kHdf5Magic.size());
  const std::uint64_t version = fields.number(1);
  if (version > 3) {
    throw unknown_container("has the unknown superblock version " + std::to_string(version));
  }
  Superblock superblock{version};
  if (version < 2) fields.take(4);  // The versions of other structures.
  const std::uint64_t address_bytes = fields.number(1);
  if (address_bytes != 2 && address_bytes != 4 && address_bytes != 8) {
    throw unknown_container("has addresses of a width that cannot be checked");
  }
  fields.take(version < 2 ? 6 : 1);  // The width of lengths, and the sizes of B-trees.
  superblock.flags = fields.number(version < 2 ? 4 : 1);
  if (version == 1) fields.take(4);
  superblock.base = fields.number(address_bytes);
  fields.take(address_bytes);
  superblock.end = fields.number(address_bytes);
  return superblock;
}

void check_end(const Superblock& superblock, std::uint64_t offset, std::uint64_t size) {
  if (superblock.version == 3 && (superblock.flags & kOpenForWriting) != 0) {
    throw damaged_container("is still being written, or its writer never closed it");
  }
  if (superblock.end <= superblock.base) throw damaged_container("has a malformed superblock");
  const std::uint64_t end = add_sizes(offset, superblock.end - superblock.base);
  if (size < end) throw wrong_length(size, end);
  // The superblock is brought up to date, and the file cut to match, when it is closed.
  if (size > end) {
    throw damaged_container("goes on past its recorded end, so its writer has not closed it");
  }
  // Before version 3 this flag proves no damage: the HDF5 library opens such a file, and its old
  // releases left flags set in files that they had closed.
  if (superblock.flags == kOpenForWriting) {
    throw unknown_container("is marked as open for writing, so its writer may have been killed");
  }
}

}  // namespace

ContainerCheck check_hdf5(const Bytes& bytes) {
  return check_with([&] {
    const Prefetched file(bytes, 0, kHeadBytes);
    // A user block, whose length is a power of two, may come before the superblock.
    for (std::uint64_t offset = 0; offset < file.size();
         offset = offset == 0 ? kLeastUserBlock : multiply_sizes(offset, 2)) {
      const std::string part = file.read(offset, kSuperblockBytes);
      if (begins_like(part, kHdf5Magic)) {
        return check_end(parse_superblock(part), offset, file.size());
      }
    }
    throw damaged_container("has no HDF5 superblock");
  });
}

}  // namespace stage
