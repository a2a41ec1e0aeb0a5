#include "core/transfer/draft.h"

#include <algorithm>
#include <cerrno>
#include <utility>

#include "core/formats/container.h"
#include "core/formats/tensors.h"
#include "core/items/originals.h"
#include "core/places/create.h"
#include "core/transfer/synced_work.h"
#include "io/acl.h"
#include "io/codec/packed_writer.h"
#include "io/error.h"
#include "io/path.h"

namespace stage {
namespace {

// Below this, an fsync each costs less than waiting for whatever else is dirty on the disk.
constexpr std::size_t kEntriesWorthAWholeSync = 256;
constexpr std::uint32_t kOwnerWrite = 0200;
constexpr std::uint64_t kSmallestMappedBytes = 64 << 10;

Digest key_of(const Source& source, const DraftSpec& spec) {
  Xxh128 key;
  key.add_digest(source.state());
  for (const Entry* entry : spec.wanted) key.add_text(entry->path);
  for (const Form form : spec.forms) key.add_text(to_string(form.packing));
  if (!spec.mends.empty()) key.add_text(spec.mends);  // Some pieces may be that item's own.
  return key.digest();
}

template <typename T>
void move_to_end(std::vector<T>& from, std::vector<T>& to) {
  to.insert(to.end(), from.begin(), from.end());
  from.clear();
}

}  // namespace

struct Draft::OpenFile {
  BulkFile bulk;
  Semaphore one_sync_at_a_time;
  std::vector<SyncedPiece> unsynced;
  // Counts only once the file is finished: the one piece of a small file, whose source must first
  // prove unchanged, or the last of a packed one, which needs its index.
  std::optional<SyncedPiece> last;
  std::unique_ptr<PackedWriter> packer;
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
  room.bytes_resumed = room_taken_;
  reservation_.emplace(context_, destination_, room, [this] { return room_taken_; }, deleted);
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
// This does not stop for a signal, which would lose the earlier draft.
void Draft::resume_from(const DraftFolder::Taken& earlier) {
  const SyncedWork work(earlier);
  Tree from(earlier.item, Links::kKeep);
  const auto resume = [&](const Entry& file, const std::vector<SyncedPiece>& pieces) {
    const Packing packing = spec_.form_of(file).packing;
    const std::string name = name_of(stored_path(file));
    const std::shared_ptr<const Folder> parent = from.folder_holding(file.path);
    const std::optional<FileStatus> status = parent->status_of(name);
    if (!status || status->type != FileType::kFile ||
        !can_hold(status->stamp.size, file, packing, pieces))
      return;
    parent->rename(name, *tree_.folder_holding(file.path), name);
    room_taken_ += status->allocated_bytes;
    if (packing != Packing::kPlain)
      resumed_indexes_.emplace(&file, index_of(file, packing, pieces));
    for (const SyncedPiece& piece : pieces) {
      has_piece_[piece.number] = true;
      source_.contents().pieces()[piece.number] = piece.digest;
      awaiting_journal_.push_back(piece);
    }
  };
  TaskGroup group(context_.scheduler, context_.depth());
  for (const Entry* file : spec_.wanted) {
    std::vector<SyncedPiece> pieces = work.pieces_of(*file, spec_.form_of(*file).packing);
    if (pieces.empty() || is_resumed(*file)) continue;
    group.spawn([&resume, file, pieces = std::move(pieces)] {
      try {
        resume(*file, pieces);
      } catch (const Error& error) {  // A power cut or the purge took its folder.
        if (error.failure() != Failure::kNotFound) throw;
      }
    });
  }
  group.join();
}

void Draft::adopt(const Entry& file, const Folder& holder) {
  holder.rename(name_of(file.path), *tree_.folder_holding(file.path), name_of(file.path));
  for (std::uint64_t i = 0; i < piece_count(file.size()); ++i) {
    has_piece_[file.first_piece + i] = true;
    awaiting_journal_.push_back({file.first_piece + i, source_.contents().pieces_of(file)[i]});
  }
  bytes_written_ += file.size();
  room_taken_ += file.size();
}

bool Draft::is_resumed(const Entry& file) const {
  for (std::uint64_t i = 0; i < piece_count(file.size()); ++i) {
    if (has_piece(file, i)) return true;
  }
  return false;
}

std::string Draft::stored_path(const Entry& entry) const {
  return stage::stored_path(entry.path, spec_.form_of(entry));
}

bool Draft::has_piece(const Entry& file, std::uint64_t index) const {
  return has_piece_[file.first_piece + index];
}

void Draft::open_file(const Entry& file) {
  const std::shared_ptr<const Folder> parent = tree_.folder_holding(file.path);
  const std::string name = name_of(stored_path(file));
  const bool is_packed = spec_.form_of(file).is_packed();
  const std::uint32_t mode = permissions_of(file).mode;
  std::optional<File> opened;
  if (is_resumed(file)) {
    parent->open_entry(name).set_mode(mode | kOwnerWrite);
    opened = parent->open_to_write(name);
    opened->set_times_to_now();  // The copy is new, however long its draft lay about.
  } else {
    // A large file is opened once more, for direct I/O.
    opened = parent->create_file(name, is_large(file.size()) ? mode | kOwnerWrite : mode);
    if (!is_packed && file.hole_bytes > 0) {
      opened->resize(file.size());
    } else if (!is_packed && is_large(file.size())) {
      opened->allocate(file.size());
    }
  }
  BulkFile bulk = BulkFile::to_write(*parent, name, std::move(*opened), file.size());
  const auto open = std::make_shared<OpenFile>(OpenFile{std::move(bulk), {context_.scheduler, 1}});
  if (is_packed) start_packing(file, *parent, *open);
  open_files_[&file] = open;
}

void Draft::start_packing(const Entry& file, const Folder& parent, OpenFile& open) {
  const Packing packing = spec_.form_of(file).packing;
  PackedIndex index({packing, file.size()});
  std::optional<File> earlier;
  if (auto resumed = resumed_indexes_.extract(&file)) {
    index = std::move(resumed.mapped());
    if (index.rows().size() == piece_count(file.size())) return;
    earlier = parent.open_to_read(name_of(stored_path(file)));
  }
  TensorMap tensors;
  if (packing == Packing::kTensor && file.size() >= kSmallestMappedBytes &&
      may_be_container(name_of(file.path)))
    tensors = map_tensors(file.path, *source_.listing().open(file));
  open.packer = std::make_unique<PackedWriter>(context_.pipeline(), open.bulk, std::move(index),
                                               std::move(tensors), earlier ? &*earlier : nullptr);
}

void Draft::write_piece(const Entry& file, const Piece& piece) {
  if (sync_failure_) std::rethrow_exception(sync_failure_);
  OpenFile& open = *open_files_.at(&file);
  SyncedPiece written{file.first_piece + piece.index, piece.digest};
  if (open.packer) {
    const std::optional<Frame> frame = open.packer->write(piece);
    if (!frame) return;
    written.frame = *frame;
  } else if (file.hole_bytes > 0) {
    open.bulk.write_keeping_holes(piece.offset(), piece.bytes);
  } else {
    open.bulk.write(piece.offset(), piece.bytes);
  }
  bytes_written_ += piece.bytes.size();
  room_taken_ += open.packer ? written.frame.size : piece.bytes.size();
  if (!is_large(file.size()) || (open.packer && piece.index + 1 == piece_count(file.size()))) {
    open.last = written;
  } else {
    open.unsynced.push_back(written);
  }
}

void Draft::give_up_on(const Entry& file) {
  if (const auto& packer = open_files_.at(&file)->packer) packer->give_up();
}

void Draft::finish_file(const Entry& file) {
  const std::shared_ptr<OpenFile> open = open_files_.at(&file);
  const std::span<const Digest> pieces = source_.contents().pieces_of(file);
  const bool awaits_whole_sync = !is_large(file.size()) && syncs_as_a_whole_;
  if (open->packer) open->packer->finish();
  FileStatus status = give_access(open->bulk.file(), permissions_of(file));
  if (!awaits_whole_sync) {
    sync_file(*open, false);
    // A network file system may settle the times only now.
    if (!file_system_.is_local) status = open->bulk.file().status();
  }
  open_files_.erase(&file);
  {
    const Semaphore::Permit no_sync_is_under_way(open->one_sync_at_a_time);
    sync_or_fail_for_good([&] { open->bulk.close(); });
  }
  if (spec_.form_of(file).is_packed()) packed_sizes_[&file] = status.stamp.size;
  if (pieces.empty()) return;
  if (open->last)
    (awaits_whole_sync ? awaiting_whole_sync_ : awaiting_journal_).push_back(*open->last);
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

const Contents& Draft::contents() {
  const Contents& source = source_.contents();
  if (spec_.forms.empty() && source.packing() == Packing::kPlain &&
      spec_.wanted.size() == source.entries().size())
    return source;
  if (contents_) return *contents_;
  Contents contents;
  for (const Entry* wanted : spec_.wanted) {
    Entry entry = *wanted;
    entry.form = spec_.form_of(entry);
    entry.original_size = wanted->size();
    entry.stamp.size = entry.form.is_packed() ? packed_sizes_.at(wanted) : wanted->size();
    contents.append(std::move(entry), source.pieces_of(*wanted));
  }
  return contents_.emplace(std::move(contents));
}

void Draft::verify() {
  Listing copy(context_, item_.open_folder("."), Links::kKeep, list_folder(context_, item_));
  Originals(contents()).reveal(copy.contents());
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
    write_new_file(state, kManifestFile, of_files,
                   [&](const File& file) { stage::write_manifest(file, header, contents()); });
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
  tree_.folder_holding(entry.path)->rename(name_of(stored_path(entry)), parent, name);
}

void Draft::keep() {
  if (!journal_has_pieces_) return;
  folder_.keep();
  if (reservation_) reservation_->keep();
}

}  // namespace stage
