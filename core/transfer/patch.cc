#include "core/transfer/patch.h"

#include <vector>

#include "core/places/create.h"
#include "io/links.h"
#include "io/path.h"
#include "io/tree.h"

namespace stage {

void patch(Context& context, Draft& draft, const std::string& root,
           const std::function<bool(const Entry&)>& only) {
  const Folder top = open_resolved(context.disk, root);
  Tree tree(top, Links::kKeep);
  std::vector<std::string> folders{""};
  std::vector<const Entry*> others;
  for (const Entry* entry : draft.spec().wanted) {
    if (entry->type == FileType::kFolder) {
      make_folder(*tree.folder_holding(entry->path), name_of(entry->path),
                  draft.permissions_of(*entry));
      folders.push_back(entry->path);
    } else if (!only || only(*entry)) {
      others.push_back(entry);
    }
  }
  for_each_index(context.scheduler, others.size(), context.depth(), [&](std::size_t i) {
    draft.move_out(*others[i], *tree.folder_holding(others[i]->path),
                   name_of(draft.stored_path(*others[i])));
  });
  for_each_index(context.scheduler, folders.size(), context.depth(),
                 [&](std::size_t i) { tree.folder(folders[i])->sync(); });
}

}  // namespace stage
