#include "core/items/held_files.h"

#include "io/base/error.h"
#include "io/base/path.h"
#include "io/engine/tasks.h"

namespace stage {
namespace {

constexpr std::size_t kMaxHeld = 32'768;  // Each open file takes memory on a metadata server.
// These descriptors are left for the copy itself.
constexpr std::size_t kSpareDescriptors = 64;
constexpr std::size_t kSparePerFileInFlight = 6;

}  // namespace

void HeldFiles::hold(const std::vector<const Entry*>& files,
                     const std::function<BulkFile(const Entry&)>& open) {
  std::size_t descriptors = kSpareDescriptors + kSparePerFileInFlight * context_.depth();
  for (const Entry* file : files) descriptors += is_large(file->size()) ? 2 : 1;
  if (files.size() > kMaxHeld || descriptors > context_.caller.limits.open_files) {
    return context_.reporter.note(root_ + " has too many files to hold them open (ulimit -Hn), " +
                                  "so do not delete any of them until the copy has finished");
  }
  for_each_index(context_.scheduler, files.size(), context_.depth(), [&](std::size_t i) {
    auto opened = std::make_shared<BulkFile>(open(*files[i]));
    if (opened->file().status().stamp != files[i]->stamp) throw ChangedError(opened->file().path());
    files_[files[i]] = std::move(opened);
  });
}

std::shared_ptr<BulkFile> HeldFiles::find(const Entry& file) const {
  const auto found = files_.find(&file);
  return found != files_.end() ? found->second : nullptr;
}

bool HeldFiles::is_unchanged(const Entry& file) const {
  const Stamp now = files_.at(&file)->file().status().stamp;
  if (now == file.stamp) return true;
  if (now.size != file.stamp.size || now.mtime_ns != file.stamp.mtime_ns) return false;
  const std::optional<FileStatus> named =
      context_.disk.status_of(join(root_, file.stored_path()), Links::kFollow);
  return !named || named->stamp.inode != now.inode;
}

bool HeldFiles::are_all_unchanged() const {
  for (const auto& held : files_) {
    if (!is_unchanged(*held.first)) return false;
  }
  return !files_.empty();
}

}  // namespace stage
