#pragma once

#include <cstdint>
#include <exception>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "core/items/listing.h"
#include "core/items/stamps.h"
#include "core/transfer/journal.h"
#include "io/codec/packed_index.h"
#include "io/fs/tick.h"

namespace stage {

inline constexpr std::uint32_t kOwnerWrite = 0200;

// How a file is to lie in a draft.
struct Placement {
  Form form;
  Permissions permissions;
  std::uint64_t first_number = 0;  // Of its pieces, in journals.
  // False where another writer will finish it once more. Then a writer that wakes up late changes
  // nothing of a file whose pieces are all synced.
  bool gives_access = true;
};

// One process's writing into a draft. Its journal never lists a byte that a power cut could take
// back.
//
// Tasks may fill different files, and different pieces of one file, at once.
class DraftWriter {
 public:
  // Gives nothing for a file that the draft does not take.
  using Place = std::function<std::optional<Placement>(const Entry&)>;

  // Writes files of `source` into the folders of `item`, which have no default ACL. Adds what it is
  // given to `bytes_written`. With `has_many_files`, one syncfs may stand in for an fsync of each
  // small file and folder.
  DraftWriter(Context& context, Listing& source, const Folder& item, Journal& journal, Place place,
              bool has_many_files, std::uint64_t& bytes_written);
  ~DraftWriter();
  DraftWriter(const DraftWriter&) = delete;
  DraftWriter& operator=(const DraftWriter&) = delete;

  std::optional<Placement> placement_of(const Entry& file) const { return place_(file); }
  Tree& tree() { return tree_; }

  bool has_piece(const Entry& file, std::uint64_t index) const;
  bool is_begun(const Entry& file) const;  // Whether it has any piece.

  // For a file that has been moved into the tree, with `pieces` synced.
  void take_over(const Entry& file, std::span<const SyncedPiece> pieces, std::uint64_t room);
  // Counts a piece as had, because it is another writer's. Requires: the file exists.
  void leave_out(const Entry& file, std::uint64_t index);
  void count_room_of_others(std::uint64_t bytes) { room_taken_ += bytes; }
  // Makes a plain file for other writers to fill.
  void make_file(const Entry& file);

  // Filling a file: open it, write the pieces that it lacks, finish it.
  void open_file(const Entry& file);
  void write_piece(const Entry& file, const Piece& piece);
  void finish_file(const Entry& file);
  void give_up_on(const Entry& file);  // Some piece will not come, so none may wait for it.

  // Syncs what has been written, and adds it to the journal.
  void save_progress();
  // Makes the finished files durable, and the folders among `entries`.
  void sync(const std::vector<const Entry*>& entries);

  std::uint64_t room_taken() const { return room_taken_; }
  // These require that the files are finished.
  std::uint64_t packed_size(const Entry& file) const { return packed_sizes_.at(&file); }
  std::vector<Sighting> take_sightings();
  void wait_out_tick() const { tick_.wait(context_.scheduler); }

 private:
  struct OpenFile;

  File create_file(const Entry& file, const Placement& placement);
  void start_packing(const Entry& file, const Folder& parent, OpenFile& open);
  void sync_file(OpenFile& file, bool only_for_new_pieces);
  void sync_as_a_whole();
  void sync_or_fail_for_good(const std::function<void()>& sync);

  Context& context_;
  Listing& source_;
  Journal& journal_;
  const Place place_;
  std::uint64_t& bytes_written_;
  const FileSystemStatus file_system_;
  const bool syncs_as_a_whole_;
  Tree tree_;

  std::vector<bool> has_piece_;  // As the source numbers them.
  std::map<const Entry*, std::shared_ptr<OpenFile>> open_files_;
  std::map<const Entry*, PackedIndex> resumed_indexes_;
  std::map<const Entry*, std::uint64_t> packed_sizes_;
  std::vector<SyncedPiece> awaiting_whole_sync_;
  std::vector<SyncedPiece> awaiting_journal_;
  // After a failed sync the kernel forgets the error, and the next one would succeed falsely.
  std::exception_ptr sync_failure_;
  std::uint64_t room_taken_ = 0;
  std::vector<Sighting> sightings_;
  TickWait tick_;
};

}  // namespace stage
