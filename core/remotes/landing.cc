#include "core/remotes/landing.h"

#include <cerrno>
#include <deque>
#include <utility>

#include "core/base/escape.h"
#include "core/items/listing.h"
#include "core/remotes/temp_folder.h"
#include "io/base/path.h"
#include "io/fs/links.h"

namespace stage {
namespace {

void check_stays_inside(Context& context, const std::string& tree, const Entry& link) {
  try {
    if (is_within(resolve_path(context.disk, tree, link.path).path, tree)) return;
  } catch (const Error& error) {
    if (error.code() == ELOOP) return;
    if (error.failure() != Failure::kDenied) throw;
  }
  throw Error(Failure::kUsage,
              "refusing to follow " + printable(join(tree, link.path)) + " to " +
                  printable(link.target) + ": a link on a remote may not lead out of the source",
              "leave it out with --exclude " + shell_quote(name_of(link.path)));
}

}  // namespace

Contents prepare_landing(Context& context, const std::string& tree, const Contents& stored) {
  const Folder staging = enter_resolved(context.disk, parent_of(tree));
  staging.make_folder(name_of(tree), 0700);
  const Folder root = staging.open_folder(name_of(tree));
  std::deque<Entry> present;
  const Contents earlier = list_folder(context, root);
  for (const Entry& entry : earlier.entries()) {
    const Entry* wanted = stored.find(entry.path);
    if (entry.is_file() && wanted != nullptr && wanted->is_file()) {
      present.push_back(entry);
    } else if (entry.type != FileType::kFolder) {
      root.remove_file(entry.path);
    }
  }
  // All folders come first, so that nothing is ever written through a link.
  std::string made;
  for (const Entry& entry : stored.entries()) {
    const std::string folder = entry.type == FileType::kFolder ? entry.path : parent_of(entry.path);
    if (folder != std::exchange(made, folder)) make_private_folders(root, folder);
  }
  for (const Entry& entry : stored.entries()) {
    if (entry.type == FileType::kLink) root.make_link(entry.path, entry.target);
  }
  for (const Entry& entry : stored.entries()) {
    if (entry.type == FileType::kLink) check_stays_inside(context, tree, entry);
  }
  return Contents(std::move(present));
}

void finish_landing(Context& context, const std::string& tree, const Contents& stored) {
  const Folder root = open_resolved(context.disk, tree);
  const Contents found = list_folder(context, root);
  Differences differences = compare(stored, found);
  std::erase_if(differences.extra, [&](const std::string& path) {
    return found.find(path)->type == FileType::kFolder;
  });
  if (!differences.agree()) throw ChangedError(tree + " (" + differences.describe() + ")");
  for (const Entry& entry : stored.entries()) {
    if (entry.is_executable() != found.find(entry.path)->is_executable()) {
      root.open_entry(entry.path).set_mode(entry.is_executable() ? 0700 : 0600);
    }
  }
}

}  // namespace stage
