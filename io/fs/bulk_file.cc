#include "io/fs/bulk_file.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <utility>

#include "io/base/error.h"

namespace stage {
namespace {

constexpr std::size_t kHoleBytes = std::size_t{64} << 10;  // A multiple of every page size.

bool is_refusal(const Error& error) { return error.code() == EINVAL || error.code() == EOPNOTSUPP; }

template <typename Open>
std::optional<File> unless_refused(const Open& open) {
  try {
    return open();
  } catch (const Error& error) {
    if (!is_refusal(error)) throw;
    return std::nullopt;
  }
}

bool is_all_zeros(std::span<const std::byte> bytes) {
  return bytes[0] == std::byte{0} &&
         std::memcmp(bytes.data(), bytes.data() + 1, bytes.size() - 1) == 0;
}

}  // namespace

std::size_t page_bytes() { return static_cast<std::size_t>(::getpagesize()); }

BulkFile BulkFile::to_read(const Folder& parent, const std::string& name, Links links,
                           std::uint64_t size) {
  BulkFile bulk(parent.open_to_read(name, links));
  if (!is_large(size)) return bulk;
  bulk.direct_ = unless_refused([&] { return parent.open_to_read(name, links, Caching::kDirect); });
  // The name may have been given to another file between the two opens.
  if (bulk.direct_ && bulk.direct_->status().stamp.inode != bulk.buffered_.status().stamp.inode) {
    bulk.direct_.reset();
  }
  return bulk;
}

BulkFile BulkFile::to_write(const Folder& parent, const std::string& name, File file,
                            std::uint64_t size) {
  BulkFile bulk(std::move(file));
  if (is_large(size)) {
    bulk.direct_ = unless_refused([&] { return parent.open_to_write(name, Caching::kDirect); });
  }
  return bulk;
}

template <typename Transfer>
std::size_t BulkFile::directly(std::size_t size, const Transfer& transfer) {
  if (!direct_ || direct_refused_) return 0;
  try {
    return transfer(*direct_, size - size % page_bytes());
  } catch (const Error& error) {
    if (!is_refusal(error)) throw;
    direct_refused_ = true;  // The descriptor stays open: other pieces are using it.
    return 0;
  }
}

std::size_t BulkFile::read(std::uint64_t offset, std::span<std::byte> buffer) {
  const std::size_t head = directly(buffer.size(), [&](const File& direct, std::size_t aligned) {
    return direct.read(offset, buffer.first(aligned));
  });
  return head + buffered_.read(offset + head, buffer.subspan(head));
}

std::size_t BulkFile::read_once(std::uint64_t offset,
                                std::span<const std::span<std::byte>> buffers) {
  return directly(
      0, [&](const File& direct, std::size_t) { return direct.read_once(offset, buffers); });
}

void BulkFile::write(std::uint64_t offset, std::span<const std::byte> bytes) {
  const std::size_t head = directly(bytes.size(), [&](const File& direct, std::size_t aligned) {
    direct.write(offset, bytes.first(aligned));
    return aligned;
  });
  buffered_.write(offset + head, bytes.subspan(head));
}

void BulkFile::write_keeping_holes(std::uint64_t offset, std::span<const std::byte> bytes) {
  std::size_t data_start = 0;
  for (std::size_t at = 0; at < bytes.size(); at += kHoleBytes) {
    const std::size_t size = std::min(kHoleBytes, bytes.size() - at);
    if (!is_all_zeros(bytes.subspan(at, size))) continue;
    write(offset + data_start, bytes.subspan(data_start, at - data_start));
    data_start = at + size;
  }
  write(offset + data_start, bytes.subspan(data_start));
}

void BulkFile::close() {
  if (direct_) direct_->close();
  buffered_.close();
}

}  // namespace stage
