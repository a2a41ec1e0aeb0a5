#include "core/transfer/patch.h"

#include <vector>

#include "core/items/item.h"
#include "core/tiers/create.h"
#include "io/base/path.h"
#include "io/fs/links.h"
#include "io/fs/tree.h"

namespace stage {
namespace {

// The manifest is about to list the draft's files too.
void narrow_manifest_folder(Context& context, const Draft& draft, const Folder& top) {
  const std::optional<FileStatus> status = top.status_of(kStateFolder);
  if (!status || status->type != FileType::kFolder || !context.is_mine(*status) ||
      context.root_above(top.path()) == top.path())
    return;
  const Folder state = top.open_folder(kStateFolder);
  const Permissions present = granted_by(state);
  const Permissions wanted = draft.access().of_manifest_folder(present);
  if (wanted == present || !state.status_of(kManifestFile)) return;
  give_access(state, wanted);
  state.sync();
}

}  // namespace

void patch(Context& context, Draft& draft, const std::string& root,
           const std::function<bool(const Entry&)>& only) {
  const Folder top = open_resolved(context.disk, root);
  if (draft.spec().mends.empty()) narrow_manifest_folder(context, draft, top);
  Tree tree(top, Links::kKeep);
  std::vector<std::string> folders{""};
  std::vector<const Entry*> others;
  for (const Entry* entry : draft.spec().wanted) {
    if (entry->type == FileType::kFolder) {
      const std::shared_ptr<const Folder> parent = tree.folder_holding(entry->path);
      Permissions permissions = draft.access().of(*entry);
      // A group that the user is not in can only be inherited.
      const User& user = context.caller.user;
      if (!user.may_use_group(permissions.group) && (parent->status().mode & kSetgid) == 0)
        permissions = in_group(permissions, user.groups.front());
      make_folder(*parent, name_of(entry->path), permissions);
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
