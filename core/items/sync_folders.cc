#include "core/items/sync_folders.h"

#include <set>
#include <vector>

#include "io/path.h"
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

bool has_unstamped_names(const Contents& contents) {
  std::set<std::string> empty_folders;
  for (const Entry& entry : contents.entries()) {
    if (entry.type == FileType::kLink) return true;
    if (entry.type == FileType::kFolder) empty_folders.insert(entry.path);
    if (!empty_folders.empty()) empty_folders.erase(parent_of(entry.path));
  }
  return !empty_folders.empty();
}

}  // namespace stage
