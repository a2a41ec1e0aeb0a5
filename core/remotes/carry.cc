#include "core/remotes/carry.h"

#include <algorithm>

#include "core/base/escape.h"
#include "io/base/error.h"

namespace stage {

std::uint64_t total_size(const std::vector<const Entry*>& files) {
  std::uint64_t bytes = 0;
  for (const Entry* file : files) bytes += file->size();
  return bytes;
}

std::uint64_t bytes_lacking(const Transport& transport, const FileBatch& batch,
                            const Contents& present) {
  std::uint64_t bytes = 0;
  for (const Entry* file : batch.files) {
    const Entry* part = present.find(file->path);
    const std::uint64_t has = part != nullptr ? part->size() : 0;
    const bool counts = transport.is_file_system() ? has <= file->size() : has == file->size();
    bytes += file->size() - (counts ? has : 0);
  }
  return bytes;
}

std::uint64_t copy_resuming(Transport& transport, const FileBatch& batch, const Contents& present,
                            const CopyBatch& copy, const Meter& meter) {
  if (batch.files.empty()) return 0;
  std::uint64_t bytes = bytes_lacking(transport, batch, present);
  const bool is_fresh = std::ranges::none_of(
      batch.files, [&](const Entry* file) { return present.find(file->path) != nullptr; });
  if (copy(batch, Existing::kContinued, meter) && is_fresh) return bytes;

  std::vector<std::string> paths = transport.differing(batch, false);
  if (paths.empty()) return bytes;
  std::ranges::sort(paths);
  FileBatch again = batch;
  std::erase_if(again.files,
                [&](const Entry* file) { return !std::ranges::binary_search(paths, file->path); });
  bytes += total_size(again.files);
  copy(again, Existing::kReplaced, meter);
  paths = transport.differing(again, false);
  if (!paths.empty()) throw bad_copy(transport.describe(batch.there), "changed: " + some_of(paths));
  return bytes;
}

Error bad_copy(const std::string& location, const std::string& what) {
  return {Failure::kDamaged,
          "after the copy, the files at " + location + " differ from those here (" + what + ")",
          "run the command again; if it keeps failing, tell the site's support"};
}

}  // namespace stage
