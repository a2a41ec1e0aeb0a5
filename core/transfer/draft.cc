#include "core/transfer/draft.h"

#include <algorithm>
#include <cerrno>
#include <utility>

#include "core/places/create.h"
#include "io/acl.h"
#include "io/error.h"
#include "io/path.h"

namespace stage {
namespace {

// Below this, an fsync each costs less than waiting for whatever else is dirty on the disk.
constexpr std::size_t kEntriesWorthAWholeSync = 256;
constexpr std::uint32_t kOwnerWrite = 0200;

Digest slot_of(Context& context, const Destination& destination, const DraftSpec& spec) {
  return hash(context.describe(join(destination.path(), spec.name)));
}

Digest key_of(const Source& source, const DraftSpec& spec) {
  Xxh128 key;
  key.add_digest(source.state());
  for (const Entry* entry : spec.wanted) key.add_text(entry->path);
  return key.digest();
}

template <typename T>
void move_to_end(std::vector<T>& from, std::vector<T>& to) {
  to.insert(to.end(), from.begin(), from.end());
  from.clear();
}

}  // namespace

RoomRequest room_for(Context& context, const Destination& destination, const Source& source,
                     const DraftSpec& spec) {
  RoomRequest request{.slot = slot_of(context, destination, spec).hex(),
                      .source = source.spec().path,
                      .mends = spec.mends};
  for (const Entry* entry : spec.wanted) {
    request.size += {entry->size() - entry->hole_bytes, entry->is_file() ? 1U : 0U};
  }
  return request;
}

struct Draft::OpenFile {
  BulkFile bulk;
  Semaphore one_sync_at_a_time;
  std::vector<SyncedPiece> unsynced;
};

Draft::Draft(Context& context, Destination& destination, Source& source, DraftSpec spec,
             bool holds_claim, std::uint64_t& bytes_written)
    : context_(context),
      destination_(destination),
      source_(source),
      spec_(std::move(spec)),
      holds_claim_(holds_claim),
      bytes_written_(bytes_written),
      file_system_(destination.drafts().file_system()),
      syncs_as_a_whole_(file_system_.syncs_as_a_whole &&
                        spec_.wanted.size() > kEntriesWorthAWholeSync),
      folder_(context, destination.drafts(), slot_of(context, destination, spec_),
              key_of(source, spec_)),
      journal_(folder_.folder()),
      item_(make_item_folder()),
      tree_(item_, Links::kKeep),
      has_piece_(source.contents().pieces().size()) {}

Draft::~Draft() = default;

// The item inherits its group and default ACL as if it were made in the destination.
Folder Draft::make_item_folder() {
  const Folder& draft = folder_.folder();
  const AccessRule& rule = spec_.rule;
  give_access(draft, {rule.setgid ? kSetgid | 0700 : 0700, rule.group});
  std::string acl = destination_.make().attribute(kDefaultAcl);
  if (rule.shared) acl = with_owning_group_bits(acl, 05);
  if (acl != draft.attribute(kDefaultAcl)) draft.set_attribute(kDefaultAcl, acl);
  return make_folder(draft, DraftFolder::kItem, rule.for_folder(source_.gate()));
}

Permissions Draft::permissions_of(const Entry& entry) const {
  Permissions source = entry.permissions;
  if (spec_.is_taken_apart) source = behind(source_.gate(), source);
  if (entry.type == FileType::kFolder) return spec_.rule.for_folder(source);
  // An item's files are read-only to guard that item, not its copies.
  if (source_.item() && source_.item()->is_immutable()) source.mode |= kOwnerWrite;
  return spec_.rule.for_file(source);
}

void Draft::prepare(Steps& deleted) {
  const std::vector<DraftFolder::Taken> earlier = folder_.take_others(holds_claim_);
  if (!earlier.empty()) make_folders();
  for (const DraftFolder::Taken& draft : earlier) resume_from(draft);
  save_progress();
  folder_.clear_taken();

  RoomRequest room = room_for(context_, destination_, source_, spec_);
  room.draft = id();
  room.bytes_resumed = resumed_room_;
  const auto bytes_so_far = [this, before = bytes_written_] {
    return resumed_room_ + bytes_written_ - before;
  };
  reservation_.emplace(context_, destination_, room, bytes_so_far, deleted);
  if (earlier.empty()) make_folders();
  for_each_index(context_.scheduler, spec_.wanted.size(), context_.depth(), [&](std::size_t i) {
    const Entry& entry = *spec_.wanted[i];
    if (entry.type != FileType::kLink) return;
    tree_.folder_holding(entry.path)->make_link(name_of(entry.path), entry.target);
  });
}

void Draft::make_folders() {
  std::map<std::ptrdiff_t, std::vector<const Entry*>> by_depth;
  for (const Entry* entry : spec_.wanted) {
    if (entry->type == FileType::kFolder)
      by_depth[std::ranges::count(entry->path, '/')].push_back(entry);
  }
  for (const auto& level : by_depth) {
    TaskGroup group(context_.scheduler, context_.depth());
    for (const Entry* entry : level.second) {
      group.spawn([this, entry] {
        make_folder(*tree_.folder_holding(entry->path), name_of(entry->path),
                    permissions_of(*entry));
      });
    }
    group.join();
  }
}

// Files move into our own new folders, so no descriptor of the earlier writer's leads into them.
// If it may be alive, only finished files move: it could still write to the others.
// This does not stop for a signal, which would lose the earlier draft.
void Draft::resume_from(const DraftFolder::Taken& earlier) {
  const std::span<Digest> known = source_.contents().pieces();
  std::vector<Digest> synced(known.size());
  for (const SyncedPiece& piece : Journal::read(earlier.draft)) {
    if (piece.number < synced.size()) synced[piece.number] = piece.digest;
  }
  Tree from(earlier.item, Links::kKeep);
  const auto resume = [&](const Entry& file) {
    const std::string name = name_of(file.path);
    const std::shared_ptr<const Folder> parent = from.folder_holding(file.path);
    const std::optional<FileStatus> status = parent->status_of(name);
    if (!status || status->type != FileType::kFile || status->stamp.size != file.size()) return;
    parent->rename(name, *tree_.folder_holding(file.path), name);
    resumed_room_ += status->allocated_bytes;
    for (std::uint64_t i = 0; i < piece_count(file.size()); ++i) {
      const std::uint64_t number = file.first_piece + i;
      if (synced[number] == kUnhashed) continue;
      has_piece_[number] = true;
      known[number] = synced[number];
      awaiting_journal_.push_back({number, synced[number]});
    }
  };
  TaskGroup group(context_.scheduler, context_.depth());
  for (const Entry* file : spec_.wanted) {
    const auto pieces = std::span(synced).subspan(file->first_piece, piece_count(file->size()));
    const auto lacking = static_cast<std::size_t>(std::ranges::count(pieces, kUnhashed));
    if (lacking == pieces.size() || is_resumed(*file)) continue;
    if (lacking > 0 && !earlier.writer_has_ended) continue;
    group.spawn([&resume, file] {
      try {
        resume(*file);
      } catch (const Error& error) {  // A power cut or the purge took its folder.
        if (error.failure() != Failure::kNotFound) throw;
      }
    });
  }
  group.join();
}

bool Draft::is_resumed(const Entry& file) const {
  for (std::uint64_t i = 0; i < piece_count(file.size()); ++i) {
    if (has_piece(file, i)) return true;
  }
  return false;
}

bool Draft::wants(const Entry& file) const {
  return std::ranges::binary_search(spec_.wanted, file.path, {}, &Entry::path);
}

bool Draft::has_piece(const Entry& file, std::uint64_t index) const {
  return has_piece_[file.first_piece + index];
}

void Draft::open_file(const Entry& file) {
  const std::shared_ptr<const Folder> parent = tree_.folder_holding(file.path);
  const std::string name = name_of(file.path);
  const std::uint32_t mode = permissions_of(file).mode;
  std::optional<File> opened;
  if (is_resumed(file)) {
    parent->open_entry(name).set_mode(mode | kOwnerWrite);
    opened = parent->open_to_write(name);
    opened->set_times_to_now();  // The copy is new, however long its draft lay about.
  } else {
    // A large file is opened once more, for direct I/O.
    opened = parent->create_file(name, is_large(file.size()) ? mode | kOwnerWrite : mode);
    if (file.hole_bytes > 0) {
      opened->resize(file.size());
    } else if (is_large(file.size())) {
      opened->allocate(file.size());
    }
  }
  BulkFile bulk = BulkFile::to_write(*parent, name, std::move(*opened), file.size());
  open_files_[&file] =
      std::make_shared<OpenFile>(OpenFile{std::move(bulk), {context_.scheduler, 1}, {}});
}

void Draft::write_piece(const Entry& file, const Piece& piece) {
  if (sync_failure_) std::rethrow_exception(sync_failure_);
  OpenFile& open = *open_files_.at(&file);
  if (file.hole_bytes > 0) {
    open.bulk.write_keeping_holes(piece.offset(), piece.bytes);
  } else {
    open.bulk.write(piece.offset(), piece.bytes);
  }
  bytes_written_ += piece.bytes.size();
  // The one piece of a small file counts only once its source has proved unchanged.
  if (is_large(file.size()))
    open.unsynced.push_back({file.first_piece + piece.index, piece.digest});
}

void Draft::finish_file(const Entry& file) {
  const std::shared_ptr<OpenFile> open = open_files_.at(&file);
  const std::span<const Digest> pieces = source_.contents().pieces_of(file);
  const bool is_small = !is_large(file.size());
  FileStatus status = give_access(open->bulk.file(), permissions_of(file));
  if (!is_small || !syncs_as_a_whole_) {
    sync_file(*open, false);
    // A network file system may settle the times only now.
    if (!file_system_.is_local) status = open->bulk.file().status();
  }
  open_files_.erase(&file);
  {
    const Semaphore::Permit no_sync_is_under_way(open->one_sync_at_a_time);
    sync_or_fail_for_good([&] { open->bulk.close(); });
  }
  if (pieces.empty()) return;
  if (is_small) {
    (syncs_as_a_whole_ ? awaiting_whole_sync_ : awaiting_journal_)
        .push_back({file.first_piece, pieces[0]});
  }
  sightings_.push_back(sighting_of(file.path, status.stamp, pieces));
  tick_.include(status.stamp);
}

template <typename Sync>
void Draft::sync_or_fail_for_good(const Sync& sync) {
  try {
    sync();
  } catch (const Error&) {
    if (!sync_failure_) sync_failure_ = std::current_exception();
  }
  if (sync_failure_) std::rethrow_exception(sync_failure_);
}

void Draft::sync_file(OpenFile& file, bool only_for_new_pieces) {
  const Semaphore::Permit permit(file.one_sync_at_a_time);
  std::vector<SyncedPiece> written = std::exchange(file.unsynced, {});
  if (written.empty() && only_for_new_pieces) return;
  sync_or_fail_for_good([&] { file.bulk.file().sync(); });
  move_to_end(written, awaiting_journal_);
}

void Draft::save_progress() {
  std::vector<std::shared_ptr<OpenFile>> files;
  for (const auto& open : open_files_) files.push_back(open.second);
  TaskGroup syncs(context_.scheduler, context_.depth());
  for (const auto& file : files) syncs.spawn([this, &file] { sync_file(*file, true); });
  syncs.join();

  if (std::vector<SyncedPiece> written = std::exchange(awaiting_whole_sync_, {});
      !written.empty()) {
    sync_or_fail_for_good([&] { item_.sync_file_system(); });
    move_to_end(written, awaiting_journal_);
  }
  if (awaiting_journal_.empty()) return;
  sync_or_fail_for_good([&] {
    if (!journal_has_pieces_) folder_.sync_name();
    journal_.append(std::exchange(awaiting_journal_, {}));
  });
  journal_has_pieces_ = true;
}

void Draft::sync() {
  sync_or_fail_for_good([&] {
    if (syncs_as_a_whole_) {
      item_.sync_file_system();
      move_to_end(awaiting_whole_sync_, awaiting_journal_);
      return;
    }
    TaskGroup syncs(context_.scheduler, context_.depth());
    for (const Entry* entry : spec_.wanted) {
      if (entry->type != FileType::kFolder) continue;
      syncs.spawn([this, entry] { tree_.folder(entry->path)->sync(); });
    }
    syncs.join();
  });
}

void Draft::verify() {
  Listing copy(context_, item_.open_folder("."), Links::kKeep, list_folder(context_, item_));
  copy.hash(compare(source_.contents(), copy.contents()).unread, {.from_storage = true});
  for (const Entry* entry : spec_.wanted) {
    const Entry* copied = copy.contents().find(entry->path);
    if (copied == nullptr || !std::ranges::equal(source_.contents().pieces_of(*entry),
                                                 copy.contents().pieces_of(*copied))) {
      throw Error(Failure::kDamaged,
                  "the copy of " + entry->path + " in " + destination_.path() +
                      " did not read back as it was written",
                  "run the command again; if it keeps failing, tell the site's support");
    }
  }
}

void Draft::write_manifest(const ManifestHeader& header) {
  std::ranges::sort(sightings_);
  const Stamps stamps{.source = sightings_of(source_.contents()), .stored = std::move(sightings_)};
  const Permissions of_folder = spec_.rule.for_folder(source_.gate());
  const Permissions of_files = state_file_permissions(of_folder);
  const Folder state = make_folder(item_, kStateFolder, of_folder);

  TaskGroup writes(context_.scheduler, 2);
  writes.spawn([&] {
    write_new_file(state, kManifestFile, of_files, [&](const File& file) {
      stage::write_manifest(file, header, source_.contents());
    });
  });
  writes.spawn([&] {
    write_new_file(state, kStampsFile, of_files, [&](const File& file) { stamps.write(file); });
  });
  writes.join();
  state.sync();
  item_.sync();
}

bool Draft::publish(const Folder& parent, const std::string& name, bool over_empty_folder) {
  tick_.wait(context_.scheduler);  // So that even an edit at once will show in the stamps.
  if (over_empty_folder) {
    try {
      folder_.folder().rename(DraftFolder::kItem, parent, name);
    } catch (const Error& error) {
      if (error.code() != ENOTEMPTY && error.code() != EEXIST) throw;
      return false;
    }
  } else if (!folder_.folder().rename_if_free(DraftFolder::kItem, parent, name)) {
    return false;
  }
  parent.sync();
  return true;
}

void Draft::move_out(const Entry& entry, const Folder& parent, const std::string& name) {
  tree_.folder_holding(entry.path)->rename(name_of(entry.path), parent, name);
}

void Draft::keep() {
  if (!journal_has_pieces_) return;
  folder_.keep();
  if (reservation_) reservation_->keep();
}

}  // namespace stage
