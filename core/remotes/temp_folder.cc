#include "core/remotes/temp_folder.h"

#include "core/base/text.h"
#include "io/base/error.h"
#include "io/base/path.h"
#include "io/fs/tree.h"
#include "io/process/process_token.h"

namespace stage {
namespace {

// A socket's path has at most 107 bytes, and ssh adds 17 to it.
constexpr std::size_t kMaxParentBytes = 50;
constexpr std::size_t kRemovalDepth = 8;

// /tmp is tried first, because $TMPDIR may be on a file system that has no sockets.
Folder make_own_folder(Context& context) {
  const std::string name = "stage-" + unique_suffix();
  const auto make_in = [&](const std::string& path) {
    const Folder parent = context.disk.enter_folder(path);
    if (!parent.make_folder(name, 0700))
      throw Error(Failure::kIo, join(path, name) + " already exists", "run the command again");
    return parent.open_folder(name);
  };
  try {
    return make_in("/tmp");
  } catch (const Error&) {
    const std::string other = context.caller.variable("TMPDIR");
    if (!other.starts_with('/') || !is_word(other, "/._-") || other.size() > kMaxParentBytes) throw;
    return make_in(other);
  }
}

}  // namespace

TempFolder::TempFolder(Context& context) : context_(context), folder_(make_own_folder(context)) {}

TempFolder::~TempFolder() {
  try {
    remove_tree(context_.disk.enter_folder(parent_of(path())), name_of(path()), kRemovalDepth);
  } catch (const Error& error) {
    context_.reporter.detail(error.what());
  }
}

std::string TempFolder::write(const std::string& name, std::string_view text,
                              std::uint32_t mode) const {
  File file = folder_.create_file(name, mode);
  file.write(0, text);
  file.close();
  return folder_.path_of(name);
}

void make_private_folders(const Folder& root, const std::string& path) {
  if (path.empty() || root.status_of(path)) return;
  make_private_folders(root, parent_of(path));
  root.make_folder(path, 0700);
}

}  // namespace stage
