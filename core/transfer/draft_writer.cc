#include "core/transfer/draft_writer.h"

#include <algorithm>
#include <utility>

#include <chrono>
#include <ratio>
#include "core/formats/container.h"
#include "core/formats/tensors.h"
#include "core/tiers/create.h"
#include "core/transfer/synced_work.h"
#include "io/base/error.h"
#include "io/base/path.h"
#include "io/pipeline/packed_writer.h"

namespace stage {
namespace {

constexpr std::uint64_t kSmallestMappedBytes = 64 << 10;
constexpr std::int64_t kBackdatedSeconds = 2;  // One more than needed, for a node whose clock lags.

template <typename T>
void move_to_end(std::vector<T>& from, std::vector<T>& to) {
  to.insert(to.end(), from.begin(), from.end());
  from.clear();
}

std::string stored_name(const Entry& file, const Placement& placement) {
  return name_of(stored_path(file.path, placement.form));
}

bool is_past_its_tick(const Stamp& stamp) {
  const Time now = std::chrono::system_clock::now();
  return tick_left(time_from_ns(stamp.mtime_ns), FileClock::kLocal, now).count() == 0;
}

}  // namespace

struct DraftWriter::OpenFile {
  Placement placement;
  BulkFile bulk;
  Semaphore one_sync_at_a_time;
  std::vector<SyncedPiece> unsynced;
  // The piece that is journaled only once the file is finished. It is the one piece of a small
  // file, whose source must first prove unchanged, or the last piece of a packed file, which needs
  // its index.
  std::optional<SyncedPiece> last;
  std::unique_ptr<PackedWriter> packer;
  bool is_resumed = false;  // A resumed file may have an ACL from another command.
};

DraftWriter::DraftWriter(Context& context, Listing& source, const Folder& item, Journal& journal,
                         PlacementOf place, bool has_many_files, std::uint64_t& bytes_written)
    : context_(context),
      source_(source),
      journal_(journal),
      place_(std::move(place)),
      bytes_written_(bytes_written),
      file_system_(item.file_system()),
      syncs_as_a_whole_(file_system_.syncs_as_a_whole && has_many_files),
      tree_(item, Links::kKeep),
      has_piece_(source.contents().pieces().size()) {}

DraftWriter::~DraftWriter() = default;

bool DraftWriter::has_piece(const Entry& file, std::uint64_t index) const {
  return has_piece_[file.first_piece + index];
}

bool DraftWriter::is_begun(const Entry& file) const {
  for (std::uint64_t i = 0; i < piece_count(file.size()); ++i) {
    if (has_piece(file, i)) return true;
  }
  return false;
}

void DraftWriter::take_over(const Entry& file, std::span<const SyncedPiece> pieces,
                            std::uint64_t room) {
  const Placement placement = place_(file).value();
  if (placement.form.is_packed())
    resumed_indexes_.emplace(&file, index_of(file, placement.form.packing, pieces));
  for (const SyncedPiece& piece : pieces) {
    const std::uint64_t index = piece.number - placement.first_number;
    has_piece_[file.first_piece + index] = true;
    source_.contents().pieces_of(file)[index] = piece.digest;
    awaiting_journal_.push_back(piece);
  }
  room_taken_ += room;
}

void DraftWriter::leave_out(const Entry& file, std::uint64_t index) {
  has_piece_[file.first_piece + index] = true;
}

void DraftWriter::make_file(const Entry& file) { create_file(file, place_(file).value()).close(); }

File DraftWriter::create_file(const Entry& file, const Placement& placement) {
  // A large file is opened once more, for direct I/O.
  const std::uint32_t mode = placement.permissions.mode | (is_large(file.size()) ? kOwnerWrite : 0);
  const std::shared_ptr<const Folder> parent = tree_.folder_holding(file.path);
  const std::string name = stored_name(file, placement);
  File created = placement.stripes > 1 ? parent->create_striped_file(name, mode, placement.stripes)
                                       : parent->create_file(name, mode);
  if (placement.form.is_packed()) return created;
  // Lustre reserves nothing for an allocation, and counts the writes into one twice for a while.
  if (is_large(file.size()) && file.hole_bytes == 0 && file_system_.is_local) {
    created.allocate(file.size());
  } else if (is_large(file.size()) || file.hole_bytes > 0) {
    created.resize(file.size());
  }
  return created;
}

void DraftWriter::open_file(const Entry& file) {
  const Placement placement = place_(file).value();
  const std::shared_ptr<const Folder> parent = tree_.folder_holding(file.path);
  const std::string name = stored_name(file, placement);
  std::optional<File> opened;
  if (is_begun(file)) {
    parent->open_entry(name).set_mode(placement.permissions.mode | kOwnerWrite);
    opened = parent->open_to_write(name);
    opened->set_times_to_now();  // The copy is new, however long its draft lay about.
  } else {
    opened = create_file(file, placement);
  }
  BulkFile bulk = BulkFile::to_write(*parent, name, std::move(*opened), file.size());
  const auto open =
      std::make_shared<OpenFile>(OpenFile{placement, std::move(bulk), {context_.scheduler, 1}});
  open->is_resumed = is_begun(file);
  if (placement.form.is_packed()) start_packing(file, *parent, *open);
  open_files_[&file] = open;
}

void DraftWriter::start_packing(const Entry& file, const Folder& parent, OpenFile& open) {
  const Packing packing = open.placement.form.packing;
  PackedIndex index({packing, file.size()});
  std::optional<File> earlier;
  if (auto resumed = resumed_indexes_.extract(&file)) {
    index = std::move(resumed.mapped());
    if (index.rows().size() == piece_count(file.size())) return;
    earlier = parent.open_to_read(stored_name(file, open.placement));
  }
  TensorMap tensors;
  if (packing == Packing::kTensor && file.size() >= kSmallestMappedBytes &&
      may_be_container(name_of(file.path)))
    tensors = map_tensors(file.path, *source_.open(file));
  open.packer = std::make_unique<PackedWriter>(context_.pipeline(), open.bulk, std::move(index),
                                               std::move(tensors), earlier ? &*earlier : nullptr);
}

void DraftWriter::write_piece(const Entry& file, const Piece& piece) {
  if (sync_failure_) std::rethrow_exception(sync_failure_);
  OpenFile& open = *open_files_.at(&file);
  SyncedPiece written{open.placement.first_number + piece.index, piece.digest};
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

void DraftWriter::give_up_on(const Entry& file) {
  if (const auto& packer = open_files_.at(&file)->packer) packer->give_up();
}

void DraftWriter::finish_file(const Entry& file) {
  const std::shared_ptr<OpenFile> open = open_files_.at(&file);
  const std::span<const Digest> pieces = source_.contents().pieces_of(file);
  const bool awaits_whole_sync = !is_large(file.size()) && syncs_as_a_whole_;
  if (open->packer) open->packer->finish();
  if (open->placement.keeps_mtime) {
    context_.best_effort([&] {
      tree_.folder_holding(file.path)->set_modified(stored_name(file, open->placement),
                                                    file.stamp.mtime_ns);
    });
  }
  FileStatus status =
      open->placement.gives_access
          ? give_access(open->bulk.file(), open->placement.permissions, open->is_resumed)
          : open->bulk.file().status();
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
  if (open->placement.form.is_packed()) packed_sizes_[&file] = status.stamp.size;
  if (pieces.empty()) return;
  if (open->last)
    (awaits_whole_sync ? awaiting_whole_sync_ : awaiting_journal_).push_back(*open->last);
  const bool has_whole_seconds = is_whole_second(time_from_ns(status.stamp.ctime_ns));
  if (has_whole_seconds && !open->placement.keeps_mtime) {
    fresh_.push_back({&file, status.stamp});
    add_sightings_past_their_tick();
  } else {
    add_sighting({&file, status.stamp});
    // An mtime that is kept cannot be backdated, so its second is waited out unless it is over.
    if (!has_whole_seconds || !is_past_its_tick(status.stamp))
      written_.add(file.path, status.stamp);
  }
}

void DraftWriter::add_sighting(const FinishedFile& finished) {
  const Entry& file = *finished.file;
  sightings_.push_back(sighting_of(file.path, finished.stamp, source_.contents().pieces_of(file)));
}

void DraftWriter::add_sightings_past_their_tick() {
  for (; !fresh_.empty() && is_past_its_tick(fresh_.front().stamp); fresh_.pop_front())
    add_sighting(fresh_.front());
}

// A write within the same second would leave the file's stamp as it is. With an mtime from before
// that second, any write shows, and nobody has to wait for the second to end.
void DraftWriter::backdate(const FinishedFile& finished) {
  const Entry& file = *finished.file;
  const std::shared_ptr<const Folder> parent = tree_.folder_holding(file.path);
  const std::string name = stored_name(file, place_(file).value());
  const std::int64_t seconds = finished.stamp.mtime_ns / std::nano::den - kBackdatedSeconds;
  context_.best_effort([&] { parent->set_modified(name, seconds * std::nano::den); });
  const std::optional<FileStatus> status = parent->status_of(name);
  if (!status) throw ChangedError(parent->path_of(name));
  add_sighting({&file, status->stamp});
  if (status->stamp.mtime_ns != seconds * std::nano::den) written_.add(file.path, status->stamp);
}

void DraftWriter::sync_or_fail_for_good(const std::function<void()>& sync) {
  try {
    sync();
  } catch (const Error&) {
    if (!sync_failure_) sync_failure_ = std::current_exception();
  }
  if (sync_failure_) std::rethrow_exception(sync_failure_);
}

void DraftWriter::sync_file(OpenFile& file, bool only_for_new_pieces) {
  const Semaphore::Permit permit(file.one_sync_at_a_time);
  std::vector<SyncedPiece> written = std::exchange(file.unsynced, {});
  if (written.empty() && only_for_new_pieces) return;
  sync_or_fail_for_good([&] { file.bulk.file().sync(); });
  move_to_end(written, awaiting_journal_);
}

void DraftWriter::sync_as_a_whole() {
  std::vector<SyncedPiece> written = std::exchange(awaiting_whole_sync_, {});
  sync_or_fail_for_good([&] { tree_.root().sync_file_system(); });
  move_to_end(written, awaiting_journal_);
}

void DraftWriter::save_progress() {
  std::vector<std::shared_ptr<OpenFile>> files;
  for (const auto& open : open_files_) files.push_back(open.second);
  TaskGroup syncs(context_.scheduler, context_.depth());
  for (const auto& file : files) syncs.spawn([this, &file] { sync_file(*file, true); });
  syncs.join();

  if (!awaiting_whole_sync_.empty()) sync_as_a_whole();
  if (awaiting_journal_.empty()) return;
  sync_or_fail_for_good([&] { journal_.append(std::exchange(awaiting_journal_, {})); });
}

void DraftWriter::sync(const std::vector<const Entry*>& entries) {
  if (syncs_as_a_whole_) return sync_as_a_whole();
  sync_or_fail_for_good([&] {
    TaskGroup syncs(context_.scheduler, context_.depth());
    for (const Entry* entry : entries) {
      if (entry->type != FileType::kFolder) continue;
      syncs.spawn([this, entry] { tree_.folder(entry->path)->sync(); });
    }
    syncs.join();
  });
}

std::vector<Sighting> DraftWriter::take_sightings() {
  add_sightings_past_their_tick();
  for_each_index(context_.scheduler, fresh_.size(), context_.depth(),
                 [&](std::size_t i) { backdate(fresh_[i]); });
  fresh_.clear();
  std::ranges::sort(sightings_);
  return std::exchange(sightings_, {});
}

}  // namespace stage
