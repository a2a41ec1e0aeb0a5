#include "core/runs/unpacked_view.h"

#include <algorithm>
#include <cerrno>

#include "io/base/path.h"
#include "io/fs/links.h"

namespace stage {

const Entry* UnpackedView::packed_file(const std::string& path) const {
  if (!source_.is_packed()) return nullptr;
  const auto find = [&](const std::string& at) {
    const std::string& root = source_.spec().root;
    const Entry* entry =
        is_within(at, root) ? source_.contents().find(relative_to(at, root)) : nullptr;
    return entry != nullptr && entry->form.is_packed() ? entry : nullptr;
  };
  if (const Entry* entry = find(path)) return entry;
  try {
    return find(resolve_path(context_.disk, path).path);
  } catch (const Error& error) {
    if (error.code() != ELOOP && error.code() != ENAMETOOLONG) throw;
    return nullptr;
  }
}

std::optional<FileFacts> UnpackedView::facts(const std::string& path) const {
  const Entry* file = packed_file(path);
  std::optional<FileFacts> facts =
      StorageView::facts(file != nullptr ? join(source_.spec().root, file->stored_path()) : path);
  if (facts && file != nullptr) facts->size = file->size();
  if (facts && only_time_) facts->modified = *only_time_;
  return facts;
}

std::vector<std::string> UnpackedView::names(const std::string& folder) const {
  std::vector<std::string> names = StorageView::names(folder);
  for (std::string& name : names) {
    const std::size_t suffix = suffix_of(packing_by_suffix(name)).size();
    const std::string original = name.substr(0, name.size() - suffix);
    if (suffix > 0 && packed_file(join(folder, original)) != nullptr) name = original;
  }
  std::ranges::sort(names);
  return names;
}

std::unique_ptr<Bytes> UnpackedView::open(const std::string& path) const {
  const Entry* file = packed_file(path);
  return file != nullptr ? source_.listing().open(*file) : StorageView::open(path);
}

}  // namespace stage
