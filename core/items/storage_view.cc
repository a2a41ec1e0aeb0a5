#include "core/items/storage_view.h"

#include <algorithm>
#include <cerrno>
#include <utility>

#include "core/items/file_bytes.h"
#include "io/base/error.h"

namespace stage {

std::optional<FileStatus> StorageView::status_of(const std::string& path) const {
  try {
    return context_.disk.status_of(path, Links::kFollow);
  } catch (const Error& error) {
    if (error.code() != ELOOP && error.code() != ENAMETOOLONG) throw;
    return std::nullopt;
  }
}

std::optional<FileFacts> StorageView::facts(const std::string& path) const {
  const std::optional<FileStatus> status = status_of(path);
  if (!status || status->type == FileType::kSpecial) return std::nullopt;
  return FileFacts{status->type == FileType::kFolder, status->stamp.size,
                   time_from_ns(status->stamp.mtime_ns)};
}

std::vector<std::string> StorageView::names(const std::string& folder) const {
  try {
    return names_in(context_.disk.find_folder(folder, Links::kFollow));
  } catch (const Error& error) {
    if (error.code() != ENOENT) throw;  // The trainer has just rotated it away.
    return {};
  }
}

std::optional<std::string> StorageView::link_target(const std::string& path) const {
  try {
    return context_.disk.read_link(path);
  } catch (const Error& error) {
    if (error.code() != EINVAL && error.failure() != Failure::kNotFound) throw;
    return std::nullopt;
  }
}

std::unique_ptr<Bytes> StorageView::open(const std::string& path) const {
  const std::optional<FileStatus> status = status_of(path);
  if (!status || status->type != FileType::kFile) return nullptr;
  std::optional<File> file = context_.disk.find_file(path, Links::kFollow);
  if (!file) return nullptr;
  return bytes_of(std::move(*file), status->stamp.size);
}

// Nested calls share one limit on tasks. When it is reached, a call runs `body` in its own task.
void StorageView::for_each(std::size_t count, const std::function<void(std::size_t)>& body) const {
  TaskGroup group(context_.scheduler, context_.depth());
  for (std::size_t index = 0; index < count; ++index) {
    context_.scheduler.check_stop();
    if (count == 1 || (tasks_ >= context_.depth() && !group.wait_for_one())) {
      body(index);
      continue;
    }
    const std::shared_ptr<void> counted(nullptr, [this](void*) { --tasks_; });
    ++tasks_;
    group.spawn([&body, index, counted] { body(index); });
  }
  group.join();
}

}  // namespace stage
