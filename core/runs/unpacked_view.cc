#include "core/runs/unpacked_view.h"

#include <algorithm>
#include <cerrno>

#include "io/base/path.h"
#include "io/fs/links.h"

namespace stage {

const Entry* UnpackedView::packed_file(const std::string& path) const {
  if (source_.is_plain()) return nullptr;
  const auto find = [&](const std::string& at) {
    const std::string& root = source_.spec().root;
    const Entry* entry =
        is_within(at, root) ? source_.contents().find(relative_to(at, root)) : nullptr;
    return entry != nullptr && !entry->form.is_plain() && entry->type != FileType::kLink ? entry
                                                                                         : nullptr;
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
  if (file != nullptr && file->form.is_in_shard) {
    return FileFacts{!file->is_file(), file->size(),
                     only_time_.value_or(time_from_ns(file->stamp.mtime_ns))};
  }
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
  const std::string& root = source_.spec().root;
  if (source_.listing().shard_reader() != nullptr && is_within(folder, root)) {
    const std::string prefix = folder == root ? "" : relative_to(folder, root) + "/";
    const std::deque<Entry>& entries = source_.contents().entries();
    for (auto at = std::ranges::lower_bound(entries, prefix, {}, &Entry::path);
         at != entries.end() && at->path.starts_with(prefix); ++at) {
      if (at->path.find('/', prefix.size()) == std::string::npos)
        names.push_back(name_of(at->path));
    }
  }
  std::ranges::sort(names);
  names.erase(std::unique(names.begin(), names.end()), names.end());
  return names;
}

std::unique_ptr<Bytes> UnpackedView::open(const std::string& path) const {
  const Entry* file = packed_file(path);
  return file != nullptr && file->is_file() ? source_.listing().open(*file)
                                            : StorageView::open(path);
}

}  // namespace stage
