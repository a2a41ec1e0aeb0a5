#include "core/remotes/remote_folder.h"

#include <algorithm>
#include <deque>
#include <map>

#include "core/base/escape.h"
#include "core/base/units.h"
#include "core/items/listing.h"
#include "core/items/originals.h"
#include "core/items/unbundle.h"
#include "core/remotes/staging_folder.h"
#include "core/remotes/temp_folder.h"
#include "core/remotes/wording.h"
#include "io/base/path.h"
#include "io/fs/tree.h"
#include "io/process/process_token.h"

namespace stage {
namespace {

constexpr std::uint64_t kMaxManifestBytes = std::uint64_t{4} << 30;
// The most that is fetched at a time to be hashed, unless a single file is larger.
constexpr std::uint64_t kReadBackBytes = std::uint64_t{2} << 30;

// Whether `path` is, or lies in, one of stage's own files or folders.
bool is_own(std::string path) {
  for (; !path.empty(); path = parent_of(path)) {
    if (is_state(path, FileType::kFolder)) return true;
  }
  return false;
}

}  // namespace

std::string manifest_path() { return join(kStateFolder, kManifestFile); }

Contents as_stored(const Contents& contents) {
  std::deque<Entry> entries = contents.entries();
  for (Entry& entry : entries) {
    entry.path = entry.stored_path();
    entry.form = {};
  }
  return Contents(std::move(entries));
}

Contents with_unstored_parts(const Contents& files, const Contents& described) {
  std::map<std::string, Entry> by_path;
  for (const Entry& entry : files.entries()) {
    Entry& listed = by_path[entry.path] = entry;
    if (const Entry* known = described.find(entry.path)) listed.permissions = known->permissions;
    for (std::string path = parent_of(entry.path); !path.empty(); path = parent_of(path))
      by_path.try_emplace(path, Entry{.path = path, .type = FileType::kFolder});
  }
  for (const Entry& entry : described.entries()) {
    if (!entry.is_file()) by_path.try_emplace(entry.path, entry);
  }
  std::deque<Entry> entries;
  for (auto& [path, entry] : by_path) entries.push_back(std::move(entry));
  return Contents(std::move(entries));
}

void unless_unusable(Context& context, const std::function<void()>& look) {
  try {
    look();
  } catch (const Error& error) {
    // A refused login has no errno, unlike a folder that is closed to us.
    const bool is_closed = error.failure() == Failure::kDenied && error.code() != 0;
    if (!is_closed && error.failure() != Failure::kDamaged && error.failure() != Failure::kUsage)
      throw;
    context.reporter.warn(error.what());
  }
}

RemoteFolder::RemoteFolder(Context& context, RemotePlace place, const Contents& listed)
    : context_(&context), place_(std::move(place)) {
  std::deque<Entry> payload;
  for (const Entry& entry : listed.entries()) {
    if (entry.path.empty() || !is_tidy_relative(entry.path) ||
        entry.path.find('\0') != std::string::npos) {
      throw Error(Failure::kDamaged,
                  place_.location() + " lists '" + printable(entry.path) +
                      "', which is not a path inside that folder",
                  "rename that file on the remote");
    }
    if (entry.path == manifest_path() && entry.is_file()) manifest_bytes_ = entry.size();
    if (is_own(entry.path)) {
      if (entry.is_file()) own_files_.push_back(entry.path);
    } else if (entry.is_file() || place_.transport->is_file_system()) {
      payload.push_back(entry);
    }
  }
  payload_ = Contents(std::move(payload));
}

std::optional<RemoteFolder> RemoteFolder::find(Context& context, const RemotePlace& place) {
  const std::optional<Contents> listed = place.transport->list(place.path, {});
  if (!listed) return std::nullopt;
  RemoteFolder folder(context, place, *listed);
  if (folder.is_empty() && !place.transport->is_file_system()) return std::nullopt;
  return folder;
}

std::optional<RemoteFolder> RemoteFolder::find_usable_item(Context& context,
                                                           const RemotePlace& place) {
  std::optional<RemoteFolder> item;
  unless_unusable(context, [&] {
    std::optional<RemoteFolder> folder = find(context, place);
    if (!folder || !folder->is_item()) return;
    folder->read_manifest();
    item = std::move(folder);
  });
  return item;
}

std::optional<RemoteFolder> RemoteFolder::find_item_loaded_at(Context& context,
                                                              const RemotePlace& place) {
  constexpr int kMaxLevels = 3;  // Each costs a round trip.
  RemotePlace above = place;
  for (int level = 0; level < kMaxLevels && above.path != place.root(); ++level) {
    above = above.parent();
    if (!place.transport->find_file(join(above.path, manifest_path()))) continue;
    std::optional<RemoteFolder> item = find_usable_item(context, above);
    if (!item || join(above.path, item->header().load_path) != place.path) break;
    return item;
  }
  return std::nullopt;
}

std::vector<RemoteFolder> RemoteFolder::find_holders(Context& context, const RemotePlace& place) {
  constexpr std::size_t kHoldersAtOnce = 4;
  std::vector<RemotePlace> above;
  for (RemotePlace at = place.parent(); at.path != at.root() && at.path != "/"; at = at.parent())
    above.push_back(at);
  std::vector<std::deque<Entry>> states(above.size());
  for_each_index(context.scheduler, above.size(), kHoldersAtOnce, [&](std::size_t i) {
    try {
      const auto listed = place.transport->list(join(above[i].path, kStateFolder), {.depth = 1});
      if (listed) states[i] = listed->entries();
    } catch (const Error& error) {  // The user's access may begin further down.
      if (error.failure() != Failure::kDenied) throw;
    }
  });
  std::vector<RemoteFolder> holders;
  for (std::size_t i = 0; i < above.size(); ++i) {
    for (Entry& entry : states[i]) entry.path = join(kStateFolder, entry.path);
    RemoteFolder holder(context, above[i], Contents(std::move(states[i])));
    if (!holder.is_empty()) holders.push_back(std::move(holder));
  }
  return holders;
}

RemoteFolder RemoteFolder::open_item(Context& context, const RemotePlace& place) {
  std::optional<RemoteFolder> folder = find(context, place);
  if (folder && folder->is_item()) return std::move(*folder);
  if (auto item = find_item_loaded_at(context, place)) return std::move(*item);
  if (!folder) throw place.absence();
  throw Error(Failure::kNotFound, place.location() + " is not a copy that stage made",
              "check the path; if an upload to it was interrupted, run the upload again");
}

const ManifestHeader& RemoteFolder::header() {
  read_manifest();
  return header_;
}

const Contents& RemoteFolder::manifest() {
  read_manifest();
  STAGE_CHECK(manifest_.has_value());
  return *manifest_;
}

const Contents& RemoteFolder::unbundled() {
  read_manifest();
  return unbundled_ ? *unbundled_ : manifest();
}

Contents RemoteFolder::manifest_below(const std::string& folder) {
  const std::string prefix = folder == place_.path ? "" : relative_to(folder, place_.path) + "/";
  Contents part;
  for (const Entry& listed : manifest().entries()) {
    if (!listed.path.starts_with(prefix)) continue;
    Entry entry = listed;
    entry.path.erase(0, prefix.size());
    part.append(std::move(entry), manifest().pieces_of(listed));
  }
  return part;
}

void RemoteFolder::take_for_item(const ManifestHeader& whole, const Contents& part) {
  header_ = {.provenance = whole.provenance, .form = ItemForm{whole.form.packing}, .id = part.id()};
  manifest_ = part;
  manifest_bytes_ = 0;
}

void RemoteFolder::read_manifest() {
  if (manifest_) return;
  const Entry entry{.path = manifest_path(), .stamp = {.size = manifest_bytes_.value_or(0)}};
  if (entry.size() > kMaxManifestBytes) {
    throw Error(Failure::kDamaged,
                "stage's list of the files in " + place_.location() + " is larger than " +
                    format_size(kMaxManifestBytes),
                "use another copy");
  }
  const TempFolder temporary(*context_);
  place_.transport->fetch({temporary.path(), place_.path, {&entry}}, Existing::kReplaced, {});
  try {
    const File file = temporary.folder().open_to_read(entry.path);
    ManifestReader reader(file);
    header_ = reader.header();
    Contents stored = reader.read_contents();
    if (header_.form.is_bundled) unbundled_ = reader.read_unbundled(stored);
    manifest_ = std::move(stored);
  } catch (const Error& error) {
    throw reworded(error, temporary.path(), place_.location());
  }
}

Differences RemoteFolder::compare_sizes(const Contents& expected) const {
  const Contents stored = as_stored(expected);
  Differences differences = compare(stored, payload_);
  differences.unread.clear();
  if (!place_.transport->is_file_system()) {
    std::erase_if(differences.missing,
                  [&](const std::string& path) { return !stored.find(path)->is_file(); });
  }
  Originals originals(expected);
  for (auto* paths : {&differences.missing, &differences.changed}) {
    for (std::string& path : *paths) {
      if (const Entry* packed = originals.packed_at(path)) path = packed->path;
    }
    std::ranges::sort(*paths);
  }
  if (!manifest_ || &expected != &*manifest_) return differences;
  differences.set_aside_additions(expected);
  if (takes_any_addition(header_, expected))
    differences.count_extra_as_added(unbundled_ ? edited_members(*unbundled_, payload_)
                                                : std::vector<std::string>());
  return differences;
}

std::vector<std::string> RemoteFolder::read_back(const std::vector<std::string>& paths) {
  std::vector<std::vector<const Entry*>> batches(1);
  std::uint64_t total = 0;
  std::uint64_t in_batch = 0;
  std::uint64_t largest = 0;
  for (const std::string& path : paths) {
    const Entry* file = manifest().find(path);
    if (in_batch > 0 && in_batch + file->stamp.size > kReadBackBytes) {
      batches.emplace_back();
      in_batch = 0;
    }
    batches.back().push_back(file);
    total += file->stamp.size;
    largest = std::max(largest, in_batch += file->stamp.size);
  }
  std::vector<std::string> changed;
  // The staging folder is never resumed, since what it holds must come from this reading.
  std::optional<StagingFolder> staging;
  staging.emplace(*context_, staging_area(*context_, largest), "read " + place_.location(),
                  hash(unique_suffix()), largest);
  const Progress progress(context_->reporter, "checking", total);
  with_staging(staging, [&] {
    for (const std::vector<const Entry*>& batch : batches) {
      staging->folder().make_folder(name_of(staging->tree()), 0700);
      std::ranges::copy(changed_among(batch, context_->disk.open_folder(staging->tree()),
                                      [&](std::uint64_t bytes) { progress.add(bytes); }),
                        std::back_inserter(changed));
      remove_tree(staging->folder(), name_of(staging->tree()), context_->depth());
    }
  });
  std::ranges::sort(changed);
  return changed;
}

std::vector<std::string> RemoteFolder::changed_among(const std::vector<const Entry*>& files,
                                                     const Folder& here, const Meter& meter) {
  FileBatch batch{here.path(), place_.path};
  for (const Entry* file : files) batch.files.push_back(payload_.find(file->stored_path()));
  place_.transport->fetch(batch, Existing::kContinued, meter);

  Listing copy(*context_, here.path());
  copy.skip_tick_wait();  // Nothing else writes to these files.
  Originals(manifest()).reveal(copy.contents());
  std::vector<std::string> changed;
  copy.for_each(files, [&](const Entry& listed) {
    const Entry* found = copy.contents().find(listed.path);
    try {
      if (found != nullptr) copy.read(*found, {.consume = [](const Piece&) {}});
    } catch (const Error& error) {
      if (error.failure() != Failure::kDamaged) throw;
      context_->reporter.warn(reworded(error, here.path(), place_.location()).what());
      found = nullptr;
    }
    if (found == nullptr ||
        !std::ranges::equal(copy.contents().pieces_of(*found), manifest().pieces_of(listed))) {
      changed.push_back(listed.path);
    }
  });
  return changed;
}

std::optional<std::vector<RemotePlace>> find_remote_items(const RemotePlace& top,
                                                          std::size_t depth) {
  const std::optional<Contents> listed =
      top.transport->list(top.path, {.depth = depth + 2, .file_name = kManifestFile});
  if (!listed) return std::nullopt;
  std::vector<RemotePlace> items;
  for (const Entry* file : files_in(*listed)) {
    if (file->path == manifest_path()) return std::vector{top};
    const std::string item = parent_of(parent_of(file->path));
    if (file->path == join(item, manifest_path()) && is_tidy_relative(item) && !is_own(item) &&
        top.transport->objection_to(item, true).empty()) {
      items.push_back(top.below(item));
    }
  }
  return items;
}

}  // namespace stage
