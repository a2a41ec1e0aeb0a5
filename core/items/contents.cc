#include "core/items/contents.h"

#include <algorithm>
#include <set>
#include <utility>

#include "core/base/escape.h"
#include "core/base/units.h"
#include "core/items/originals.h"
#include "io/base/error.h"
#include "io/base/path.h"
#include "io/fs/bulk_file.h"

namespace stage {
namespace {

// This bounds memory: a sparse file can claim any size, and each TiB takes 4 MiB of digests.
constexpr std::uint64_t kMaxTreeBytes = std::uint64_t{256} << 40;

// Returns `bytes` plus the size of `entry`, or throws if the sum exceeds the limit.
std::uint64_t add_within_limit(std::uint64_t bytes, const Entry& entry) {
  if (entry.size() <= kMaxTreeBytes - bytes) return bytes + entry.size();
  throw Error(Failure::kUsage,
              "the files are too large for one copy: they pass " + format_size(kMaxTreeBytes) +
                  " at " + entry.path,
              "copy the folders one by one, or leave some files out with --exclude");
}

bool differ(const Contents& left, const Entry& a, const Contents& right, const Entry& b) {
  if (a.type != b.type || a.size() != b.size() || a.target != b.target) return true;
  return !std::ranges::equal(left.pieces_of(a), right.pieces_of(b), [](Digest x, Digest y) {
    return x == y || x == kUnhashed || y == kUnhashed;
  });
}

}  // namespace

Entry Entry::from_status(std::string path, const FileStatus& status) {
  Entry entry{.path = std::move(path),
              .type = status.type,
              .owner = status.owner,
              .permissions = {status.mode, status.group}};
  if (entry.is_file()) {
    entry.stamp = status.stamp;
    entry.purge_clock =
        purge_clock_start(time_from_ns(status.atime_ns), time_from_ns(status.stamp.mtime_ns));
  }
  return entry;
}

Contents::Contents(std::deque<Entry> entries) : entries_(std::move(entries)) {
  std::ranges::sort(entries_, {}, &Entry::path);
  std::uint64_t bytes = 0;
  std::size_t pieces = 0;
  for (const Entry& entry : entries_) {
    bytes = add_within_limit(bytes, entry);
    pieces += piece_count(entry.size());
  }
  pieces_.reserve(pieces);
  for (Entry& entry : entries_) count(entry);
}

void Contents::append(Entry entry, std::span<const Digest> pieces) {
  STAGE_CHECK(pieces.size() == piece_count(entry.size()));
  count(entries_.emplace_back(std::move(entry)));
  std::ranges::copy(pieces, pieces_of(entries_.back()).begin());
}

void Contents::drain(
    const std::function<void(std::size_t, Entry, std::span<const Digest>)>& take) && {
  for (std::size_t index = 0; !entries_.empty(); entries_.pop_front()) {
    const std::span<const Digest> pieces = pieces_of(entries_.front());
    take(index++, std::move(entries_.front()), pieces);
  }
}

void Contents::count(Entry& entry) {
  bytes_ = add_within_limit(bytes_, entry);
  entry.first_piece = pieces_.size();
  pieces_.resize(pieces_.size() + piece_count(entry.size()));
  files_ += entry.is_file() ? 1 : 0;
  stored_bytes_ += entry.stamp.size;
  if (entry.form.is_packed()) packing_ = entry.form.packing;
}

const Entry* Contents::find(std::string_view path) const {
  const auto found = std::ranges::lower_bound(entries_, path, {}, &Entry::path);
  return found != entries_.end() && found->path == path ? &*found : nullptr;
}

std::size_t Contents::index_of(const Entry& entry) const {
  return std::ranges::lower_bound(entries_, entry.path, {}, &Entry::path) - entries_.begin();
}

std::span<Digest> Contents::pieces_of(const Entry& entry) {
  return std::span(pieces_).subspan(entry.first_piece, piece_count(entry.size()));
}

std::span<const Digest> Contents::pieces_of(const Entry& entry) const {
  return std::span(pieces_).subspan(entry.first_piece, piece_count(entry.size()));
}

bool Contents::is_hashed(const Entry& entry) const {
  return std::ranges::count(pieces_of(entry), kUnhashed) == 0;
}

Digest Contents::id() const {
  Xxh128 id;
  for (const Entry& entry : entries_) {
    STAGE_CHECK(is_hashed(entry));
    id.add_number(static_cast<std::uint64_t>(entry.type)).add_text(entry.path);
    id.add_number(entry.size()).add_text(entry.target);
    for (const Digest& piece : pieces_of(entry)) id.add_digest(piece);
  }
  return id.digest();
}

Error changed_piece(const std::string& path, std::uint64_t index) {
  return Error(Failure::kDamaged,
               path + " is damaged: piece " + std::to_string(index) +
                   " no longer matches its checksum",
               "use another copy")
      .about(path);
}

std::vector<const Entry*> all_entries(const Contents& contents) {
  std::vector<const Entry*> entries;
  entries.reserve(contents.entries().size());
  for (const Entry& entry : contents.entries()) entries.push_back(&entry);
  return entries;
}

std::vector<const Entry*> files_in(const Contents& contents) {
  std::vector<const Entry*> files;
  for (const Entry& entry : contents.entries()) {
    if (entry.is_file()) files.push_back(&entry);
  }
  return files;
}

std::vector<const Entry*> entries_at(const Contents& contents,
                                     const std::vector<std::string>& paths) {
  std::set<std::string> with_folders;
  for (std::string path : paths) {
    while (!path.empty() && with_folders.insert(path).second) path = parent_of(path);
  }
  std::vector<const Entry*> entries;
  entries.reserve(with_folders.size());
  for (const std::string& path : with_folders) entries.push_back(contents.find(path));
  return entries;
}

LoadedFiles loaded_files(const Contents& contents) {
  std::vector<std::string_view> files;
  for (const Entry& entry : contents.entries()) {
    if (entry.type != FileType::kFolder) files.emplace_back(entry.path);
  }
  return LoadedFiles(files);
}

void Differences::ignore_python_cache() {
  for (auto* paths : {&missing, &extra, &changed, &unread}) std::erase_if(*paths, is_python_cache);
}

void Differences::set_aside_additions(const Contents& expected) {
  ignore_python_cache();
  if (extra.empty()) return;
  const LoadedFiles loaded = loaded_files(expected);
  Originals originals(expected);
  for (std::string& path : std::exchange(extra, {})) {
    // A packed file is extra if someone has unpacked it in place.
    const bool is_edit = loaded.is_changed_by(path) || originals.packed_at(path) != nullptr;
    (is_edit ? extra : added).push_back(std::move(path));
  }
}

void Differences::count_extra_as_added(const std::vector<std::string>& edits) {
  added.insert(added.end(), extra.begin(), extra.end());
  std::erase_if(added,
                [&](const std::string& path) { return std::ranges::binary_search(edits, path); });
  std::ranges::sort(added);
  extra = edits;
}

void Differences::count_unread_as_changed() {
  changed.insert(changed.end(), unread.begin(), unread.end());
  unread.clear();
  std::ranges::sort(changed);
}

std::string Differences::describe() const {
  std::string text;
  for (const auto& [label, paths] :
       {std::pair{"missing: ", &missing}, {"changed: ", &changed}, {"extra: ", &extra}}) {
    if (!paths->empty()) text += (text.empty() ? "" : "; ") + (label + some_of(*paths));
  }
  return text;
}

Differences compare_found(const Contents& expected, const Contents& found) {
  Differences differences;
  for (const Entry& present : found.entries()) {
    const Entry* wanted = expected.find(present.path);
    if (wanted == nullptr) {
      differences.extra.push_back(present.path);
    } else if (differ(expected, *wanted, found, present)) {
      differences.changed.push_back(present.path);
    } else if (!expected.is_hashed(*wanted) || !found.is_hashed(present)) {
      differences.unread.push_back(present.path);
    }
  }
  return differences;
}

Differences compare(const Contents& expected, const Contents& found) {
  Differences differences = compare_found(expected, found);
  for (const Entry& wanted : expected.entries()) {
    if (found.find(wanted.path) == nullptr) differences.missing.push_back(wanted.path);
  }
  return differences;
}

}  // namespace stage
