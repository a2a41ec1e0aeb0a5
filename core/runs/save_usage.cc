#include "core/runs/save_usage.h"

#include <algorithm>

#include "io/base/path.h"
#include "io/fs/tree.h"

namespace stage {

SaveUsage usage_of_save(Context& context, const FoundCheckpoint& save) {
  SaveUsage usage;
  const auto count = [&](const FileStatus& status) {
    const Time modified = time_from_ns(status.stamp.mtime_ns);
    if (status.type == FileType::kFile) usage.bytes += status.stamp.size;
    usage.purge_clock =
        std::min(usage.purge_clock, purge_clock_start(time_from_ns(status.atime_ns), modified));
    usage.last_change = std::max(usage.last_change, modified);
  };
  for (const std::string& member : save.members) {
    const std::string path = join(save.folder, member);
    const std::optional<FileStatus> status = context.disk.status_of(path, Links::kFollow);
    if (!status) continue;
    count(*status);
    const std::optional<Folder> folder = status->type == FileType::kFolder
                                             ? context.disk.find_folder(path, Links::kFollow)
                                             : std::nullopt;
    if (!folder) continue;
    walk(*folder, context.depth(), [&](const WalkEntry& entry) {
      count(entry.status);
      return true;
    });
  }
  return usage;
}

}  // namespace stage
