#include "core/trash/drafts.h"

#include <cerrno>

#include "core/transfer/draft_folder.h"
#include "core/trash/trash.h"
#include "io/path.h"
#include "io/tree.h"

namespace stage {

void clear_draft(Context& context, const std::string& path) {
  const Trash trash(context, path);
  try {
    trash.take({path}, Fate::kDeleted, [&](const std::vector<std::string>& now_at) {
      DraftFolder::disarm(context.disk.open_folder(now_at.front()));
    });
  } catch (const Error& error) {
    // It lies beside its destination for the very reason that no rename leads there.
    if (error.code() != EXDEV && error.failure() != Failure::kNoRoom) throw;
    DraftFolder::disarm(context.disk.open_folder(path));
    remove_tree(context.disk.open_folder(parent_of(path)), name_of(path), context.depth());
  }
}

}  // namespace stage
