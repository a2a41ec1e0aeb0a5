#include <algorithm>
#include <iterator>
#include <utility>

#include "core/items/originals.h"
#include "core/remotes/remote_store.h"
#include "io/base/path.h"

namespace stage {

// A folder or an item in a remote store. A remote lists only sizes and modification times, so those
// are its stamps: while they are as they were recorded, the files are not read.
class RemoteItem final : public StoredFolder {
 public:
  RemoteItem(RemoteStore& store, std::shared_ptr<RemoteFolder> folder)
      : store_(store),
        context_(store.context_),
        folder_(std::move(folder)),
        place_(folder_->place()),
        location_(place_.location()),
        writes_seen_(store.writes_) {}

  const std::string& location() const override { return location_; }
  bool is_item() const override { return folder_->is_item(); }
  const ManifestHeader& header() override { return folder_->header(); }
  const Contents& manifest() override { return folder_->manifest(); }
  const Contents& unbundled() override { return folder_->unbundled(); }
  bool is_readable() override { return true; }  // The header comes only with the whole manifest.
  // The remote's own user ids mean nothing here.
  std::string owner() override { return header().provenance.user; }
  bool is_mine() override { return owner() == user_name(context_.caller.user.id); }
  // The store recalls the source's digests when a try begins, and never for a read-back.
  void recall(Contents&) override {}
  void forget_source() override {}

  Differences inspect(Reading reading, Source* twin) override {
    if (std::exchange(writes_seen_, store_.writes_) != store_.writes_)
      folder_ = std::make_shared<RemoteFolder>(RemoteFolder::open_item(context_, place_));
    Differences state = folder_->compare_sizes(manifest());
    const bool reads_back = store_.goal_.verify;
    if (reading != Reading::kEverything && !reads_back && is_as_remembered(context_, *folder_))
      return state;
    if (twin != nullptr && state.is_edited()) return state;
    for (const Entry* file : files_in(manifest())) {
      const auto is_among = [&](const auto& paths) {
        return std::ranges::binary_search(paths, file->path);
      };
      if (!is_among(state.missing) && !is_among(state.changed) && !is_python_cache(file->path) &&
          !store_.hashed_files_.contains(sighting_at(*file)))
        state.unread.push_back(file->path);
    }
    if (reading == Reading::kNone) return state;

    if (reads_back) {
      store_.read_back_.insert_or_assign(
          name(), RemoteStore::ReadBack{header().id, TreeState(context_, folder_->fingerprint())});
    }
    const std::vector<std::string> read = state.unread;
    state.unread = read_files(read, twin);
    for (const std::string& path : read) {
      if (!std::ranges::binary_search(state.unread, path))
        store_.hashed_files_.insert(sighting_at(*manifest().find(path)));
    }
    if (!state.unread.empty()) remember_check_of(context_, *folder_, false);
    state.count_unread_as_changed();
    if (!state.agree()) store_.read_back_.erase(name());
    was_hashed_ = true;
    return state;
  }

  const Contents& list(const Contents& expected, bool trusts_stamps) override {
    listed_ = folder_->payload();
    if (is_item()) Originals(manifest()).reveal(listed_);
    if (!store_.has_renames()) {
      if (!is_item()) check_has_no_links(expected);
      listed_ = with_unstored_parts(listed_, is_item() ? manifest() : expected);
    }
    // An update is the way to put a copy right, so it goes by the bytes.
    if (!trusts_stamps || store_.goal_.update || !is_item() ||
        !is_as_remembered(context_, *folder_))
      return listed_;
    for (const Entry* file : files_in(listed_)) {
      const Entry* known = manifest().find(file->path);
      if (known != nullptr && known->size() == file->size() && !is_python_cache(file->path))
        std::ranges::copy(manifest().pieces_of(*known), listed_.pieces_of(*file).begin());
    }
    return listed_;
  }

  std::vector<std::string> changed_among(Source& source,
                                         const std::vector<std::string>& paths) override {
    if (!is_item()) return differing(source, paths);
    source.listing().hash(paths, {});
    const Differences by_stamps = compare(source.contents(), listed_);
    std::vector<std::string> changed = by_stamps.changed;
    std::vector<std::string> unread;
    std::ranges::set_intersection(paths, by_stamps.unread, std::back_inserter(unread));
    if (must_fetch_to_compare(&source)) {  // What is fetched is compared with the manifest.
      const Differences by_manifest = compare(source.contents(), manifest());
      std::erase_if(unread, [&](const std::string& path) {
        const bool differs = std::ranges::binary_search(by_manifest.changed, path) ||
                             std::ranges::binary_search(by_manifest.missing, path);
        if (differs) changed.push_back(path);
        return differs;
      });
    }
    was_hashed_ = !unread.empty();
    std::ranges::copy(read_files(unread, &source), std::back_inserter(changed));
    if (!changed.empty() && was_hashed_) remember_check_of(context_, *folder_, false);
    return changed;
  }

  void reuse(Source& source, const Goal&) override {
    if (!context_.dry_run) place_.make_durable();
    store_.checked_ = was_hashed_ || !is_item() ? kByHash : kBySize;
    if (!is_item()) return;
    // A copy's files may have been edited to match the source, without its manifest.
    if (source.is_hashed() && source.compare_to(unbundled()).identical())
      store_.remember(name(), header().kind, {header().id, header().form}, *folder_, manifest());
    store_.stored_bytes_ = header().stored_bytes;
    store_.remember_source();
  }

  std::optional<std::string> find_version_among(const std::vector<const Entry*>& entries) override {
    for (const Entry* entry : entries) {
      if (entry->type != FileType::kFolder) continue;
      const bool has_manifest =
          folder_->payload().find(join(entry->path, manifest_path())) != nullptr;
      if (store_.published_as(join(name(), entry->path)) ||
          (has_manifest &&
           RemoteFolder::open_item(context_, place_.below(entry->path)).header().kind !=
               ItemKind::kCopy))
        return join(location_, entry->path);
    }
    return std::nullopt;
  }

  // Object storage cannot rename a file, so there it keeps its name, in a folder of the new name.
  bool set_aside(const std::string& path, const std::string& new_path) override {
    if (listed_.find(new_path) != nullptr) return false;
    const std::string from = place_.below(path).path;
    const std::string to = place_.below(new_path).path;
    if (store_.has_renames()) return place_.transport->rename(from, to, false);
    place_.transport->move_files(parent_of(from), to, {name_of(from)});
    return true;
  }

  // A remote copy counts only if this command has read it back, and it has not changed since.
  void confirm(const Contents& source) override {
    const auto read = store_.read_back_.find(name());
    std::optional<RemoteFolder> now = RemoteFolder::find_usable_item(context_, place_);
    const bool is_as_read = read != store_.read_back_.end() && now &&
                            read->second.state.matches(now->fingerprint()) &&
                            read->second.id == header().id && now->header().id == header().id;
    if (!is_as_read) throw ChangedError(location_);
    check_execute_bits(source, now->manifest(), location_);
    if (store_.has_renames()) check_execute_bits(source, now->payload(), location_);
  }

 private:
  std::string name() const { return name_of(place_.path); }

  Sighting sighting_at(const Entry& listed) {
    return sighting_of(join(place_.path, listed.path),
                       folder_->payload().find(listed.stored_path())->stamp,
                       manifest().pieces_of(listed));
  }

  // Packing the same bytes again need not give the same file, so a packed file must come here.
  bool must_fetch_to_compare(const Source* twin) {
    return twin == nullptr || !twin->is_plain() || !header().form.is_plain();
  }

  // Returns the sorted files among `paths` that differ from `twin`, or from the manifest.
  std::vector<std::string> read_files(const std::vector<std::string>& paths, Source* twin) {
    if (paths.empty()) return {};
    if (must_fetch_to_compare(twin)) return folder_->read_back(paths);
    std::vector<std::string> changed = differing(*twin, paths);
    if (!changed.empty() || store_.goal_.verify) twin->check_unchanged();
    return changed;
  }

  std::vector<std::string> differing(Source& source, const std::vector<std::string>& paths) {
    return store_.differing(source, {.wanted = entries_at(source.contents(), paths)}, place_.path);
  }

  void check_has_no_links(const Contents& source) const {
    const auto link = std::ranges::find(source.entries(), FileType::kLink, &Entry::type);
    if (link == source.entries().end()) return;
    throw Error(
        Failure::kUsage,
        location_ + " is a plain folder on a remote, so it cannot hold the link " + link->path,
        "leave the link out with --exclude, or choose another destination");
  }

  RemoteStore& store_;
  Context& context_;
  std::shared_ptr<RemoteFolder> folder_;
  const RemotePlace place_;
  const std::string location_;
  std::uint64_t writes_seen_;  // The store's count of writes when `folder_` was listed.
  Contents listed_;
  bool was_hashed_ = false;
};

std::shared_ptr<StoredFolder> RemoteStore::adopt(RemoteFolder folder) {
  return std::make_shared<RemoteItem>(*this, std::make_shared<RemoteFolder>(std::move(folder)));
}

std::shared_ptr<StoredFolder> RemoteStore::find_item(const std::string& name) {
  std::shared_ptr<StoredFolder> item;
  unless_unusable(context_, [&] {
    const std::shared_ptr<RemoteFolder> folder = look_at(name);
    if (!folder || !folder->is_item()) return;
    folder->header();  // Throws if the manifest cannot be read.
    item = std::make_shared<RemoteItem>(*this, folder);
  });
  if (!item && has_renames()) looks_[name] = nullptr;  // The warning is not given twice.
  return item;
}

std::shared_ptr<StoredFolder> RemoteStore::open_folder() {
  return std::make_shared<RemoteItem>(*this, look_at(goal_.name));
}

}  // namespace stage
