#include "core/remotes/carry.h"

#include <algorithm>

#include "core/base/escape.h"
#include "io/base/error.h"

namespace stage {

std::uint64_t bytes_lacking(const Transport& transport, const Load& load, const Contents& present) {
  std::uint64_t bytes = 0;
  for (const Entry* file : load.files) {
    const Entry* part = present.find(file->path);
    const std::uint64_t has = part != nullptr ? part->size() : 0;
    const bool counts = transport.is_file_system() ? has <= file->size() : has == file->size();
    bytes += file->size() - (counts ? has : 0);
  }
  return bytes;
}

std::uint64_t carry(Transport& transport, const Load& load, const Contents& present,
                    const Move& move, const Meter& meter) {
  if (load.files.empty()) return 0;
  std::uint64_t bytes = bytes_lacking(transport, load, present);
  const bool is_fresh = std::ranges::none_of(
      load.files, [&](const Entry* file) { return present.find(file->path) != nullptr; });
  if (move(load, Existing::kContinued, meter) && is_fresh) return bytes;

  std::vector<std::string> paths = transport.differing(load, false);
  if (paths.empty()) return bytes;
  std::ranges::sort(paths);
  Load again = load;
  std::erase_if(again.files,
                [&](const Entry* file) { return !std::ranges::binary_search(paths, file->path); });
  for (const Entry* file : again.files) bytes += file->size();
  move(again, Existing::kReplaced, meter);
  paths = transport.differing(again, false);
  if (!paths.empty()) throw bad_copy(transport.describe(load.there), "changed: " + some_of(paths));
  return bytes;
}

Error bad_copy(const std::string& location, const std::string& what) {
  return {Failure::kDamaged,
          "the files at " + location + " and here are not the same after the copy (" + what + ")",
          "run the command again; if it keeps failing, tell the site's support"};
}

}  // namespace stage
