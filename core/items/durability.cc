#include "core/items/durability.h"

#include <cerrno>
#include <set>
#include <vector>

#include "io/base/path.h"
#include "io/fs/tree.h"

namespace stage {
namespace {

std::optional<Folder> readable_folder(const Context& context, const std::string& path) {
  try {
    return context.disk.open_folder(path);
  } catch (const Error& error) {
    if (error.failure() != Failure::kDenied) throw;
    return std::nullopt;
  }
}

}  // namespace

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

void sync_files(Context& context, Listing& listing) {
  if (context.dry_run) return;
  Tree tree(listing.root(), Links::kKeep);
  const std::deque<Entry>& entries = listing.contents().entries();
  for_each_index(context.scheduler, entries.size(), context.depth(), [&](std::size_t i) {
    const Entry& entry = entries[i];
    if (entry.type == FileType::kFolder) tree.folder(entry.path)->sync();
    if (entry.is_file())
      tree.folder_holding(entry.path)->open_to_read(name_of(entry.stored_path())).sync();
  });
  listing.root().sync();
}

void make_durable(Context& context, const std::string& path) {
  const std::optional<FileStatus> status = context.disk.status_of(path);
  if (!status) throw ChangedError(path);
  const std::string top = context.root_above(path);
  try {
    if (status->type == FileType::kFile) context.disk.open_to_read(path).sync();
    if (status->type == FileType::kFolder) {
      Listing listing(context, path);
      sync_files(context, listing);
    }
    for (std::string below = path; below != top; below = parent_of(below)) {
      if (const std::optional<Folder> above = readable_folder(context, parent_of(below)))
        above->sync();
    }
  } catch (const Error& error) {
    // A file system that is read-only or cannot sync has no unwritten data.
    if (error.code() != EINVAL && error.code() != EROFS) throw;
  }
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
