#include "core/items/sync_folders.h"

#include <vector>

#include "io/tree.h"

namespace stage {

void sync_folders(Context& context, const std::string& root, const Contents& contents) {
  if (context.dry_run) return;
  const Folder top = context.disk.open_folder(root);
  Tree tree(top, Links::kKeep);
  std::vector<std::string> folders{""};
  for (const Entry& entry : contents.entries()) {
    if (entry.type == FileType::kFolder) folders.push_back(entry.path);
  }
  for_each_index(context.scheduler, folders.size(), context.depth(),
                 [&](std::size_t i) { tree.folder(folders[i])->sync(); });
}

}  // namespace stage
