#include "core/removal/drafts.h"

#include <cerrno>

#include "core/items/draft_folder.h"
#include "core/removal/trash.h"
#include "io/base/path.h"
#include "io/fs/links.h"

namespace stage {

void clear_draft(Context& context, const std::string& path) {
  const auto check_and_block = [&](const std::string& now_at) {
    const Folder draft = open_resolved(context.disk, now_at);
    if (!is_own_draft(context, draft))
      throw StalePlanError(path, "it is named like an unfinished copy, but stage did not make it");
    DraftFolder::block_publishing(draft);
  };
  const Trash trash(context, path);
  try {
    trash.take({path}, TrashState::kDeleted,
               [&](const std::vector<std::string>& now_at) { check_and_block(now_at.front()); });
  } catch (const Error& error) {
    // A draft on another mount than the trash cannot be renamed there, so delete it in place.
    if (error.code() != EXDEV && error.failure() != Failure::kNoRoom) throw;
    check_and_block(path);
    remove_own_draft(context, open_resolved(context.disk, parent_of(path)), name_of(path));
  }
}

}  // namespace stage
